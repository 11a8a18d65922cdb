-- Starting, checking and ending the tracking of a table.

-- The search mapping for a column of this type. `free_json` leaves JSON to the server's dynamic mapping.
CREATE FUNCTION holdfast.field_mapping(type oid, free_json boolean) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    known pg_type;
BEGIN
    SELECT * INTO known FROM pg_type WHERE oid = type;
    -- NaN and infinity fit no field, so the field is skipped and the document kept.
    RETURN CASE
        WHEN known.typtype = 'd' THEN holdfast.field_mapping(known.typbasetype, free_json)
        WHEN known.typcategory = 'A' THEN holdfast.field_mapping(known.typelem, free_json)
        WHEN known.typname IN ('int2', 'int4', 'int8') THEN '{"type": "long"}'
        WHEN known.typname IN ('float4', 'float8', 'numeric') THEN '{"type": "double", "ignore_malformed": true}'
        WHEN known.typname IN ('date', 'timestamp', 'timestamptz') THEN '{"type": "date", "ignore_malformed": true}'
        WHEN known.typname = 'bool' THEN '{"type": "boolean"}'
        WHEN known.typname = 'bytea' THEN '{"type": "keyword", "index": false, "doc_values": false}'
        WHEN known.typname IN ('json', 'jsonb') OR known.typtype = 'c'
            -- hstore and PostGIS have JSON forms of their own.
            OR EXISTS (SELECT FROM pg_cast WHERE castsource = type AND casttarget = 'json'::regtype AND castmethod = 'f')
        THEN
            CASE WHEN NOT free_json THEN '{"type": "object", "enabled": false}'::jsonb END
        WHEN known.typcategory = 'S' THEN '{"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}'
        ELSE '{"type": "keyword", "ignore_above": 8191}'
    END;
END
$$;

CREATE FUNCTION holdfast.derive_mapping(source regclass, names text[], of_table regclass) RETURNS jsonb LANGUAGE sql STABLE
RETURN (
    -- A table's own JSON can have any shape. What a query builds has one, and is there to be searched.
    SELECT jsonb_build_object('date_detection', false, 'properties', jsonb_strip_nulls(jsonb_object_agg(
        name, holdfast.field_mapping(type, holdfast.present(of_table, ARRAY[name]) = '{}'))))
    FROM holdfast.columns_of(source) WHERE name = ANY (names)
);

