-- Puts an endpoint's publications in the queue `relay`. Each has the `position` of its entry, a
-- `channel` and a `message`. One whose delivery has been erased or removed meanwhile is left out.
CREATE OR REPLACE FUNCTION holdfast.relay_webhooks(endpoint_name text, publications jsonb)
RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    most_bytes bigint := (SELECT least(max_message_bytes, 4194304) FROM holdfast.relay_state);
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended('holdfast.webhooks', 0));
    -- A crash that takes this back also takes back the settling, which comes later.
    SET LOCAL synchronous_commit = off;

    WITH publication AS MATERIALIZED (
        SELECT given.position, channel, tenant, actor, correlation_id,
            holdfast.fit_publication(most_bytes, jsonb_build_object(
                'type', 'send_to_channel',
                'channel', channel,
                -- A delivery that is tried again has the same. That of a resend has another.
                'id', (message ->> 'id') || '-' || delivery.id,
                'message', message)) AS envelope
        FROM jsonb_to_recordset(publications) AS given (position bigint, channel text, message jsonb),
        LATERAL (
            SELECT id, tenant, actor, correlation_id FROM holdfast.webhook_deliveries AS it
            WHERE it.endpoint = endpoint_name AND it.position = given.position LIMIT 1
        ) AS delivery
    )
    INSERT INTO holdfast.relay_outbox_live (
        event_type, entity_type, entity_id, payload, payload_bytes, tenant, actor, correlation_id)
    SELECT 'webhook', 'channel', left(channel, 256), envelope, octet_length(envelope::text),
        tenant, actor, correlation_id
    FROM publication ORDER BY position;
    PERFORM holdfast.wake('relay', by_worker => true);
END
$$;

REVOKE ALL ON FUNCTION holdfast.relay_webhooks FROM PUBLIC;
