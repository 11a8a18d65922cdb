-- The body of a table's row trigger. It names the columns, which is several times faster than
-- looking them up. It runs with its owner's rights, so the application needs no grant, and whatever
-- has happened to the table's columns it raises no error of its own. Its exception block writes
-- nothing, so it uses up no transaction ids.
--
-- Postgres sets up each expression anew in every transaction, so the usual change passes as few as
-- can be: one test, and then its inserts. Any other, and one that must wake a worker, goes to
-- holdfast.capture_for_search and holdfast.record_change.
CREATE OR REPLACE FUNCTION holdfast.capture_body(tracked holdfast.tracked_tables, encoded boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    of_type   text := tracked.entity_type;
    names     text[] := holdfast.captured(tracked);
    redacted  text[] := CASE
        WHEN tracked.chronicle THEN holdfast.present(tracked.relation, tracked.redacted)
    END;
    shape     text := holdfast.shape_of(
        tracked.relation, names || redacted, tracked.follow_columns
    );
    checks    text;
    on_insert text;
    on_update text;
    on_delete text;
    measuring text;
    is_usual  text := 'old_id = new_id';
    usually   text := '';
    otherwise text := '';
BEGIN
    checks := format(
        'source regclass NOT NULL := holdfast.unaltered(%L, %L, %L, %L, %L, %L);',
        of_type, tracked.pinned, tracked.layout, names || redacted, tracked.excluded, encoded
    );
    IF shape <> '' THEN
        checks := checks || format(
            ' shaped regclass NOT NULL := holdfast.unaltered_shape(%L, %L, %L, %L, %L);',
            of_type, tracked.pinned, names || redacted, tracked.follow_columns, shape
        );
    END IF;

    IF tracked.search THEN
        is_usual := is_usual || $code$
            AND pg_sequence_last_value('holdfast.search_capture') IS DISTINCT FROM 0
            AND pg_sequence_last_value('holdfast.search_outbox_asleep') IS DISTINCT FROM 1
        $code$;
        usually := format($code$
            INSERT INTO holdfast.search_outbox_live (
                event_type, entity_type, entity_id, tenant, correlation_id
            ) VALUES ('entity', %L, new_id, row_tenant, holdfast.setting('correlation_id'));
        $code$, of_type);
        otherwise := format(
            'PERFORM holdfast.capture_for_search(%L, old_id, new_id, row_tenant);', of_type
        );
    END IF;

    IF tracked.chronicle THEN
        SELECT * INTO on_insert, on_update, on_delete FROM holdfast.change_code(tracked);
        measuring := $code$
            change := jsonb_build_object('before', before, 'after', after);
            bytes := CASE
                WHEN pg_column_size(change) <= 2048 THEN octet_length(change::text)::bigint
                ELSE holdfast.json_bytes(change)
            END;
        $code$;
        is_usual := is_usual || format($code$
            AND coalesce(before, after) IS NOT NULL
            AND bytes <= 4194304
            AND pg_trigger_depth() = 1
            AND pg_sequence_last_value('holdfast.chronicle_outbox_asleep') IS DISTINCT FROM 1
            AND coalesce(current_setting(%L, true), '') = ''
        $code$, holdfast.nested_setting(of_type));
        -- A change is dated by the clock, while its row is locked. Its statement may have begun
        -- before an earlier one's.
        usually := usually || format($code$
            INSERT INTO holdfast.chronicle_outbox_live (
                event_type, entity_type, entity_id, payload, payload_bytes, tenant,
                actor, correlation_id, created_at
            ) VALUES (
                holdfast.row_event_type(%1$L, TG_OP), %1$L, new_id, change, bytes, row_tenant,
                holdfast.setting('actor'), holdfast.setting('correlation_id'), clock_timestamp()
            );
        $code$, of_type);
        otherwise := otherwise || format($code$
            PERFORM holdfast.record_change(
                %L, TG_OP, old_id, new_id, row_tenant, change, problem,
                CASE WHEN TG_OP <> 'INSERT' THEN TG_RELID::text || OLD.ctid END,
                CASE WHEN TG_OP <> 'DELETE' THEN TG_RELID::text || NEW.ctid END
            );
        $code$, of_type);
    END IF;

    IF tracked.tenant_column IS NOT NULL THEN
        DECLARE
            old_tenant text := holdfast.value_sql(tracked.relation, 'OLD', tracked.tenant_column);
            new_tenant text := holdfast.value_sql(tracked.relation, 'NEW', tracked.tenant_column);
        BEGIN
            on_insert := concat(on_insert, format(' row_tenant := %s::text;', new_tenant));
            on_update := concat(
                on_update, format(' row_tenant := coalesce(%s, %s)::text;', new_tenant, old_tenant)
            );
            on_delete := concat(on_delete, format(' row_tenant := %s::text;', old_tenant));
        END;
    END IF;

    RETURN format($code$
        #variable_conflict use_column
        DECLARE
            old_id text; new_id text; row_tenant text;
            before jsonb; after jsonb; change jsonb; bytes bigint; problem text;
        BEGIN
            BEGIN
                DECLARE
                    %2$s
                BEGIN
                    IF TG_OP = 'UPDATE' THEN
                        old_id := %3$s; new_id := %4$s; %5$s
                    ELSIF TG_OP = 'INSERT' THEN
                        new_id := %4$s; old_id := new_id; %6$s
                    ELSE
                        old_id := %3$s; new_id := old_id; %7$s
                    END IF;
                    %8$s
                END;
            EXCEPTION WHEN OTHERS THEN
                SELECT * INTO old_id, new_id, row_tenant, before, after, change, problem
                FROM holdfast.capture_slowly(%1$L, TG_OP, OLD, NEW);
            END;
            row_tenant := coalesce(left(row_tenant, 512), holdfast.setting('tenant'));
            IF %9$s THEN %10$s
            ELSE
                %11$s
            END IF;
            RETURN NEW;
        END$code$,
        of_type, checks,
        holdfast.id_sql('OLD', tracked.key_columns), holdfast.id_sql('NEW', tracked.key_columns),
        on_update, on_insert, on_delete, measuring,
        is_usual, usually, otherwise
    );
END
$$;