-- One side of a join, written TABLE.COLUMN or SCHEMA.TABLE.COLUMN.
CREATE FUNCTION holdfast.parse_column(side text, OUT relation regclass, OUT name text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := parse_ident(trim(side));
BEGIN
    name := parts[cardinality(parts)];
    IF cardinality(parts) IN (2, 3) THEN
        relation := to_regclass(array_to_string(ARRAY(SELECT quote_ident(unnest(trim_array(parts, 1)))), '.'));
    END IF;
    IF holdfast.present(relation, ARRAY[name]) = '{}' THEN
        PERFORM holdfast.refuse(format('there is no column %s; write a join as authors.id = books.author_id', trim(side)));
    END IF;
END
$$;

CREATE FUNCTION holdfast.set_relations(tracked holdfast.tracked_tables, joins text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    sides  text[];
    child  record;
    parent record;
BEGIN
    DELETE FROM holdfast.tracked_relations WHERE entity_type = tracked.entity_type;
    FOR place IN 1 .. cardinality(joins) LOOP
        sides := regexp_match(joins[place], '^((?:[^="]|"[^"]*")+)=(.+)$');
        child := holdfast.parse_column(coalesce(sides[1], joins[place]));
        parent := holdfast.parse_column(coalesce(sides[2], 'none'));
        IF parent.relation <> tracked.relation AND NOT EXISTS (
            SELECT FROM holdfast.tracked_relations WHERE entity_type = tracked.entity_type AND relation = parent.relation
        ) THEN
            PERFORM holdfast.refuse(format(
                'in %L, the right side must be %s or the left side of an earlier join', joins[place], tracked.relation));
        END IF;
        INSERT INTO holdfast.tracked_relations
        VALUES (tracked.entity_type, place, child.relation, child.name, parent.relation, parent.name);
    END LOOP;
END
$$;

-- Records what the view `source`, which stands for the type's query, reads.
CREATE FUNCTION holdfast.set_inputs(of_type text, source regclass) RETURNS void LANGUAGE sql AS $$
    DELETE FROM holdfast.tracked_inputs WHERE entity_type = of_type;
    INSERT INTO holdfast.tracked_inputs
    SELECT of_type, nspname, relname, array_remove(array_agg(attname::text), NULL), refobjid, holdfast.layout_of(refobjid)
    FROM pg_rewrite JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
        JOIN pg_class ON refclassid = 'pg_class'::regclass AND refobjid = pg_class.oid
        JOIN pg_namespace ON pg_namespace.oid = relnamespace
        LEFT JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid AND attnum > 0
    WHERE ev_class = source AND refobjid <> source GROUP BY nspname, relname, refobjid;
$$;

-- The triggers that a tracked table should have. A partition inherits row triggers, but not those for TRUNCATE.
CREATE FUNCTION holdfast.wanted_triggers(tracked holdfast.tracked_tables)
RETURNS TABLE (relation regclass, name text, events text, action text) LANGUAGE sql STABLE AS $$
    SELECT tracked.relation, 'holdfast_' || tracked.id, 'INSERT OR UPDATE OR DELETE',
        format('FOR EACH ROW EXECUTE FUNCTION holdfast.capture_%s()', tracked.id)
    UNION ALL
    SELECT member, format('holdfast_%s_truncate', tracked.id), 'TRUNCATE',
        format('EXECUTE FUNCTION holdfast.capture_truncate(%L)', tracked.entity_type)
    FROM holdfast.family_of(tracked.relation) AS member WHERE tracked.chronicle
    UNION ALL
    SELECT relation, format('holdfast_%s_%s', tracked.id, place), 'INSERT OR UPDATE OR DELETE',
        format('FOR EACH ROW EXECUTE FUNCTION holdfast.capture_related(%L, %s, %L)', entity_type, place, join_column)
    FROM holdfast.tracked_relations WHERE entity_type = tracked.entity_type
$$;

-- The tables, partitions included, on which the row trigger `name` is missing or does not fire.
CREATE FUNCTION holdfast.untriggered(relation regclass, name text, events text) RETURNS SETOF regclass LANGUAGE sql STABLE AS $$
    SELECT member FROM holdfast.family_of(relation) AS member
    WHERE (events <> 'TRUNCATE' OR member = relation)
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgname = name AND tgenabled IN ('O', 'A'))
$$;

-- Drops the table's triggers whose names match `suffix`.
CREATE FUNCTION holdfast.drop_triggers(tracked holdfast.tracked_tables, suffix text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    installed record;
BEGIN
    FOR installed IN SELECT * FROM pg_trigger WHERE tgname ~ format('^holdfast_%s%s$', tracked.id, suffix) AND tgparentid = 0
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', installed.tgname, installed.tgrelid::regclass);
    END LOOP;
END
$$;

-- Returns whether a trigger was missing, so that changes may have gone unseen. It locks no table unless one is, or it
-- is to create them `anew`, which waits out the transactions that have written under the old ones.
CREATE FUNCTION holdfast.install_triggers(tracked holdfast.tracked_tables, anew boolean DEFAULT false)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    function text := 'holdfast.capture_' || tracked.id;
    encoded  boolean := holdfast.needs_encoding(tracked.relation, holdfast.captured(tracked));
    wanted   record;
    missed   boolean := false;
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql
        SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %L', function, holdfast.capture_body(tracked, encoded));
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', function);
    IF encoded THEN
        PERFORM holdfast.fix_encoding(function::regproc);
    END IF;
    FOR wanted IN SELECT * FROM holdfast.wanted_triggers(tracked) LOOP
        CONTINUE WHEN NOT anew AND NOT EXISTS (SELECT holdfast.untriggered(wanted.relation, wanted.name, wanted.events));
        EXECUTE format('CREATE OR REPLACE TRIGGER %I AFTER %s ON %s %s', wanted.name, wanted.events, wanted.relation, wanted.action);
        missed := missed OR wanted.events <> 'TRUNCATE';
    END LOOP;
    RETURN missed;
END
$$;

-- The columns of `source` that are chosen, or all if that is null, less those to exclude.
CREATE FUNCTION holdfast.choose_columns(source regclass, chosen text[], exclude text[]) RETURNS text[]
LANGUAGE sql STABLE RETURN ARRAY(
    SELECT name FROM holdfast.columns_of(source)
    WHERE (chosen IS NULL OR name = ANY (chosen)) AND name <> ALL (exclude)
);

-- Tracks a table, or changes how it is tracked: an argument that is left out keeps its value.
CREATE FUNCTION holdfast.track(
    relation regclass, search boolean DEFAULT false, chronicle boolean DEFAULT false, entity_type text DEFAULT NULL,
    columns text[] DEFAULT NULL, exclude text[] DEFAULT '{}', tenant_column text DEFAULT NULL, query text DEFAULT NULL,
    related text[] DEFAULT NULL, definition jsonb DEFAULT NULL
) RETURNS holdfast.tracked_tables LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
#variable_conflict use_variable
DECLARE
    class    pg_class;
    before   holdfast.tracked_tables;
    tracked  holdfast.tracked_tables;
    source   regclass := relation;
    kept     text[];
    barred   text[];
    spelled  text[];
    unknown  text;
    joins    text;
    path     text := current_setting('search_path');
    rejoined boolean := false;
    missed   boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('holdfast.tracked_tables', 0));
    SELECT * INTO class FROM pg_class WHERE oid = relation;
    IF class.relkind NOT IN ('r', 'p') OR class.relpersistence = 't' OR class.relnamespace = 'holdfast'::regnamespace THEN
        PERFORM holdfast.refuse(format('%s is not a table of the application; to index a view, name it with --view', relation));
    ELSIF class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = relation) THEN
        PERFORM holdfast.refuse(format('%s has inheritance children, whose keys can repeat its own; track each apart', relation));
    ELSIF holdfast.key_of(relation) IS NULL THEN
        PERFORM holdfast.refuse(format('%s has no primary key, and no unique index on columns that are NOT NULL', relation));
    END IF;
    entity_type := coalesce(
        entity_type, (SELECT min(t.entity_type) FROM holdfast.tracked_tables AS t WHERE t.relation = relation));
    IF entity_type IS NULL AND class.relname !~ '^[a-z0-9_][a-z0-9_.-]*$' THEN
        PERFORM holdfast.refuse(format('the name of %s cannot name an index; choose an entity type with --as', relation));
    END IF;
    entity_type := holdfast.checked_entity_type(coalesce(entity_type, class.relname));

    SELECT * INTO before FROM holdfast.tracked_tables AS t WHERE t.entity_type = entity_type;
    IF before.relation <> relation AND EXISTS (SELECT FROM pg_class WHERE oid = before.relation) THEN
        PERFORM holdfast.refuse(format('entity type %s is taken by %s; choose another with --as', entity_type, before.relation));
    END IF;
    tracked := before;
    tracked.entity_type := entity_type;
    tracked.id := coalesce(before.id, nextval(pg_get_serial_sequence('holdfast.tracked_tables', 'id')));
    tracked.relation := relation;
    tracked.search := search OR before.search IS TRUE;
    tracked.chronicle := chronicle OR before.chronicle IS TRUE;
    tracked.key_columns := holdfast.key_of(relation);
    tracked.tenant_column := coalesce(tenant_column, before.tenant_column);
    -- A second run exports no column that the first did not, unless it is asked for by name.
    kept := CASE WHEN before.relation = relation THEN holdfast.exported(before) ELSE before.columns END;
    tracked.columns := holdfast.choose_columns(relation, CASE WHEN coalesce(columns, kept) IS NOT NULL
        THEN coalesce(columns, kept) || tracked.key_columns || tracked.tenant_column END, exclude);
    tracked.excluded := holdfast.choose_columns(relation, NULL, tracked.columns);
    tracked.pinned := relation;
    tracked.layout := holdfast.layout_of(relation);
    IF NOT (tracked.search OR tracked.chronicle) THEN
        PERFORM holdfast.refuse('choose --search, --chronicle or both');
    ELSIF NOT tracked.search AND num_nonnulls(query, related, definition) > 0 THEN
        PERFORM holdfast.refuse('a view, a query, related tables and a mapping need --search');
    ELSIF tenant_column IS NULL AND NOT holdfast.present(relation, kept) @> array_remove(ARRAY[before.tenant_column], NULL) THEN
        PERFORM holdfast.refuse(format(
            'the tenant column %I of %s is gone or renamed; give --tenant-column, or untrack first to have none',
            before.tenant_column, relation));
    ELSIF rtrim(query, E'; \t\r\n') = '' THEN
        PERFORM holdfast.refuse('the query is empty; to go back to the plain row, untrack and track again');
    ELSIF exclude && (tracked.key_columns || tracked.tenant_column) THEN
        PERFORM holdfast.refuse('a key or tenant column cannot be excluded: every event carries it');
    ELSIF tracked.search AND EXISTS (SELECT FROM holdfast.documents AS d WHERE d.entity_type = entity_type) THEN
        PERFORM holdfast.refuse(format('entity type %s has documents from put_document; choose another with --as', entity_type));
    END IF;

    IF coalesce(query, before.query) IS NOT NULL THEN
        IF query IS NULL AND before.relation = relation THEN
            PERFORM holdfast.check_inputs(before);
        END IF;
        -- A view, for this moment only, gives the query's columns, and its text with every name qualified.
        EXECUTE format(E'CREATE VIEW holdfast.trial AS SELECT * FROM (%s\n) AS source',
            rtrim(coalesce(query, before.query), E'; \t\r\n'));
        source := to_regclass('holdfast.trial');
        IF NOT holdfast.present(source, tracked.key_columns) @> tracked.key_columns THEN
            PERFORM holdfast.refuse('the view or query must return the key: ' || array_to_string(tracked.key_columns, ', '));
        END IF;
        barred := before.excluded || before.query_excluded || ARRAY(
            SELECT unnest(holdfast.present(relation, before.columns)) EXCEPT SELECT unnest(tracked.columns));
        -- To write a column in the query is to ask for it by name. One that a * or a view brings along is not.
        spelled := ARRAY(
            SELECT coalesce(replace(word[1], '""', '"'), lower(word[2]))
            FROM regexp_matches(query, '"((?:[^"]|"")+)"|([[:alnum:]_$]+)', 'g') AS word);
        IF before.query IS NULL THEN
            kept := NULL;
            barred := barred || ARRAY(SELECT unnest(tracked.excluded) EXCEPT SELECT unnest(spelled));
        ELSE
            kept := before.query_columns || spelled;
        END IF;
        tracked.query_columns := holdfast.choose_columns(
            source, coalesce(columns, kept), exclude || CASE WHEN columns IS NULL THEN barred END);
        tracked.query_excluded := holdfast.choose_columns(source, NULL, tracked.query_columns);
        IF query IS NOT NULL THEN
            PERFORM set_config('search_path', 'pg_catalog', true);
            tracked.query := rtrim(pg_get_viewdef(source), ';');
            PERFORM set_config('search_path', path, true);
        END IF;
    END IF;
    SELECT min(name) INTO unknown FROM unnest(columns || exclude || tracked.tenant_column) AS name
    WHERE holdfast.present(relation, ARRAY[name]) = '{}'
        AND (name = tracked.tenant_column OR holdfast.present(source, ARRAY[name]) = '{}');
    IF unknown IS NOT NULL THEN
        PERFORM holdfast.refuse(format('%s has no column %I', relation, unknown));
    END IF;
    tracked.mapping := holdfast.derive_mapping(source, coalesce(tracked.query_columns, tracked.columns), relation);

    INSERT INTO holdfast.tracked_tables OVERRIDING SYSTEM VALUE SELECT tracked.*
    ON CONFLICT ON CONSTRAINT tracked_tables_pkey DO UPDATE SET
        relation = tracked.relation, search = tracked.search, chronicle = tracked.chronicle,
        key_columns = tracked.key_columns, columns = tracked.columns, excluded = tracked.excluded,
        tenant_column = tracked.tenant_column, query = tracked.query, query_columns = tracked.query_columns,
        query_excluded = tracked.query_excluded, pinned = tracked.pinned, layout = tracked.layout, mapping = tracked.mapping;
    IF source <> relation THEN
        PERFORM holdfast.set_inputs(entity_type, source);
        DROP VIEW holdfast.trial;
    END IF;
    IF related IS NOT NULL THEN
        SELECT array_agg(r ORDER BY r.place)::text INTO joins FROM holdfast.tracked_relations AS r WHERE r.entity_type = entity_type;
        PERFORM holdfast.set_relations(tracked, related);
        SELECT array_agg(r ORDER BY r.place)::text IS DISTINCT FROM joins INTO rejoined
        FROM holdfast.tracked_relations AS r WHERE r.entity_type = entity_type;
        IF rejoined THEN
            PERFORM holdfast.drop_triggers(tracked, '_[0-9]+');
        END IF;
    END IF;
    IF definition IS NOT NULL THEN
        INSERT INTO holdfast.search_definitions VALUES (entity_type, definition)
        ON CONFLICT ON CONSTRAINT search_definitions_pkey DO UPDATE SET definition = definition;
    END IF;

    missed := holdfast.install_triggers(tracked, anew => tracked.search AND before.search IS NOT TRUE);
    IF (missed OR rejoined OR before.search IS NOT TRUE
        OR NOT ARRAY(SELECT mark FROM holdfast.source_marks(tracked)) @> before.marks
        OR (before.key_columns, before.columns, before.query, before.query_columns)
            IS DISTINCT FROM (tracked.key_columns, tracked.columns, tracked.query, tracked.query_columns)
    ) AND tracked.search THEN
        -- Fails now, and not later in the worker, if the source cannot be read.
        PERFORM FROM holdfast.read_documents(entity_type, '{}');
        DELETE FROM holdfast.search_indices AS i WHERE i.entity_type = entity_type AND i.role = 'released';
        UPDATE holdfast.tracked_tables AS t SET marks = ARRAY(SELECT mark FROM holdfast.source_marks(t) ORDER BY 1)
        WHERE t.entity_type = entity_type;
        PERFORM holdfast.resync_search(entity_type);
    END IF;
    RETURN tracked;
