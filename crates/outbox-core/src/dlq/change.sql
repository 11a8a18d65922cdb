-- Takes up to $8 selected dead letters after id $6 that had failed by $7 out of the DLQ, and notes each in the history.
-- Unless the action $9 is a drop, they become pending: with payload $12 if given, and $13 seconds apart.
WITH gone AS (
    DELETE FROM holdfast.@_outbox_failed
    WHERE id = ANY (ARRAY(
        SELECT id FROM holdfast.@_outbox_failed WHERE {selected} AND id > $6 AND processed_at <= $7
        ORDER BY id LIMIT $8 FOR UPDATE SKIP LOCKED))
    RETURNING *
), noted AS (
    INSERT INTO holdfast.outbox_history (
        projection, action, acted_by, reason, event_id, event_type, entity_type, entity_id, tenant, actor,
        correlation_id, occurred_at, payload, attempts, error_reason, error)
    SELECT projection, $9, $10, $11, id, event_type, entity_type, entity_id, tenant, actor,
        correlation_id, coalesce(occurred_at, created_at), payload, attempts, error_reason, error
    FROM gone ORDER BY id
), requeued AS (
    INSERT INTO holdfast.@_outbox_live (
        next_retry_at, payload, payload_bytes, replay_count, last_replayed_at, last_replayed_by, last_replayed_reason,
        id, created_at, event_type, entity_type, entity_id, tenant, actor, correlation_id, occurred_at)
    SELECT $7 + make_interval(secs => $13 * ($14 + row_number() OVER (ORDER BY id) - 1)), coalesce($12::jsonb, payload),
        coalesce(holdfast.checked_size('payload', $12::jsonb), payload_bytes), replay_count + 1, now(), $10, $11,
        id, created_at, event_type, entity_type, entity_id, tenant, actor, correlation_id, occurred_at
    FROM gone WHERE $9 <> 'drop'
)
SELECT id FROM gone ORDER BY id
