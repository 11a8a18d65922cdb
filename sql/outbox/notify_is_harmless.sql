-- Whether a NOTIFY can neither fail this commit nor hold up another for long. Commits that notify
-- take turns under one lock.
CREATE OR REPLACE FUNCTION holdfast.notify_is_harmless(by_worker boolean) RETURNS boolean
LANGUAGE sql
-- The lock would be held while a commit waits for the standby.
RETURN current_setting('synchronous_standby_names') = ''
    -- A full queue of notifications fails the commit.
    AND pg_notification_queue_usage() < 0.5
    AND (
        by_worker
        -- An application's commit may neither time out on the lock, nor be one to prepare.
        OR current_setting('lock_timeout') = '0' AND current_setting('max_prepared_transactions') = '0'
    );
