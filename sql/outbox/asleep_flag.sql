-- The sequence that is 1 while a queue's workers wait to be woken. It is a sequence because setting
-- one waits for no other transaction.
CREATE OR REPLACE FUNCTION holdfast.asleep_flag(queue text) RETURNS regclass LANGUAGE sql STABLE
RETURN to_regclass('holdfast.' || quote_ident(queue || '_outbox_asleep'));
