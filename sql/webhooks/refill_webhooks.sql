-- Reads one stretch of the log for endpoints that are behind and are running out of deliveries.
-- One that reaches the router is no longer behind. Returns whether there was any such endpoint.
--
-- One that is down may only have been given bad entries. So after each failure that could be an
-- entry's fault, it gets a few more to try.
CREATE OR REPLACE FUNCTION holdfast.refill_webhooks() RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    hungry  text[];
    doubted text;
    most    integer := 5000;
    routed  bigint;
    after   bigint;
    filled  record;
BEGIN
    -- Counting a working endpoint's deliveries is dear, so each call tries a sample.
    hungry := ARRAY(
        SELECT name FROM (
            SELECT name, holdfast.webhook_is_resting(it) AS is_resting
            FROM holdfast.webhook_endpoints AS it
            WHERE is_behind AND paused_at IS NULL AND NOT (
                holdfast.webhook_is_resting(it) AND holdfast.webhook_backlog_reaches(name, 10)
            )
            ORDER BY random() LIMIT 50
        ) AS sample
        WHERE is_resting OR NOT holdfast.webhook_backlog_reaches(name, 8000)
    );
    IF hungry = '{}' OR random() < 0.5 THEN
        SELECT name INTO doubted
        FROM holdfast.webhook_endpoints JOIN holdfast.webhook_outages ON endpoint = name
        WHERE is_behind AND paused_at IS NULL AND wants_more
        ORDER BY random() LIMIT 1;
    END IF;
    IF doubted IS NOT NULL THEN
        hungry := ARRAY[doubted];
        most := 100;
    ELSIF hungry = '{}' THEN
        RETURN false;
    END IF;
    SELECT read_through INTO routed FROM holdfast.webhook_router
    WHERE is_only_row FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN true;
    END IF;
    SET LOCAL synchronous_commit = off;

    -- Starting with the last of them gathers them, so that they share the reading. Starting with
    -- any of them keeps the others from waiting for it.
    SELECT CASE
        WHEN random() < 0.5 THEN min(read_through)
        ELSE (array_agg(read_through ORDER BY random()))[1]
    END
    INTO after FROM holdfast.webhook_endpoints WHERE name = ANY (hungry) AND is_behind;
    hungry := ARRAY(
        SELECT name FROM holdfast.webhook_endpoints
        WHERE name = ANY (hungry) AND is_behind AND read_through >= after
    );
    filled := holdfast.fan_out_webhooks(after, least(routed, after + 5000), hungry, most);
    IF doubted = ANY (filled.fed) THEN
        UPDATE holdfast.webhook_outages SET wants_more = false WHERE endpoint = doubted;
    END IF;
    UPDATE holdfast.webhook_endpoints
    SET read_through = greatest(read_through, filled.reached), is_behind = filled.reached < routed
    WHERE name = ANY (hungry) AND (read_through <= filled.reached OR filled.reached = routed);
    RETURN true;
END
$$;

REVOKE ALL ON FUNCTION holdfast.refill_webhooks FROM PUBLIC;
