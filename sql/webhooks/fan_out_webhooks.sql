-- Adds a delivery for each entry after position `after` and each endpoint that wants it: those in
-- `names`, or with null those that are not behind. It stops at `bound`, or once it has added about
-- `most`. Returns where it stopped, and the endpoints that got any.
--
-- The planner cannot know how large these lists are. With nested loops off, it joins none of them
-- in the square of its size.
CREATE OR REPLACE FUNCTION holdfast.fan_out_webhooks(
    after bigint, bound bigint, names text[], most integer, OUT reached bigint, OUT fed text[]
) LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off AS $$
BEGIN
    WITH entry AS MATERIALIZED (
        SELECT position, found.*
        FROM holdfast.chronicle_log AS log, LATERAL (
            SELECT event_id, event_type, entity_type, entity_id, tenant, actor, correlation_id,
                occurred_at, recorded_at,
                -- A large payload is measured later, if an endpoint wants it.
                CASE WHEN pg_column_size(payload) <= 2048 AND pg_column_compression(payload) IS NULL
                    THEN octet_length(payload::text)
                END AS bytes
            FROM holdfast.chronicle_entries WHERE event_id = log.event_id OFFSET 0
        ) AS found
        WHERE position > after AND position <= bound
    ), by_type AS MATERIALIZED (
        -- Patterns are tried once for each kind of entry, however many entries there are.
        SELECT event_type, ARRAY(
            SELECT name FROM holdfast.webhook_endpoints
            WHERE tenant IS NULL AND coalesce(name = ANY (names), NOT is_behind)
                AND event_type LIKE ANY (patterns)
        ) AS takers
        FROM entry GROUP BY event_type
    ), matched AS MATERIALIZED (
        SELECT entry.*, CASE WHEN entry.tenant IS NULL THEN takers ELSE takers || ARRAY(
            SELECT name FROM holdfast.webhook_endpoints AS it
            WHERE it.tenant = entry.tenant AND coalesce(name = ANY (names), NOT is_behind)
                AND entry.event_type LIKE ANY (patterns)
        ) END AS takers
        FROM entry JOIN by_type USING (event_type)
    ), stop AS MATERIALIZED (
        SELECT coalesce(min(position) - 1, bound) AS position
        FROM (
            SELECT position, cardinality(takers) AS own, sum(cardinality(takers)) OVER so_far AS total
            FROM matched WHERE cardinality(takers) > 0
            WINDOW so_far AS (ORDER BY position ROWS UNBOUNDED PRECEDING)
        ) AS counted
        WHERE total - own >= most
    ), fitting AS NOT MATERIALIZED (
        SELECT * FROM matched WHERE position <= (TABLE stop) AND cardinality(takers) > 0
    ), taker AS MATERIALIZED (
        SELECT name, read_through, asked_at
        FROM (
            SELECT name, max(last) AS last
            FROM (SELECT takers, max(position) AS last FROM fitting GROUP BY 1) AS alike,
                unnest(takers) AS name
            GROUP BY name
        ) AS named, LATERAL (
            SELECT read_through, asked_at FROM holdfast.webhook_endpoints AS it
            WHERE it.name = named.name OFFSET 0
        ) AS it
        WHERE last > read_through
    ), added AS (
        INSERT INTO holdfast.webhooks_outbox_live (
            payload, payload_bytes, created_at,
            event_type, entity_type, entity_id, tenant, actor, correlation_id, occurred_at)
        SELECT jsonb_build_object('endpoint', name, 'position', position), measured,
            greatest(recorded_at, asked_at),
            event_type, entity_type, entity_id, tenant, actor, correlation_id, occurred_at
        FROM (
            SELECT *, unnest(takers) AS name, coalesce(bytes, (
                SELECT least(holdfast.json_bytes(payload), 2147483647)
                FROM holdfast.chronicle_entries WHERE event_id = fitting.event_id
            )) AS measured
            FROM fitting
        ) AS pair
        JOIN taker USING (name)
        WHERE position > read_through
    )
    SELECT (TABLE stop), ARRAY(SELECT name FROM taker) INTO reached, fed;
END
$$;

REVOKE ALL ON FUNCTION holdfast.fan_out_webhooks FROM PUBLIC;
