-- Has the next transaction that adds to a queue notify its workers. See holdfast.wake.
CREATE OR REPLACE FUNCTION holdfast.ask_to_be_woken(queue text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- Setting it writes WAL, which an idle worker must not do at every poll.
    IF pg_sequence_last_value(holdfast.asleep_flag(queue)) IS DISTINCT FROM 1 THEN
        PERFORM setval(holdfast.asleep_flag(queue), 1);
    END IF;
END
$$;
