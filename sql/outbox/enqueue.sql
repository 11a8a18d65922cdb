-- The body of every projection's enqueue function. It runs with their owner's rights.
CREATE OR REPLACE FUNCTION holdfast.enqueue(
    queue text, event_type text, entity_type text, entity_id text, payload jsonb,
    correlation_id text, tenant text, actor text, occurred_at timestamptz, idempotency_key text
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    new_id   bigint := nextval(format('holdfast.%I', queue || '_outbox_ids'));
    first_id bigint;
BEGIN
    tenant := holdfast.context('tenant', tenant);
    payload := coalesce(payload, '{}');
    IF NOT occurred_at BETWEEN '0001-01-01Z' AND '9999-12-31Z' THEN
        PERFORM holdfast.refuse('occurred_at must be in the years 1 to 9999');
    END IF;

    IF idempotency_key <> '' THEN
        -- The empty update returns the first event's id, even one committed since this statement
        -- began.
        INSERT INTO holdfast.idempotency_keys AS known (projection, digest, event_id)
        VALUES (
            queue,
            sha256(convert_to(json_build_array(tenant, idempotency_key)::text, 'UTF8')),
            new_id)
        ON CONFLICT (projection, digest) DO UPDATE SET event_id = known.event_id
        RETURNING known.event_id INTO first_id;
        IF first_id <> new_id THEN
            RETURN first_id;
        END IF;
    END IF;

    INSERT INTO holdfast.outbox_events (
        id, projection, event_type, entity_type, entity_id, payload, payload_bytes,
        correlation_id, tenant, actor, occurred_at)
    VALUES (
        new_id,
        queue,
        holdfast.checked_text('event_type', event_type),
        holdfast.checked_entity_type(entity_type),
        holdfast.checked_text('entity_id', entity_id),
        payload,
        holdfast.checked_size('payload', payload),
        holdfast.context('correlation_id', correlation_id),
        tenant,
        holdfast.context('actor', actor),
        occurred_at);
    PERFORM holdfast.wake(queue);
    RETURN new_id;
END
$$;

REVOKE ALL ON FUNCTION holdfast.enqueue FROM PUBLIC;
