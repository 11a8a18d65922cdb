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

-- Records a change that the chronicle cannot take as a dead letter.
CREATE FUNCTION holdfast.capture_dead_letter(
    event_type text, entity_type text, entity_id text, tenant text, payload jsonb, problem text
) RETURNS void LANGUAGE sql AS $$
    INSERT INTO holdfast.chronicle_outbox_failed (
        status, processed_at, error_reason, error, event_type, entity_type, entity_id, payload, payload_bytes,
        tenant, actor, correlation_id, created_at)
    VALUES (
        'failed', now(), 'deterministic_exception', problem, event_type, entity_type, coalesce(entity_id, '*'), payload,
        pg_column_size(payload), tenant, holdfast.setting('actor'), holdfast.setting('correlation_id'), clock_timestamp())
$$;

-- The tracked table, or null if one of `names` no longer names its column. It is declared immutable so that a trigger
-- pays for it once per plan and not per row: Postgres drops a plan that holds a regclass when that table is altered.
CREATE FUNCTION holdfast.unaltered(of_type text, pinned oid, layout text[], names text[], secrets text[])
RETURNS regclass LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- A snapshot from before the table was tracked has no row.
    source regclass := coalesce((SELECT relation FROM holdfast.tracked_tables WHERE entity_type = of_type), pinned::regclass);
BEGIN
    RETURN CASE WHEN holdfast.unmoved(source, pinned, layout, names, secrets) @> names THEN source END;
END
$$;

-- The body of a table's row trigger. It names the columns, which is several times faster than looking them up. Its
-- exception block writes nothing, so it uses up no transaction ids.
CREATE FUNCTION holdfast.capture_body(tracked holdfast.tracked_tables) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    reading text := '';
    writing text := '';
BEGIN
    IF tracked.tenant_column IS NOT NULL THEN
        reading := format('row_tenant := coalesce(NEW.%1$I, OLD.%1$I)::text;', tracked.tenant_column);
    END IF;
    IF tracked.search THEN
        writing := format($code$
            IF pg_sequence_last_value('holdfast.search_capture') = 0 THEN
                NULL;
            ELSIF coalesce(old_id, new_id) IS NULL THEN
                PERFORM holdfast.capture_unknown(%1$L);
            ELSE
                row_id := CASE TG_OP WHEN 'DELETE' THEN old_id ELSE new_id END;
                LOOP
                    INSERT INTO holdfast.search_outbox_live (event_type, entity_type, entity_id, tenant, correlation_id)
                    VALUES ('entity', %1$L, coalesce(row_id, ''), row_tenant, holdfast.setting('correlation_id'));
                    EXIT WHEN TG_OP <> 'UPDATE' OR row_id IS NOT DISTINCT FROM old_id;
                    row_id := old_id;
                END LOOP;
            END IF;$code$, tracked.entity_type);
    END IF;
    IF tracked.chronicle THEN
        SELECT reading || format($code$
            IF TG_OP = 'UPDATE' THEN %s
            ELSIF TG_OP = 'INSERT' THEN after := %s;
            ELSE before := %s;
            END IF;
            change := jsonb_build_object('before', before, 'after', after);$code$,
            string_agg(changes, ''), string_agg(new_fields, ' || '), string_agg(old_fields, ' || '))
        INTO reading
        FROM (
            -- A function takes at most 100 arguments.
            SELECT 'jsonb_build_object(' || string_agg(format('%1$L, NEW.%1$I', name), ', ') || ')' AS new_fields,
                'jsonb_build_object(' || string_agg(format('%1$L, OLD.%1$I', name), ', ') || ')' AS old_fields,
                string_agg(format($code$
                IF OLD.%1$I::text COLLATE "C" IS DISTINCT FROM NEW.%1$I::text THEN
                    before := coalesce(before, '{}') || jsonb_build_object(%1$L, OLD.%1$I);
                    after := coalesce(after, '{}') || jsonb_build_object(%1$L, NEW.%1$I);
                END IF;$code$, name), '') AS changes
            FROM unnest(tracked.columns) WITH ORDINALITY AS listed (name, place) GROUP BY place / 50
        ) AS chunks;
        writing := writing || format($code$
            IF before IS NULL AND after IS NULL AND problem IS NULL THEN
                RETURN NULL;
            END IF;
            row_id := CASE TG_OP WHEN 'DELETE' THEN old_id ELSE new_id END;
            LOOP
                IF problem IS NULL AND row_id IS NOT NULL AND pg_column_size(change) <= 16777216 THEN
                    INSERT INTO holdfast.chronicle_outbox_live (
                        event_type, entity_type, entity_id, payload, payload_bytes, tenant, actor, correlation_id, created_at)
                    VALUES (%2$s, %1$L, row_id, change, pg_column_size(change), row_tenant,
                        holdfast.setting('actor'), holdfast.setting('correlation_id'), clock_timestamp());
                ELSE
                    PERFORM holdfast.capture_dead_letter(%2$s, %1$L, row_id, row_tenant, change, coalesce(
                        problem, CASE WHEN row_id IS NULL THEN 'the key is null' END, 'the change is over the limit of 4 MiB'));
                END IF;
                EXIT WHEN TG_OP <> 'UPDATE' OR row_id IS NOT DISTINCT FROM old_id;
                row_id := old_id;
            END LOOP;$code$,
            tracked.entity_type,
            format($code$CASE TG_OP WHEN 'UPDATE' THEN %L WHEN 'INSERT' THEN %L ELSE %L END$code$,
                tracked.entity_type || '.updated', tracked.entity_type || '.inserted', tracked.entity_type || '.deleted'));
    END IF;

    RETURN format($code$
        DECLARE
            old_id text; new_id text; row_id text; row_tenant text; before jsonb; after jsonb; change jsonb; problem text;
            source regclass;
        BEGIN
            BEGIN
                source := holdfast.unaltered(%L, %L, %L, %L, %L);
                IF source IS NULL THEN
                    RAISE undefined_column;
                END IF;
                old_id := %s;
                new_id := %s;
                %s
            EXCEPTION WHEN OTHERS THEN
                SELECT * INTO old_id, new_id, row_tenant, before, after, change, problem
                FROM holdfast.capture_slowly(%L, TG_OP, OLD, NEW);
            END;
            row_tenant := coalesce(left(row_tenant, 512), holdfast.setting('tenant'));
            %s
            RETURN NULL;
        END$code$,
        tracked.entity_type, tracked.pinned, tracked.layout,
        CASE WHEN tracked.chronicle THEN tracked.columns ELSE array_remove(tracked.key_columns || tracked.tenant_column, NULL) END,
        tracked.excluded, holdfast.id_sql('OLD', tracked.key_columns), holdfast.id_sql('NEW', tracked.key_columns), reading,
        tracked.entity_type, writing);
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
    holdfast.capture_unknown, holdfast.capture_dead_letter, holdfast.capture_truncate, holdfast.capture_related
FROM PUBLIC;
