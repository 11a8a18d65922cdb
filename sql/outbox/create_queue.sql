CREATE OR REPLACE FUNCTION holdfast.create_queue(queue text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Attaching a table, unlike creating it as a partition, does not wait for producers or block
    -- them. A live row is in exactly one of the three indexes, so a producer writes to one. None is
    -- a primary key, and without a replica identity a publication of all tables would make Postgres
    -- refuse updates and deletes.
    EXECUTE replace($ddl$
        CREATE TABLE holdfast.@_outbox_events (LIKE holdfast.outbox_events INCLUDING DEFAULTS)
            PARTITION BY LIST (status);
        CREATE SEQUENCE holdfast.@_outbox_ids OWNED BY holdfast.@_outbox_events.id;
        ALTER TABLE holdfast.@_outbox_events
            ALTER id SET DEFAULT nextval('holdfast.@_outbox_ids'), ALTER projection SET DEFAULT '@';

        CREATE TABLE holdfast.@_outbox_live PARTITION OF holdfast.@_outbox_events
            FOR VALUES IN ('pending', 'processing')
            WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 10000);
        CREATE INDEX @_outbox_fresh ON holdfast.@_outbox_live (id)
            WHERE status = 'pending' AND next_retry_at IS NULL;
        CREATE INDEX @_outbox_retries ON holdfast.@_outbox_live (entity_type, next_retry_at, id)
            WHERE status = 'pending' AND next_retry_at IS NOT NULL;
        CREATE INDEX @_outbox_claims ON holdfast.@_outbox_live (processing_started_at)
            WHERE status = 'processing';
        ALTER TABLE holdfast.@_outbox_live REPLICA IDENTITY FULL;

        CREATE TABLE holdfast.@_outbox_done PARTITION OF holdfast.@_outbox_events
            FOR VALUES IN ('done');
        CREATE INDEX ON holdfast.@_outbox_done (processed_at);
        CREATE INDEX ON holdfast.@_outbox_done (correlation_id) WHERE correlation_id IS NOT NULL;
        ALTER TABLE holdfast.@_outbox_done REPLICA IDENTITY FULL;

        CREATE TABLE holdfast.@_outbox_failed PARTITION OF holdfast.@_outbox_events
            (PRIMARY KEY (id)) FOR VALUES IN ('failed');

        -- See holdfast.wake. Whoever sets it wrongly only causes a poll, or a wait for one.
        CREATE SEQUENCE IF NOT EXISTS holdfast.@_outbox_asleep MINVALUE 0;
        GRANT SELECT, UPDATE ON holdfast.@_outbox_asleep TO PUBLIC;

        ALTER TABLE holdfast.outbox_events ATTACH PARTITION holdfast.@_outbox_events
            FOR VALUES IN ('@');
        INSERT INTO holdfast.projections (name) VALUES ('@');
    $ddl$, '@', queue);
END
$$;

REVOKE ALL ON FUNCTION holdfast.create_queue FROM PUBLIC;
