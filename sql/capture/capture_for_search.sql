-- A change whose key moved is an event under each of its ids. Otherwise the two are the same.
CREATE OR REPLACE FUNCTION holdfast.capture_for_search(
    of_type text, old_id text, new_id text, row_tenant text
)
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
        INSERT INTO holdfast.search_outbox_live (
            event_type, entity_type, entity_id, tenant, correlation_id
        )
        VALUES (
            'entity', of_type, coalesce(row_id, ''), row_tenant, holdfast.setting('correlation_id')
        );
    END LOOP;
    PERFORM holdfast.wake('search');
END
$$;

REVOKE ALL ON FUNCTION holdfast.capture_for_search FROM PUBLIC;
