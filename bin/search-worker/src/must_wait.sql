-- Whether a resync must wait before its next step.
SELECT now(), EXISTS (
    -- A transaction of this database that wrote while capture was off is still open.
    SELECT FROM pg_snapshot_xip(pg_current_snapshot()) AS open
    WHERE open::text::bigint < $1 AND NOT EXISTS (
        SELECT FROM pg_stat_activity WHERE backend_xid = open::xid AND datname <> current_database())
) OR ($2 AND EXISTS (
    -- A write that read its row before the resync began could land after the search for extra documents.
    SELECT FROM holdfast.search_outbox_live
    WHERE status = 'processing' AND processing_started_at < $3 AND entity_type = $4
))
