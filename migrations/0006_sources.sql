-- How search-worker reads a source. A function that cannot read it raises an error, because an empty answer means
-- that the entities are gone.

CREATE FUNCTION holdfast.columns_of(relation regclass)
RETURNS TABLE (name text, type oid, place integer) LANGUAGE sql STABLE AS $$
    SELECT attname::text COLLATE "default", atttypid, attnum FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum
$$;

-- Those of `names` that the relation still has.
CREATE FUNCTION holdfast.present(relation regclass, names text[]) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT name FROM holdfast.columns_of(relation) WHERE name = ANY (names));

-- The columns of the primary key, or else of the oldest unique index that could be one.
CREATE FUNCTION holdfast.key_of(relation regclass) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT array_agg(attname::text ORDER BY key.place)
    FROM pg_index, unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY AS key (attnum, place)
        LEFT JOIN pg_attribute ON attrelid = relation AND pg_attribute.attnum = key.attnum
    WHERE indrelid = relation AND indisunique AND indisvalid AND indpred IS NULL
    GROUP BY indexrelid, indisprimary HAVING bool_and(coalesce(attnotnull, false))
    ORDER BY indisprimary DESC, indexrelid LIMIT 1
$$;

-- The names of the columns by attnum, with null for a dropped one. Unlike pg_attribute, it is current in any snapshot.
CREATE FUNCTION holdfast.layout_of(relation regclass) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    layout text[] := '{}';
    name   text;
BEGIN
    LOOP
        name := (pg_identify_object_as_address('pg_class'::regclass, relation, cardinality(layout) + 1)).object_names[3];
        EXIT WHEN name IS NULL;
        layout := layout || CASE WHEN name NOT LIKE '........pg.dropped.%' THEN name END;
    END LOOP;
    RETURN layout;
END
$$;

-- Those of `names` that still name the columns they did when the table had the oid `pinned` and this layout.
CREATE FUNCTION holdfast.unmoved(relation regclass, pinned oid, layout text[], names text[], secrets text[])
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    current text[] := holdfast.layout_of(relation);
BEGIN
    -- A restore can give a table its old oid by chance, but it brings back no dropped column.
    IF relation = pinned AND cardinality(current) >= cardinality(layout)
        AND array_positions(current, NULL) @> array_positions(layout, NULL)
    THEN
        RETURN ARRAY(SELECT was FROM unnest(layout, current) AS place (was, now) WHERE was = now AND was = ANY (names));
    END IF;

    -- A restore keeps the columns' order and closes the gaps, so a column moves up by no more than the number that
    -- have left their places. One that stands where a missing secret could stand may be that secret.
    RETURN ARRAY(
        WITH known AS (
            SELECT name, was::integer, now, count(*) FILTER (WHERE now IS NULL OR now > was) OVER () AS slack
            FROM unnest(array_remove(layout, NULL)) WITH ORDINALITY AS listed (name, was), array_position(current, name) AS now
        )
        SELECT name FROM known WHERE name = ANY (names) AND now BETWEEN was - slack AND was AND NOT EXISTS (
            SELECT FROM known AS secret
            WHERE secret.name = ANY (secrets) AND (secret.now BETWEEN secret.was - slack AND secret.was) IS NOT TRUE
                AND secret.was <> ALL (array_positions(current, NULL)) AND known.now BETWEEN secret.was - slack AND secret.was)
        ORDER BY was);
END
$$;

-- The tracked columns that are still there. The table's key is exported whichever column holds it.
CREATE FUNCTION holdfast.exported(tracked holdfast.tracked_tables) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    names text[] := holdfast.unmoved(tracked.relation, tracked.pinned, tracked.layout, tracked.columns, tracked.excluded);
BEGIN
    IF NOT names @> tracked.key_columns AND holdfast.key_of(tracked.relation) = tracked.key_columns THEN
        RETURN holdfast.present(tracked.relation, names || tracked.key_columns);
    END IF;
    RETURN names;
END
$$;

-- The tables and views that the names in a type's query stand for now.
CREATE FUNCTION holdfast.inputs_of(of_type text)
RETURNS TABLE (relation regclass, is_view boolean, input holdfast.tracked_inputs) LANGUAGE sql STABLE AS $$
    SELECT pg_class.oid::regclass, relkind IN ('v', 'm'), input FROM holdfast.tracked_inputs AS input
        JOIN pg_namespace ON nspname = input.schema JOIN pg_class ON relnamespace = pg_namespace.oid AND relname = input.name
    WHERE input.entity_type = of_type
$$;