END
$$;

-- Removes the triggers. The index and the chronicle's entries stay as they are.
CREATE FUNCTION holdfast.untrack(of_type text) RETURNS void LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
DECLARE
    tracked holdfast.tracked_tables;
BEGIN
    DELETE FROM holdfast.tracked_tables WHERE entity_type = of_type RETURNING * INTO tracked;
    IF NOT FOUND THEN
        PERFORM holdfast.refuse(format('%L is not tracked', of_type));
    END IF;
    PERFORM holdfast.drop_triggers(tracked, '(_.+)?');
    EXECUTE format('DROP FUNCTION IF EXISTS holdfast.capture_%s', tracked.id);
    IF tracked.search THEN
        UPDATE holdfast.search_indices
        SET expires_at = now(), filled_to = NULL, role = CASE role WHEN 'live' THEN 'released' ELSE 'retired' END
        WHERE entity_type = of_type;
        DELETE FROM holdfast.search_outbox_live WHERE entity_type = of_type AND status = 'pending';
    END IF;
END
$$;

-- How each tracked table differs from what was tracked.
CREATE FUNCTION holdfast.tracking_drift() RETURNS TABLE (entity_type text, problem text) LANGUAGE plpgsql AS $$
DECLARE
    tracked holdfast.tracked_tables;
