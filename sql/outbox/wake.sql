-- Has this transaction's commit wake a queue's workers, if they have asked for that.
--
-- Commits that notify take turns. So only the first transaction after each request does, and a busy
-- queue sends none. Workers still poll, for when that one rolls back or may not notify.
CREATE OR REPLACE FUNCTION holdfast.wake(queue text, by_worker boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_sequence_last_value(holdfast.asleep_flag(queue)) = 1 THEN
        PERFORM setval(holdfast.asleep_flag(queue), 0);
        IF holdfast.notify_is_harmless(by_worker) THEN
            PERFORM pg_notify('holdfast_' || queue, '');
        END IF;
    END IF;
END
$$;