-- A query is kept as text, and so would read any column that took the name of one of its own.
CREATE FUNCTION holdfast.check_inputs(tracked holdfast.tracked_tables) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    replaced record;
BEGIN
    SELECT relation, name INTO replaced
    FROM holdfast.inputs_of(tracked.entity_type), unnest(holdfast.present(relation, (input).used)) AS name
    WHERE NOT is_view AND name <> ALL (holdfast.unmoved(relation, (input).pinned, (input).layout, (input).used,
        CASE WHEN relation = tracked.relation THEN tracked.excluded END));
    IF FOUND THEN
        RAISE undefined_column USING MESSAGE = format(
            'column %I of %s may not be the one that the query named; give --query again', replaced.name, replaced.relation);
    END IF;
END
$$;

-- The tracked key, following a renamed column.
CREATE FUNCTION holdfast.current_key(tracked holdfast.tracked_tables) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    key text[] := tracked.key_columns;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = tracked.relation) THEN
        RAISE undefined_table USING MESSAGE = format('the table behind %s was dropped', tracked.entity_type);
    ELSIF NOT holdfast.exported(tracked) @> key THEN
        key := holdfast.key_of(tracked.relation);
    END IF;
    IF cardinality(key) IS DISTINCT FROM cardinality(tracked.key_columns) THEN
        RAISE undefined_column USING MESSAGE = format('%s has lost its key; run holdfast track again', tracked.relation);
    END IF;
    RETURN key;
END
$$;

-- SQL for the list of the columns `names` of the row `alias`, each followed by `suffix`.
CREATE FUNCTION holdfast.list_sql(alias text, names text[], suffix text DEFAULT '') RETURNS text LANGUAGE sql IMMUTABLE
RETURN array_to_string(ARRAY(SELECT format('%s.%I%s', alias, name, suffix) FROM unnest(names) AS name), ', ');

-- SQL for the entity id of the row `alias`: the key as text, or for several columns a JSON array of their texts.
CREATE FUNCTION holdfast.id_sql(alias text, key text[]) RETURNS text LANGUAGE sql IMMUTABLE
RETURN format(
    CASE cardinality(key) WHEN 1 THEN '%s' ELSE 'to_json(ARRAY[%s])::text' END, holdfast.list_sql(alias, key, '::text'));

-- The reverse: SQL for the list of key values in the entity id that the SQL `id` gives.
CREATE FUNCTION holdfast.key_sql(id text, relation regclass, key text[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT holdfast.present(relation, key) @> key THEN
        RAISE undefined_column USING MESSAGE = format('%s has no column %s', relation, array_to_string(key, ', '));
    END IF;
    RETURN (
        SELECT string_agg(
            format(CASE cardinality(key) WHEN 1 THEN '%1$s::%3$s' ELSE '(%s::json ->> %s)::%s' END,
                id, wanted.place - 1, format_type(type, -1)),
            ', ' ORDER BY wanted.place)
        FROM unnest(key) WITH ORDINALITY AS wanted (name, place) JOIN holdfast.columns_of(relation) USING (name));
END
$$;

-- Those of `ids` that a row could have. A document that someone else put in the index may have any id.
CREATE FUNCTION holdfast.possible_ids(ids text[], relation regclass, key text[]) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT count(ROW(%s)) FROM unnest($1) AS id', holdfast.key_sql('id', relation, key)) USING ids;
    RETURN ids;
EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
    RETURN CASE WHEN cardinality(ids) = 1 THEN '{}' ELSE
        holdfast.possible_ids(ids[:cardinality(ids) / 2], relation, key)
            || holdfast.possible_ids(ids[cardinality(ids) / 2 + 1:], relation, key)
    END;
END
$$;

-- Whether one of these columns has the type json, or a type of the application's that could contain it. to_json is
-- faster than to_jsonb, but passes on such a value's line breaks and repeated keys.
CREATE FUNCTION holdfast.may_hold_json(relation regclass, names text[]) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM holdfast.columns_of(relation)
    WHERE name = ANY (names) AND (type IN ('json'::regtype, 'json[]'::regtype) OR type >= 16384));

-- Waits for any ALTER of the table, or of those that `source` reads, and holds off the next, so that a read meets the
-- columns that were checked for it.
CREATE FUNCTION holdfast.hold_columns(tracked holdfast.tracked_tables, source text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = tracked.relation) THEN
        EXECUTE format('SELECT FROM %s AS source WHERE false', coalesce(source, tracked.relation::text));
    END IF;
END
$$;

-- The current documents of those of `ids` that exist, as JSON text on one line.
CREATE FUNCTION holdfast.read_documents(of_type text, ids text[])
RETURNS TABLE (entity_id text, document text) LANGUAGE plpgsql AS $$
DECLARE
    tracked holdfast.tracked_tables;
    source  text;
    key     text[];
    names   text[];
BEGIN
    SELECT * INTO tracked FROM holdfast.tracked_tables WHERE entity_type = of_type AND search;
    -- In both queries LIMIT keeps it a lookup per id, whatever the statistics say.
    IF NOT FOUND THEN
        RETURN QUERY
        SELECT wanted.id, stored.document::text FROM unnest(ids) AS wanted (id), LATERAL (
            SELECT * FROM holdfast.documents AS d WHERE d.entity_type = of_type AND d.entity_id = wanted.id LIMIT 1
        ) AS stored;
        RETURN;
    END IF;

    source := coalesce('(' || tracked.query || ')', tracked.relation::text);
    PERFORM holdfast.hold_columns(tracked, source);
    key := holdfast.current_key(tracked);
    PERFORM holdfast.check_inputs(tracked);
    names := coalesce(tracked.query_columns, holdfast.exported(tracked));
    -- Equal keys can differ as text, as 1.0 and 1.00 do. Only the row's own spelling names it.
    RETURN QUERY EXECUTE format(
        'SELECT wanted.id, %s(found.*)::text FROM unnest($1) AS wanted (id), LATERAL (
             SELECT %s FROM %s AS source WHERE (%s) = (%s) AND %s = wanted.id COLLATE "C" LIMIT 1
         ) AS found',
        CASE WHEN tracked.query IS NOT NULL OR holdfast.may_hold_json(tracked.relation, names) THEN 'to_jsonb' ELSE 'to_json' END,
        holdfast.list_sql('source', names), source,
        holdfast.list_sql('source', CASE WHEN tracked.query IS NULL THEN key ELSE tracked.key_columns END),
        holdfast.key_sql('wanted.id', tracked.relation, key),
        holdfast.id_sql('source', CASE WHEN tracked.query IS NULL THEN key ELSE tracked.key_columns END))
    USING holdfast.possible_ids(ids, tracked.relation, key);
