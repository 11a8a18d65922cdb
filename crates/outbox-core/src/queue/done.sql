WITH gone AS (
    DELETE FROM holdfast.@_outbox_live
    WHERE status = 'processing' AND owner = $1 AND processing_started_at = $2 AND id = ANY ($3)
    RETURNING *
)
INSERT INTO holdfast.@_outbox_done (
    status, processed_at, id, created_at, attempts, replay_count, event_type, entity_type, entity_id, tenant, actor,
    correlation_id, occurred_at, owner, processing_started_at, last_replayed_at, last_replayed_by, last_replayed_reason)
SELECT 'done', now(), id, created_at, attempts, replay_count, event_type, entity_type,
    -- A recheck may be removing what was erased, and must leave no trace of it.
    CASE event_type WHEN 'holdfast.recheck' THEN '' ELSE entity_id END, tenant, actor,
    correlation_id, occurred_at, owner, processing_started_at, last_replayed_at, last_replayed_by, last_replayed_reason
FROM gone
