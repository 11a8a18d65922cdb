-- Moves accepted deliveries to the done table, and returns how many it found. It finds only those
-- that were never put back, at half the cost of holdfast.settle_webhooks, which takes the rest.
CREATE OR REPLACE FUNCTION holdfast.finish_webhooks(
    ids bigint[], endpoints text[], positions bigint[]
) RETURNS bigint LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    moved bigint;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended('holdfast.webhooks', 0));
    -- What a crash takes back is sent again.
    SET LOCAL synchronous_commit = off;
    WITH gone AS (
        DELETE FROM holdfast.webhooks_outbox_live
        WHERE status = 'pending' AND next_retry_at IS NULL AND id = ANY (ids) AND replay_count = 0
            -- After a crash, an id can have been given again. IS TRUE keeps this a hashed test.
            AND (id, payload ->> 'endpoint', (payload -> 'position')::bigint) IN (
                SELECT unnest(ids), unnest(endpoints), unnest(positions)
            ) IS TRUE
        RETURNING id, created_at, event_type, entity_type, entity_id, tenant, actor,
            correlation_id, occurred_at, payload
    )
    INSERT INTO holdfast.webhooks_outbox_done (
        status, processed_at,
        id, created_at, event_type, entity_type, entity_id, tenant, actor,
        correlation_id, occurred_at, payload)
    SELECT 'done', now(), * FROM gone;
    GET DIAGNOSTICS moved = ROW_COUNT;
    RETURN moved;
END
$$;

REVOKE ALL ON FUNCTION holdfast.finish_webhooks FROM PUBLIC;