END
$$;

-- The tenant of each of `ids`, in their order. Null where there is no row, or the source names no tenant.
CREATE FUNCTION holdfast.tenants_of(of_type text, ids text[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    tracked holdfast.tracked_tables;
    key     text[];
    tenants text[];
BEGIN
    SELECT * INTO tracked FROM holdfast.tracked_tables WHERE entity_type = of_type AND search;
    IF NOT FOUND THEN
        RETURN ARRAY(
            SELECT (SELECT tenant FROM holdfast.documents WHERE entity_type = of_type AND entity_id = id)
            FROM unnest(ids) WITH ORDINALITY AS wanted (id, place) ORDER BY place);
    ELSIF tracked.tenant_column IS NOT NULL THEN
        PERFORM holdfast.hold_columns(tracked);
    END IF;
    IF (tracked.tenant_column = ANY (holdfast.exported(tracked))) IS NOT TRUE THEN
        RETURN array_fill(NULL::text, ARRAY[cardinality(ids)]);
    END IF;

    key := holdfast.current_key(tracked);
    EXECUTE format(
        'SELECT ARRAY(
             SELECT CASE WHEN wanted.id = ANY (%L::text[]) THEN
                 (SELECT left(source.%I::text, 512) FROM %s AS source WHERE (%s) = (%s) LIMIT 1) END
             FROM unnest($1) WITH ORDINALITY AS wanted (id, place) ORDER BY wanted.place)',
        holdfast.possible_ids(ids, tracked.relation, key), tracked.tenant_column, tracked.relation,
        holdfast.list_sql('source', key), holdfast.key_sql('wanted.id', tracked.relation, key))
    INTO tenants USING ids;
    RETURN tenants;
END
$$;

-- Up to `most` ids in the source's own key order, following the id `after`, or from the start if that is null.
CREATE FUNCTION holdfast.scan_entities(of_type text, after text, most integer)
RETURNS SETOF text LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    tracked holdfast.tracked_tables;
    key     text[];
BEGIN
    SELECT * INTO tracked FROM holdfast.tracked_tables WHERE entity_type = of_type AND search;
    IF NOT FOUND THEN
        RETURN QUERY
        SELECT entity_id FROM holdfast.documents
        WHERE entity_type = of_type AND entity_id > coalesce(after, '') ORDER BY entity_id LIMIT most;
        RETURN;
    END IF;

    PERFORM holdfast.hold_columns(tracked);
    key := holdfast.current_key(tracked);
    RETURN QUERY EXECUTE format(
        'SELECT %1$s FROM %2$s AS source WHERE $1 IS NULL OR (%3$s) > (%4$s) ORDER BY %3$s LIMIT $2',
        holdfast.id_sql('source', key), tracked.relation, holdfast.list_sql('source', key),
        holdfast.key_sql('$1', tracked.relation, key))
    USING (holdfast.possible_ids(ARRAY[after], tracked.relation, key))[1], most;
END
$$;

-- Up to `most` of the entities whose documents include the rows of a related table with these join values.
CREATE FUNCTION holdfast.related_entities(of_type text, relation_place integer, keys text[], most integer)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    tracked holdfast.tracked_tables;
    link    holdfast.tracked_relations;
    onward  holdfast.tracked_relations;
    joining text;
BEGIN
    SELECT * INTO tracked FROM holdfast.tracked_tables WHERE entity_type = of_type;
    SELECT * INTO link FROM holdfast.tracked_relations WHERE entity_type = of_type AND place = relation_place;
    -- The relations were changed since the event was written, and that resynced the type.
    IF NOT FOUND THEN
        RETURN;
    END IF;

    PERFORM holdfast.hold_columns(tracked);
    keys := holdfast.possible_ids(keys, link.parent, ARRAY[link.parent_column]);
    joining := format(
        'SELECT %s FROM unnest($1) AS key', holdfast.key_sql('key', link.parent, ARRAY[link.parent_column]));
    WHILE link.parent <> tracked.relation LOOP
        SELECT * INTO STRICT onward FROM holdfast.tracked_relations
        WHERE entity_type = of_type AND relation = link.parent AND place < link.place ORDER BY place DESC LIMIT 1;
        joining := format('SELECT step.%I FROM %s AS step WHERE step.%I = ANY (ARRAY(%s))',
            onward.join_column, link.parent, link.parent_column, joining);
        link := onward;
    END LOOP;
    RETURN QUERY EXECUTE format('SELECT %s FROM %s AS source WHERE source.%I = ANY (ARRAY(%s)) LIMIT $2',
        holdfast.id_sql('source', holdfast.current_key(tracked)), tracked.relation, link.parent_column, joining)
    USING keys, most;
END
$$;

-- Makes a function spell values the same whatever the session's settings are.
CREATE FUNCTION holdfast.fix_encoding(function regproc) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($ddl$
        ALTER FUNCTION %s SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' SET IntervalStyle = 'postgres'
            SET extra_float_digits = 1 SET bytea_output = 'hex'
    $ddl$, function);
END
$$;

DO $$
DECLARE
    reader regproc;
BEGIN
    FOREACH reader IN ARRAY
        '{holdfast.read_documents, holdfast.tenants_of, holdfast.scan_entities, holdfast.related_entities}'::regproc[]
    LOOP
        PERFORM holdfast.fix_encoding(reader);
        -- Row-level security then raises an error where it would hide rows. A locked table holds up other types briefly.
        EXECUTE format($ddl$ALTER FUNCTION %s SET row_security = off SET lock_timeout = '2s'$ddl$, reader);
    END LOOP;
END
$$;

-- A table and its partitions. Unlike pg_partition_tree it takes no locks.
CREATE FUNCTION holdfast.family_of(relation regclass) RETURNS SETOF regclass LANGUAGE sql STABLE AS $$
    WITH RECURSIVE family (member) AS (
        SELECT relation::oid UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = member
    )
    SELECT member::regclass FROM family
$$;

-- The definitions that shape a type's documents: the views under its query, the functions that they call, and the
-- labels and fields of the columns' types. Like holdfast.family_of it takes no locks.
CREATE FUNCTION holdfast.definition_marks(tracked holdfast.tracked_tables) RETURNS SETOF text LANGUAGE sql STABLE
SET jit = off AS $$
    WITH RECURSIVE reached (catalog, object) AS (
        SELECT 'pg_class'::regclass::oid, relation::oid FROM holdfast.inputs_of(tracked.entity_type)
        UNION SELECT 'pg_type'::regclass::oid, type FROM holdfast.columns_of(tracked.relation) WHERE name = ANY (tracked.columns)
        UNION SELECT part.* FROM reached, LATERAL (
            SELECT refclassid, refobjid FROM pg_rewrite JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
            WHERE catalog = 'pg_class'::regclass AND ev_class = object AND ev_type = '1'
            UNION ALL
            SELECT 'pg_type'::regclass::oid, atttypid FROM pg_attribute
            WHERE catalog = 'pg_class'::regclass AND attrelid = object AND attnum > 0 AND NOT attisdropped
            UNION ALL
            SELECT CASE WHEN typrelid <> 0 THEN 'pg_class'::regclass::oid ELSE catalog END,
                coalesce(nullif(typrelid, 0), nullif(typbasetype, 0), typelem)
            FROM pg_type WHERE catalog = 'pg_type'::regclass AND oid = object
        ) AS part
    )
    SELECT mark FROM reached, LATERAL (
        SELECT format('view %s %s', object, md5(ev_action::text)) FROM pg_rewrite
        WHERE catalog = 'pg_class'::regclass AND ev_class = object AND ev_type = '1'
        UNION ALL
        SELECT format('function %s %s', object, md5(concat(prosrc, prosqlbody))) FROM pg_proc
        WHERE catalog = 'pg_proc'::regclass AND oid = object
        UNION ALL
        SELECT format('label %s %s', oid, enumlabel) FROM pg_enum WHERE catalog = 'pg_type'::regclass AND enumtypid = object
        UNION ALL
        SELECT format('fields %s %s', object, holdfast.layout_of(object)) FROM pg_class
        WHERE catalog = 'pg_class'::regclass AND oid = object AND relkind = 'c'
    ) AS marks (mark)
$$;

-- Facts about a tracked source that change when its rows may have changed with no row trigger firing: a truncated,
-- rewritten, attached or dropped table or partition, a changed column or definition, a disabled trigger, a restore.
CREATE FUNCTION holdfast.source_marks(tracked holdfast.tracked_tables)
RETURNS TABLE (mark text, member regclass) LANGUAGE sql STABLE AS $$
    WITH members AS (
        SELECT holdfast.family_of(relation) AS member FROM (
            SELECT tracked.relation
            UNION SELECT relation FROM holdfast.tracked_relations WHERE entity_type = tracked.entity_type
        ) AS tables
    )
    SELECT 'file ' || relfilenode, member FROM members JOIN pg_class ON oid = member WHERE relkind = 'r'
    UNION ALL
    SELECT format('trigger %s %s', pg_trigger.oid, pg_trigger.xmin), member FROM members JOIN pg_trigger ON tgrelid = member
    WHERE tgname ~ format('^holdfast_%s(_[0-9]+)?$', tracked.id)
    UNION ALL
    SELECT format('column %s %s %s', place, type, name), tracked.relation FROM holdfast.columns_of(tracked.relation)
    WHERE name = ANY (tracked.columns)
    UNION ALL
    SELECT holdfast.definition_marks(tracked), NULL
$$;

-- Resyncs the tracked types whose marks have changed, and returns them. A new label or an empty partition changes no
-- document.
CREATE FUNCTION holdfast.notice_source_changes() RETURNS SETOF text LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
DECLARE
    tracked holdfast.tracked_tables;
    current text[];
BEGIN
    -- A restored table whose columns are as they were tracked is known by its attnums again.
    UPDATE holdfast.tracked_tables SET pinned = relation, layout = array_remove(layout, NULL)
    WHERE pinned <> relation AND holdfast.layout_of(relation) = array_remove(layout, NULL);
    UPDATE holdfast.tracked_inputs AS kept SET pinned = named.relation, layout = array_remove(kept.layout, NULL)
    FROM holdfast.tracked_tables AS t, holdfast.inputs_of(t.entity_type) AS named
    WHERE named.input = kept AND kept.pinned <> named.relation
        AND holdfast.layout_of(named.relation) = array_remove(kept.layout, NULL);

    FOR tracked IN SELECT * FROM holdfast.tracked_tables WHERE search ORDER BY id LOOP
        current := ARRAY(SELECT mark FROM holdfast.source_marks(tracked) ORDER BY 1);
        CONTINUE WHEN current = tracked.marks;
        UPDATE holdfast.tracked_tables SET marks = current
        WHERE entity_type = tracked.entity_type AND marks IS NOT DISTINCT FROM tracked.marks;
        IF FOUND AND (NOT current @> tracked.marks OR EXISTS (
            SELECT FROM holdfast.source_marks(tracked)
            WHERE CASE WHEN mark <> ALL (tracked.marks) THEN mark ~ '^(column|view) ' OR pg_relation_size(member) > 0 END
        )) THEN
            PERFORM holdfast.resync_search(tracked.entity_type);
            RETURN NEXT tracked.entity_type;
        END IF;
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION holdfast.fix_encoding FROM PUBLIC;
