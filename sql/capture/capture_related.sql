-- Arguments: the entity type, the relation's place, and its join column. It records the join values
-- and no more: looking the entities up here would miss those that a concurrent transaction is
-- adding.
CREATE OR REPLACE FUNCTION holdfast.capture_related() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys text[];
BEGIN
    IF pg_sequence_last_value('holdfast.search_capture') = 0 THEN
        RETURN NULL;
    END IF;
    BEGIN
        EXECUTE format('SELECT ARRAY[($1).%1$I::text, ($2).%1$I::text]', TG_ARGV[2])
        INTO keys USING OLD, NEW;
        -- That is how a virtual generated column reads.
        IF keys = '{NULL, NULL}' THEN
            EXECUTE format(
                'SELECT ARRAY[%s::text, %s::text]',
                holdfast.value_sql(TG_RELID, '($1)', TG_ARGV[2]),
                holdfast.value_sql(TG_RELID, '($2)', TG_ARGV[2])
            ) INTO keys USING OLD, NEW;
        END IF;
    EXCEPTION WHEN OTHERS THEN
        PERFORM holdfast.capture_unknown(TG_ARGV[0]);
    END;
    INSERT INTO holdfast.search_outbox_live (
        event_type, entity_type, entity_id, payload, tenant, correlation_id
    )
    SELECT 'related', TG_ARGV[0], key, jsonb_build_object('relation', TG_ARGV[1]::integer),
        holdfast.setting('tenant'), holdfast.setting('correlation_id')
    FROM (SELECT DISTINCT unnest(keys) AS key) AS changed
    WHERE key IS NOT NULL;
    PERFORM holdfast.wake('search');
    RETURN NULL;
END
$$;

SELECT holdfast.fix_encoding('holdfast.capture_related');

REVOKE ALL ON FUNCTION holdfast.capture_related FROM PUBLIC;