BEGIN
    FOR tracked IN SELECT * FROM holdfast.tracked_tables ORDER BY 1 LOOP
        RETURN QUERY
        SELECT tracked.entity_type, finding FROM (
            SELECT format('column %I is gone or renamed, and is no longer exported', name) FROM unnest(tracked.columns) AS name
            WHERE holdfast.present(tracked.relation, ARRAY[name]) = '{}'
            UNION ALL
            SELECT format('column %I may be another column under that name, and is no longer exported', name)
            FROM unnest(holdfast.present(tracked.relation, tracked.columns)) AS name WHERE name <> ALL (holdfast.exported(tracked))
            UNION ALL
            SELECT format('excluded column %I is gone or renamed', name) FROM unnest(tracked.excluded) AS name
            WHERE holdfast.present(tracked.relation, ARRAY[name]) = '{}'
            UNION ALL
            SELECT format('column %I is new or renamed, and is not exported', name) FROM holdfast.columns_of(tracked.relation)
            WHERE name <> ALL (tracked.columns || tracked.excluded)
            UNION ALL
            SELECT format('column %I of %s is new or renamed, and is not exported', added.name, named.relation)
            FROM holdfast.inputs_of(tracked.entity_type) AS named, holdfast.columns_of(named.relation) AS added
            WHERE named.is_view AND array_position((named.input).layout, added.name) IS NULL
            UNION ALL
            SELECT format('column %I has a type that maps differently; track it again and rebuild', name)
            FROM holdfast.columns_of(tracked.relation)
            WHERE tracked.search AND tracked.mapping -> 'properties' -> name <> holdfast.field_mapping(type, false)
                AND tracked.query IS NULL
            UNION ALL
            SELECT format('join column %I of %s is gone or renamed; give --related again', join_column, relation)
            FROM holdfast.tracked_relations AS link
            WHERE link.entity_type = tracked.entity_type AND holdfast.present(relation, ARRAY[join_column]) = '{}'
            UNION ALL
            SELECT 'the key is no longer ' || array_to_string(tracked.key_columns, ', ')
            WHERE holdfast.key_of(tracked.relation) IS DISTINCT FROM tracked.key_columns
            UNION ALL
            SELECT format('%s on %s is missing or disabled', CASE events WHEN 'TRUNCATE' THEN 'the TRUNCATE trigger'
                ELSE 'trigger ' || name END, holdfast.untriggered(relation, name, events))
            FROM holdfast.wanted_triggers(tracked)
        ) AS findings (finding)
        WHERE EXISTS (SELECT FROM pg_class WHERE oid = tracked.relation);
        BEGIN
            PERFORM holdfast.current_key(tracked);
            PERFORM FROM holdfast.read_documents(tracked.entity_type, '{}') WHERE tracked.search;
            PERFORM FROM holdfast.tracked_relations AS link, holdfast.related_entities(link.entity_type, place, '{}', 1)
            WHERE link.entity_type = tracked.entity_type;
        EXCEPTION WHEN OTHERS THEN
            RETURN QUERY SELECT tracked.entity_type, 'the source cannot be read: ' || SQLERRM;
        END;
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION
    holdfast.track, holdfast.untrack, holdfast.set_relations, holdfast.set_inputs, holdfast.install_triggers,
    holdfast.drop_triggers
FROM PUBLIC;
