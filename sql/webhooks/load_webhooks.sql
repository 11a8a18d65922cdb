-- The next deliveries of several endpoints, each entity's from its first, in no order. It changes
-- none of them.
--
-- `asks` has, for each endpoint, the `version` that the worker knows, the `most` deliveries to
-- give, and its `room` in bytes, which the last of them may go over. With a `trial`, 'oldest' or
-- 'newest', it gives the one that was tried longest ago, from that end.
-- The entities in `busy` are left out, as are those that wait for a retry or are held.
-- It stops once it has `budget` bytes, but still gives each endpoint one small delivery.
CREATE OR REPLACE FUNCTION holdfast.load_webhooks(asks jsonb, busy bigint[], budget bigint)
RETURNS TABLE (
    endpoint text, id bigint, order_key bigint, attempts integer, suspected_at timestamptz,
    error_reason text, commitment bytea, "position" bigint, event_id bigint, event_type text,
    entity_type text, entity_id text, tenant text, actor text, correlation_id text,
    occurred_at timestamptz, summary text, payload jsonb, payload_omitted boolean
) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET enable_nestloop = off SET enable_mergejoin = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    queue   holdfast.projections;
    allowed bigint;
    given   bigint;
BEGIN
    SELECT * INTO queue FROM holdfast.projections WHERE name = 'webhooks';
    IF queue.paused THEN
        RETURN;
    ELSIF queue.throttle IS NOT NULL THEN
        SELECT ceil(throttle / 10) INTO allowed FROM holdfast.projections
        WHERE name = 'webhooks' AND next_claim_at <= now() FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END IF;

    RETURN QUERY
    WITH ask AS MATERIALIZED (
        SELECT asked.name COLLATE "C" AS name, most, room, trial, hold_on_failure
        FROM jsonb_to_recordset(asks)
            AS asked (name text, version bigint, most integer, room bigint, trial text),
        LATERAL (
            SELECT hold_on_failure FROM holdfast.webhook_endpoints AS it
            WHERE it.name = asked.name AND it.version = asked.version AND paused_at IS NULL
            OFFSET 0
        ) AS current
    ), closed AS MATERIALIZED (
        SELECT unnest(busy) AS order_key
        UNION ALL
        SELECT unnest(ARRAY(
            SELECT order_key FROM holdfast.webhook_deliveries
            WHERE endpoint = name AND next_retry_at > now()
            UNION ALL
            SELECT order_key FROM holdfast.webhook_letters WHERE hold_on_failure AND endpoint = name
        ))
        FROM ask
    ), candidate AS (
        SELECT next.*, room, row_number() OVER run AS place,
            sum(payload_bytes) OVER run - payload_bytes AS bytes_before
        FROM ask, LATERAL (
            (
                SELECT * FROM holdfast.webhook_deliveries
                WHERE trial IS NULL AND endpoint = name
                    AND order_key NOT IN (SELECT order_key FROM closed)
                ORDER BY position LIMIT most
            )
            UNION ALL
            (
                SELECT * FROM (
                    SELECT DISTINCT ON (order_key) * FROM holdfast.webhook_deliveries
                    WHERE trial IS NOT NULL AND endpoint = name
                    ORDER BY order_key, position
                ) AS head
                WHERE order_key NOT IN (SELECT order_key FROM closed)
                ORDER BY next_retry_at NULLS FIRST,
                    CASE trial WHEN 'newest' THEN -position ELSE position END
                LIMIT 1
            )
        ) AS next
        WINDOW run AS (PARTITION BY name ORDER BY position ROWS UNBOUNDED PRECEDING)
    ), chosen AS MATERIALIZED (
        SELECT * FROM (
            -- Endpoints take turns, so each limit leaves every one of them the start of its list.
            SELECT endpoint, id, order_key, attempts, suspected_at, error_reason, position,
                event_type, entity_type, entity_id, tenant, actor, correlation_id, occurred_at,
                payload, payload_bytes, place,
                sum(payload_bytes) OVER turns - payload_bytes AS all_bytes_before
            FROM candidate WHERE bytes_before < room
            WINDOW turns AS (ORDER BY place, id ROWS UNBOUNDED PRECEDING)
            ORDER BY place, id LIMIT allowed
        ) AS allowed_ones
        WHERE all_bytes_before < budget OR (place = 1 AND payload_bytes <= 16384)
    ), log AS MATERIALIZED (
        SELECT position, event_id, commitment FROM holdfast.chronicle_log
        WHERE position = ANY (ARRAY(SELECT position FROM chosen))
    )
    SELECT chosen.endpoint::text COLLATE "default", id, order_key, attempts, suspected_at,
        error_reason, commitment, chosen.position, log.event_id, event_type,
        entity_type, entity_id, tenant, actor, correlation_id, occurred_at,
        coalesce(entry.summary, chosen.payload ->> 'summary'),
        -- Null if the entry is no longer there.
        CASE
            WHEN payload_bytes > 16777216 THEN 'null'
            ELSE coalesce(entry.payload, chosen.payload -> 'payload')
        END,
        payload_bytes > 16777216
    FROM chosen JOIN log USING (position)
    LEFT JOIN (
        SELECT event_id, summary, payload FROM holdfast.chronicle_entries
        WHERE event_id = ANY (ARRAY(SELECT event_id FROM log))
    ) AS entry USING (event_id);

    GET DIAGNOSTICS given = ROW_COUNT;
    IF allowed IS NOT NULL AND given > 0 THEN
        UPDATE holdfast.projections
        SET next_claim_at = greatest(next_claim_at, now() - interval '50ms')
            + make_interval(secs => given / throttle)
        WHERE name = 'webhooks';
    END IF;
END
$$;

REVOKE ALL ON FUNCTION holdfast.load_webhooks FROM PUBLIC;
