-- Whether a NOTIFY can neither fail the application's commit nor hold it up for long.
CREATE OR REPLACE FUNCTION holdfast.notify_is_harmless() RETURNS boolean LANGUAGE sql STABLE
-- A transaction that has notified cannot be prepared.
RETURN current_setting('max_prepared_transactions') = '0'
    -- Commits that notify take turns under one lock.
    AND current_setting('lock_timeout') = '0'
    -- Its holder may be waiting for a standby, which this session has chosen not to do.
    AND (
        current_setting('synchronous_standby_names') = ''
        OR current_setting('synchronous_commit') NOT IN ('off', 'local')
    );
