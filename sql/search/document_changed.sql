-- Checks a stored entity's name, and enqueues its event unless capture is off.
CREATE OR REPLACE FUNCTION holdfast.document_changed(
    entity_type text, entity_id text, correlation_id text, tenant text, bytes integer
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    new_id bigint;
BEGIN
    entity_type := holdfast.checked_entity_type(entity_type);
    entity_id := holdfast.checked_text('entity_id', entity_id);
    correlation_id := holdfast.context('correlation_id', correlation_id);
    IF EXISTS (
        SELECT FROM holdfast.tracked_tables AS tracked
        WHERE tracked.entity_type = document_changed.entity_type AND tracked.search
    ) THEN
        PERFORM holdfast.refuse(format(
            'entity_type %L comes from a tracked table; write to that table', entity_type));
    END IF;
    -- Whoever turns capture on again waits for the transactions that have an id by then.
    PERFORM pg_current_xact_id();
    IF pg_sequence_last_value('holdfast.search_capture') IS DISTINCT FROM 0 THEN
        INSERT INTO holdfast.search_outbox_live
            (event_type, entity_type, entity_id, correlation_id, tenant, payload_bytes)
        VALUES ('entity', entity_type, entity_id, correlation_id, tenant, bytes)
        RETURNING id INTO new_id;
        PERFORM holdfast.wake('search');
    END IF;
    RETURN new_id;
END
$$;

REVOKE ALL ON FUNCTION holdfast.document_changed FROM PUBLIC;
