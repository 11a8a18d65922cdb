-- Writes a chronicle event for a change that is out of the ordinary: under both ids if its key
-- moved, as a dead letter if the chronicle cannot take it, and ahead of the changes that it set
-- off. The versions name the row before and after.
CREATE OR REPLACE FUNCTION holdfast.record_change(
    of_type text, operation text, old_id text, new_id text,
    row_tenant text, change jsonb, problem text,
    old_version text, new_version text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_empty boolean := problem IS NULL AND change = '{"before": null, "after": null}';
    bytes    bigint := holdfast.json_bytes(change);
    row_id   text;
    cause    text;
    event    tid;
BEGIN
    IF bytes > 4194304 THEN
        problem := coalesce(problem, 'the change is over the limit of 4 MiB');
    END IF;
    IF holdfast.number_bytes(change) > 268435456 THEN
        change := holdfast.without_unprintable(change);
        bytes := holdfast.json_bytes(change);
    END IF;

    FOREACH row_id IN ARRAY new_id || array_remove(ARRAY[old_id], new_id) LOOP
        cause := coalesce(problem, CASE WHEN row_id IS NULL THEN 'the key is null' END);
        IF is_empty THEN
            event := NULL;
        ELSIF cause IS NULL THEN
            INSERT INTO holdfast.chronicle_outbox_live (
                event_type, entity_type, entity_id, payload, payload_bytes,
                tenant, actor, correlation_id, created_at
            ) VALUES (
                holdfast.row_event_type(of_type, operation), of_type, row_id, change, bytes,
                row_tenant,
                holdfast.setting('actor'),
                holdfast.setting('correlation_id'),
                clock_timestamp()
            ) RETURNING ctid INTO event;
        ELSE
            event := NULL;
            INSERT INTO holdfast.chronicle_outbox_events (
                status, processed_at, error_reason, error,
                event_type, entity_type, entity_id, payload, payload_bytes,
                tenant, actor, correlation_id, created_at
            ) VALUES (
                'failed', now(), 'deterministic_exception', cause,
                holdfast.row_event_type(of_type, operation),
                of_type,
                coalesce(row_id, '*'),
                change,
                least(bytes, 2147483647),
                row_tenant,
                holdfast.setting('actor'),
                holdfast.setting('correlation_id'),
                clock_timestamp()
            );
        END IF;
        IF row_id IS NOT NULL AND coalesce(old_version, new_version) IS NOT NULL THEN
            PERFORM holdfast.keep_order(of_type, row_id, old_version, new_version, event);
        END IF;
    END LOOP;
    PERFORM holdfast.wake('chronicle');
END
$$;

REVOKE ALL ON FUNCTION holdfast.record_change FROM PUBLIC;
