-- The triggers on tracked tables. They run with their owner's rights, so the application needs no grant, and whatever
-- has happened to a table's columns they raise no error of their own.
--
-- A change is dated by the clock, while its row is locked. Its statement may have begun before an earlier change's did.

-- The setting holdfast.WHAT, cut to what an index can hold.
CREATE FUNCTION holdfast.setting(what text) RETURNS text LANGUAGE sql STABLE
RETURN left(nullif(current_setting('holdfast.' || what, true), ''), 512);

-- For a change that cannot be put down to an entity. Once in a transaction is enough.
CREATE FUNCTION holdfast.capture_unknown(entity_type text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    flag text := 'holdfast.resync_' || md5(entity_type);
BEGIN
    IF current_setting(flag, true) IS DISTINCT FROM 'on' THEN
        PERFORM set_config(flag, 'on', true), holdfast.resync_search(entity_type);
    END IF;
END
$$;

-- Reads a changed row by the columns that its table has now. A table's own function falls back on this.
CREATE FUNCTION holdfast.capture_slowly(
    of_type text, operation text, old_row anyelement, new_row anyelement,
    OUT old_id text, OUT new_id text, OUT tenant text, OUT before jsonb, OUT after jsonb, OUT change jsonb,
    OUT problem text
) LANGUAGE plpgsql AS $$
DECLARE
    tracked holdfast.tracked_tables;
    key     text[];
    names   text[];
BEGIN
    SELECT * INTO tracked FROM holdfast.tracked_tables WHERE entity_type = of_type;
    key := holdfast.current_key(tracked);
    EXECUTE format('SELECT %s, %s', holdfast.id_sql('($1)', key), holdfast.id_sql('($2)', key))
    INTO old_id, new_id USING old_row, new_row;
    old_id := CASE operation WHEN 'INSERT' THEN new_id ELSE old_id END;
    new_id := CASE operation WHEN 'DELETE' THEN old_id ELSE new_id END;
    names := holdfast.exported(tracked);
    IF tracked.tenant_column = ANY (names) THEN
        EXECUTE format('SELECT coalesce(($2).%1$I, ($1).%1$I)::text', tracked.tenant_column)
        INTO tenant USING old_row, new_row;
    END IF;
    IF NOT tracked.chronicle THEN
        RETURN;
    END IF;

    EXECUTE format('SELECT to_jsonb(o.*), to_jsonb(n.*) FROM (SELECT %s) AS o, (SELECT %s) AS n',
        holdfast.list_sql('($1)', names), holdfast.list_sql('($2)', names))
    INTO before, after USING old_row, new_row;
    CASE operation
        WHEN 'INSERT' THEN before := NULL;
        WHEN 'DELETE' THEN after := NULL;
        ELSE
            SELECT jsonb_object_agg(name, was), jsonb_object_agg(name, after -> name) INTO before, after
            FROM jsonb_each(before) AS field (name, was) WHERE was::text <> (after -> name)::text;
    END CASE;
    change := jsonb_build_object('before', before, 'after', after);
EXCEPTION WHEN OTHERS THEN
    change := '{"before": null, "after": null}';
    problem := left(SQLERRM, 500);
END
$$;
SELECT holdfast.fix_encoding('holdfast.capture_slowly');

CREATE FUNCTION holdfast.row_event_type(of_type text, operation text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN of_type || CASE operation WHEN 'UPDATE' THEN '.updated' WHEN 'INSERT' THEN '.inserted' ELSE '.deleted' END;

-- A change whose key moved is an event under each of its ids. Otherwise the two are the same.
CREATE FUNCTION holdfast.capture_for_search(of_type text, old_id text, new_id text, row_tenant text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    row_id text;
BEGIN
    IF pg_sequence_last_value('holdfast.search_capture') = 0 THEN
        RETURN;
    ELSIF coalesce(old_id, new_id) IS NULL THEN
        PERFORM holdfast.capture_unknown(of_type);
        RETURN;
    END IF;
    FOREACH row_id IN ARRAY new_id || array_remove(ARRAY[old_id], new_id) LOOP
        INSERT INTO holdfast.search_outbox_live (event_type, entity_type, entity_id, tenant, correlation_id)
        VALUES ('entity', of_type, coalesce(row_id, ''), row_tenant, holdfast.setting('correlation_id'));
    END LOOP;
END
$$;

-- The same for the chronicle. What it cannot take becomes a dead letter.
CREATE FUNCTION holdfast.capture_for_chronicle(
    of_type text, operation text, old_id text, new_id text, row_tenant text, change jsonb, problem text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    row_id text;
    cause  text;
BEGIN
    FOREACH row_id IN ARRAY new_id || array_remove(ARRAY[old_id], new_id) LOOP
        cause := coalesce(problem, CASE
            WHEN row_id IS NULL THEN 'the key is null'
            WHEN pg_column_size(change) > 16777216 THEN 'the change is over the limit of 4 MiB'
        END);
        INSERT INTO holdfast.chronicle_outbox_events (
            status, processed_at, error_reason, error, event_type, entity_type, entity_id, payload, payload_bytes,
            tenant, actor, correlation_id, created_at)
        VALUES (
            CASE WHEN cause IS NULL THEN 'pending' ELSE 'failed' END, CASE WHEN cause IS NOT NULL THEN now() END,
            CASE WHEN cause IS NOT NULL THEN 'deterministic_exception' END, cause,
            holdfast.row_event_type(of_type, operation), of_type, coalesce(row_id, '*'), change, pg_column_size(change),
            row_tenant, holdfast.setting('actor'), holdfast.setting('correlation_id'), clock_timestamp());
    END LOOP;
END
$$;

-- The columns that a table's row trigger reads.
CREATE FUNCTION holdfast.captured(tracked holdfast.tracked_tables) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN CASE WHEN tracked.chronicle THEN tracked.columns ELSE array_remove(tracked.key_columns || tracked.tenant_column, NULL) END;

-- Whether a session's settings could change the text of one of these columns. Unlike pg_attribute, pg_typeof is current
-- in any snapshot. The search path makes the table's name qualified, or a table `line` would name Postgres's own type.
CREATE FUNCTION holdfast.needs_encoding(relation regclass, names text[]) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    types regtype[];
BEGIN
    EXECUTE format('SELECT ARRAY[%s]', (
        SELECT string_agg(format('pg_typeof((NULL::%s).%I)', relation, name), ', ') FROM unnest(names) AS name))
    INTO types;
    RETURN NOT types <@ '{bool, int2, int4, int8, numeric, text, varchar, bpchar, uuid, json, jsonb}';
END
$$;

-- The tracked table, or null if one of `names` no longer names its column, or has come to need holdfast.fix_encoding.
-- It is declared immutable so that a trigger pays for it once per plan and not per row: Postgres drops a plan that
-- holds a regclass when that table is altered.
CREATE FUNCTION holdfast.unaltered(of_type text, pinned oid, layout text[], names text[], secrets text[], encoded boolean)
RETURNS regclass LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- A snapshot from before the table was tracked has no row.
    source regclass := coalesce((SELECT relation FROM holdfast.tracked_tables WHERE entity_type = of_type), pinned::regclass);
BEGIN
    IF holdfast.unmoved(source, pinned, layout, names, secrets) @> names THEN
        RETURN CASE WHEN encoded OR NOT holdfast.needs_encoding(source, names) THEN source END;
    END IF;
    RETURN NULL;
END
$$;

-- The body of a table's row trigger. It names the columns, which is several times faster than looking them up. Its
-- exception block writes nothing, so it uses up no transaction ids.
--
-- Postgres sets up each expression anew in every transaction, so the usual change passes as few as can be: one test,
-- and then its inserts. Any other goes to the functions above.
CREATE FUNCTION holdfast.capture_body(tracked holdfast.tracked_tables, encoded boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    updated   text;
    inserted  text;
    deleted   text;
    reading   text := '';
    is_usual  text := 'old_id = new_id';
    usually   text := '';
    otherwise text := '';
BEGIN
    IF tracked.tenant_column IS NOT NULL THEN
        reading := format('row_tenant := coalesce(NEW.%1$I, OLD.%1$I)::text;', tracked.tenant_column);
    END IF;
    IF tracked.search THEN
        is_usual := is_usual || $code$ AND pg_sequence_last_value('holdfast.search_capture') IS DISTINCT FROM 0$code$;
        usually := format($code$
                INSERT INTO holdfast.search_outbox_live (event_type, entity_type, entity_id, tenant, correlation_id)
                VALUES ('entity', %L, new_id, row_tenant, holdfast.setting('correlation_id'));$code$, tracked.entity_type);
        otherwise := format('PERFORM holdfast.capture_for_search(%L, old_id, new_id, row_tenant);', tracked.entity_type);
    END IF;
    IF tracked.chronicle THEN
        SELECT string_agg(changes, ''), format('after := %s;', string_agg(new_fields, ' || ')),
            format('before := %s;', string_agg(old_fields, ' || '))
        INTO updated, inserted, deleted
        FROM (
            -- A function takes at most 100 arguments.
            SELECT 'jsonb_build_object(' || string_agg(format('%1$L, NEW.%1$I', name), ', ') || ')' AS new_fields,
                'jsonb_build_object(' || string_agg(format('%1$L, OLD.%1$I', name), ', ') || ')' AS old_fields,
                string_agg(format($code$
                        IF %2$s THEN
                            before := coalesce(before, '{}') || jsonb_build_object(%1$L, OLD.%1$I);
                            after := coalesce(after, '{}') || jsonb_build_object(%1$L, NEW.%1$I);
                        END IF;$code$, name, CASE
                    WHEN tracked.key_columns = ARRAY[name] THEN 'old_id IS DISTINCT FROM new_id'
                    ELSE format('OLD.%1$I::text COLLATE "C" IS DISTINCT FROM NEW.%1$I::text', name)
                END), '') AS changes
            FROM unnest(tracked.columns) WITH ORDINALITY AS listed (name, place) GROUP BY place / 50
        ) AS chunks;
        reading := reading || $code$ change := jsonb_build_object('before', before, 'after', after);$code$;
        is_usual := is_usual
            || ' AND coalesce(before, after) IS NOT NULL AND problem IS NULL AND pg_column_size(change) <= 16777216';
        usually := usually || format($code$
                INSERT INTO holdfast.chronicle_outbox_live (
                    event_type, entity_type, entity_id, payload, payload_bytes, tenant, actor, correlation_id, created_at)
                VALUES (holdfast.row_event_type(%1$L, TG_OP), %1$L, new_id, change, pg_column_size(change), row_tenant,
                    holdfast.setting('actor'), holdfast.setting('correlation_id'), clock_timestamp());$code$,
            tracked.entity_type);
        otherwise := otherwise || format($code$
                IF num_nonnulls(before, after, problem) > 0 THEN
                    PERFORM holdfast.capture_for_chronicle(%L, TG_OP, old_id, new_id, row_tenant, change, problem);
                END IF;$code$, tracked.entity_type);
    END IF;

    RETURN format($code$
        DECLARE
            old_id text; new_id text; row_tenant text; before jsonb; after jsonb; change jsonb; problem text;
        BEGIN
            BEGIN
                DECLARE
                    source regclass NOT NULL := holdfast.unaltered(%1$L, %2$L, %3$L, %4$L, %5$L, %6$L);
                BEGIN
                    IF TG_OP = 'UPDATE' THEN
                        old_id := %7$s; new_id := %8$s; %9$s
                    ELSIF TG_OP = 'INSERT' THEN
                        new_id := %8$s; old_id := new_id; %10$s
                    ELSE
                        old_id := %7$s; new_id := old_id; %11$s
                    END IF;
                    %12$s
                END;
            EXCEPTION WHEN OTHERS THEN
                SELECT * INTO old_id, new_id, row_tenant, before, after, change, problem
                FROM holdfast.capture_slowly(%1$L, TG_OP, OLD, NEW);
            END;
            row_tenant := coalesce(left(row_tenant, 512), holdfast.setting('tenant'));
            IF %13$s THEN %14$s
            ELSE
                %15$s
            END IF;
            RETURN NEW;
        END$code$,
        tracked.entity_type, tracked.pinned, tracked.layout, holdfast.captured(tracked), tracked.excluded, encoded,
        holdfast.id_sql('OLD', tracked.key_columns), holdfast.id_sql('NEW', tracked.key_columns),
        updated, inserted, deleted, reading, is_usual, usually, otherwise);
END
$$;

-- Arguments: the entity type. Search needs no such trigger: holdfast.notice_source_changes sees a truncation.
CREATE FUNCTION holdfast.capture_truncate() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO holdfast.chronicle_outbox_live (
        event_type, entity_type, entity_id, payload, tenant, actor, correlation_id, created_at)
    VALUES (TG_ARGV[0] || '.truncated', TG_ARGV[0], '*', jsonb_build_object('table', TG_RELID::regclass),
        holdfast.setting('tenant'), holdfast.setting('actor'), holdfast.setting('correlation_id'), clock_timestamp());
    RETURN NULL;
END
$$;

-- Arguments: the entity type, the relation's place, and its join column. It records the join values and no more:
-- looking the entities up here would miss those that a concurrent transaction is adding.
CREATE FUNCTION holdfast.capture_related() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys text[];
BEGIN
    IF pg_sequence_last_value('holdfast.search_capture') = 0 THEN
        RETURN NULL;
    END IF;
    BEGIN
        EXECUTE format('SELECT ARRAY[($1).%1$I::text, ($2).%1$I::text]', TG_ARGV[2]) INTO keys USING OLD, NEW;
    EXCEPTION WHEN OTHERS THEN
        PERFORM holdfast.capture_unknown(TG_ARGV[0]);
    END;
    INSERT INTO holdfast.search_outbox_live (event_type, entity_type, entity_id, payload, tenant, correlation_id)
    SELECT 'related', TG_ARGV[0], key, jsonb_build_object('relation', TG_ARGV[1]::integer),
        holdfast.setting('tenant'), holdfast.setting('correlation_id')
    FROM (SELECT DISTINCT unnest(keys) AS key) AS changed WHERE key IS NOT NULL;
    RETURN NULL;
END
$$;
SELECT holdfast.fix_encoding('holdfast.capture_related');

REVOKE ALL ON FUNCTION
    holdfast.capture_unknown, holdfast.capture_for_search, holdfast.capture_for_chronicle, holdfast.capture_truncate,
    holdfast.capture_related
FROM PUBLIC;
