-- Each queue's flag, as holdfast.create_queue makes it for a new one.
DO $$
DECLARE
    queue text;
BEGIN
    FOR queue IN SELECT name FROM holdfast.projections LOOP
        EXECUTE format($ddl$
            CREATE SEQUENCE IF NOT EXISTS holdfast.%1$I MINVALUE 0;
            GRANT SELECT, UPDATE ON holdfast.%1$I TO PUBLIC;
        $ddl$, queue || '_outbox_asleep');
    END LOOP;
END
$$;
