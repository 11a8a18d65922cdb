-- Puts a checked envelope or job in the queue, in the order of its target. The request's
-- correlation id goes with it, so that `holdfast trace` finds it in Redis too.
CREATE OR REPLACE FUNCTION holdfast.add_to_relay(
    kind text, target_type text, target_id text, item jsonb
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    correlation text :=
        holdfast.context('correlation_id', holdfast.checked_name(item, 'correlation_id'));
    most_bytes  bigint := (SELECT least(max_message_bytes, 4194304) FROM holdfast.relay_state);
    bytes       bigint;
BEGIN
    IF octet_length(correlation) <= 256 THEN
        item := item || jsonb_build_object('correlation_id', correlation);
    END IF;
    bytes := holdfast.json_bytes(item);
    IF bytes > most_bytes THEN
        PERFORM holdfast.refuse(format(
            'the %s has %s bytes with its ids, and the limit is %s',
            CASE kind WHEN 'job' THEN 'job' ELSE 'envelope' END, bytes, most_bytes));
    END IF;

    INSERT INTO holdfast.relay_outbox_live (
        event_type, entity_type, entity_id, payload, payload_bytes, correlation_id, tenant, actor)
    VALUES (
        kind, target_type, target_id, item, bytes, correlation,
        holdfast.context('tenant', NULL), holdfast.context('actor', NULL));
    PERFORM holdfast.wake('relay');
END
$$;

REVOKE ALL ON FUNCTION holdfast.add_to_relay FROM PUBLIC;
