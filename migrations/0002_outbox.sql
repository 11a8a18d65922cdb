CREATE TABLE holdfast.projections (
    name          text PRIMARY KEY,
    paused        boolean NOT NULL DEFAULT false,
    -- From before capture is turned off until the resync that makes up for it has been enqueued.
    capture_off   boolean NOT NULL DEFAULT false,
    -- Events per second for all workers together, and when the events claimed so far will have used that up.
    throttle      double precision CHECK (throttle > 0),
    next_claim_at timestamptz NOT NULL DEFAULT '-infinity',
    created_at    timestamptz NOT NULL DEFAULT now()
);

-- One partition per projection, NAME_outbox_events, itself split by status into NAME_outbox_live, _done and _failed.
-- So what a claim reads and vacuum cleans is the backlog alone, however much history is kept.
CREATE TABLE holdfast.outbox_events (
    id                    bigint NOT NULL,
    created_at            timestamptz NOT NULL DEFAULT statement_timestamp(),
    attempts              integer NOT NULL DEFAULT 0,
    replay_count          integer NOT NULL DEFAULT 0,
    -- The JSON text that delivering this event brings into a worker's memory. A claim is bounded by the sum.
    payload_bytes         integer NOT NULL DEFAULT 0,
    -- Set while the event is suspected of being poison: the largest batch that it may join.
    batch_limit           integer,
    projection            text NOT NULL,
    status                text NOT NULL DEFAULT 'pending',
    event_type            text NOT NULL,
    entity_type           text NOT NULL,
    entity_id             text NOT NULL,
    tenant                text,
    actor                 text,
    correlation_id        text,
    -- Null means created_at.
    occurred_at           timestamptz,
    -- Not kept once the event is done.
    payload               jsonb,
    -- Null until the event has been put back.
    next_retry_at         timestamptz,
    -- A claim is the pair (owner, processing_started_at). Every write of a worker is conditional on it.
    owner                 text,
    processing_started_at timestamptz,
    lease_until           timestamptz,
    -- When it became done or failed.
    processed_at          timestamptz,
    error_reason          text,
    error                 text,
    last_replayed_at      timestamptz,
    last_replayed_by      text,
    last_replayed_reason  text
) PARTITION BY LIST (projection);

-- What operators did, with the event as it was before. Actions on a whole projection have no event.
CREATE TABLE holdfast.outbox_history (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    acted_at       timestamptz NOT NULL DEFAULT now(),
    projection     text NOT NULL,
    action         text NOT NULL,
    acted_by       text NOT NULL,
    reason         text NOT NULL,
    detail         text,
    event_id       bigint,
    event_type     text,
    entity_type    text,
    entity_id      text,
    tenant         text,
    actor          text,
    correlation_id text,
    occurred_at    timestamptz,
    payload        jsonb,
    attempts       integer,
    error_reason   text,
    error          text
);
CREATE INDEX ON holdfast.outbox_history (projection, event_id);
CREATE INDEX ON holdfast.outbox_history (correlation_id) WHERE correlation_id IS NOT NULL;

CREATE TABLE holdfast.idempotency_keys (
    projection text NOT NULL,
    -- Of the tenant and the key: any key fits the index, and none can be read back.
    digest     bytea NOT NULL,
    event_id   bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (projection, digest)
);
CREATE INDEX ON holdfast.idempotency_keys (projection, created_at);

CREATE FUNCTION holdfast.refuse(problem text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = 'holdfast: ' || problem;
END
$$;

CREATE FUNCTION holdfast.checked_text(what text, value text) RETURNS text LANGUAGE sql RETURN CASE
    WHEN value IS NULL OR value = '' THEN holdfast.refuse(what || ' must not be null or empty')
    WHEN octet_length(value) > 512
        THEN holdfast.refuse(format('%s is %s bytes; the limit is 512', what, octet_length(value)))
    ELSE value
END;

-- One rule for every projection, so that an entity has the same name everywhere.
CREATE FUNCTION holdfast.checked_entity_type(value text) RETURNS text LANGUAGE sql RETURN CASE
    WHEN value ~ '^[a-z0-9_][a-z0-9_.-]*$' AND octet_length(value) <= 100 THEN value
    ELSE holdfast.refuse(format(
        'entity_type %L cannot name an index: use 1 to 100 of a-z, 0-9, "_", "." and "-", not starting with "." or "-"',
        left(value, 120)))
END;

CREATE FUNCTION holdfast.checked_size(what text, value jsonb) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    bytes integer := octet_length(value::text);
BEGIN
    IF bytes > 4194304 THEN
        PERFORM holdfast.refuse(format('%s is %s bytes of JSON; the limit is 4194304 (4 MiB)', what, bytes));
    END IF;
    RETURN bytes;
END
$$;

-- The argument, or else the setting holdfast.WHAT. A setting reads as '' once its transaction is over.
CREATE FUNCTION holdfast.context(what text, given text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    value text := coalesce(given, current_setting('holdfast.' || what, true));
BEGIN
    RETURN CASE WHEN value <> '' THEN holdfast.checked_text(what, value) END;
END
$$;

-- The body of every projection's enqueue function. It runs with their owner's rights.
CREATE FUNCTION holdfast.enqueue(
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
        -- The empty update returns the first event's id, even one committed since this statement began.
        INSERT INTO holdfast.idempotency_keys AS known (projection, digest, event_id)
        VALUES (queue, sha256(convert_to(json_build_array(tenant, idempotency_key)::text, 'UTF8')), new_id)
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
        new_id, queue, holdfast.checked_text('event_type', event_type), holdfast.checked_entity_type(entity_type),
        holdfast.checked_text('entity_id', entity_id), payload, holdfast.checked_size('payload', payload),
        holdfast.context('correlation_id', correlation_id), tenant, holdfast.context('actor', actor), occurred_at);
    RETURN new_id;
END
$$;

CREATE FUNCTION holdfast.create_queue(queue text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Attaching a table, unlike creating it as a partition, does not wait for producers or block them.
    -- A live row is in exactly one of the three indexes, so a producer writes to one. None is a primary key, and
    -- without a replica identity a publication of all tables would make Postgres refuse updates and deletes.
    EXECUTE replace($ddl$
        CREATE TABLE holdfast.@_outbox_events (LIKE holdfast.outbox_events INCLUDING DEFAULTS) PARTITION BY LIST (status);
        CREATE SEQUENCE holdfast.@_outbox_ids OWNED BY holdfast.@_outbox_events.id;
        ALTER TABLE holdfast.@_outbox_events
            ALTER id SET DEFAULT nextval('holdfast.@_outbox_ids'), ALTER projection SET DEFAULT '@';

        CREATE TABLE holdfast.@_outbox_live PARTITION OF holdfast.@_outbox_events FOR VALUES IN ('pending', 'processing')
            WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 10000);
        CREATE INDEX @_outbox_fresh ON holdfast.@_outbox_live (id) WHERE status = 'pending' AND next_retry_at IS NULL;
        CREATE INDEX @_outbox_retries ON holdfast.@_outbox_live (entity_type, next_retry_at, id)
            WHERE status = 'pending' AND next_retry_at IS NOT NULL;
        CREATE INDEX @_outbox_claims ON holdfast.@_outbox_live (processing_started_at) WHERE status = 'processing';
        ALTER TABLE holdfast.@_outbox_live REPLICA IDENTITY FULL;

        CREATE TABLE holdfast.@_outbox_done PARTITION OF holdfast.@_outbox_events FOR VALUES IN ('done');
        CREATE INDEX ON holdfast.@_outbox_done (processed_at);
        CREATE INDEX ON holdfast.@_outbox_done (correlation_id) WHERE correlation_id IS NOT NULL;
        ALTER TABLE holdfast.@_outbox_done REPLICA IDENTITY FULL;

        CREATE TABLE holdfast.@_outbox_failed PARTITION OF holdfast.@_outbox_events (PRIMARY KEY (id))
            FOR VALUES IN ('failed');

        ALTER TABLE holdfast.outbox_events ATTACH PARTITION holdfast.@_outbox_events FOR VALUES IN ('@');
        INSERT INTO holdfast.projections (name) VALUES ('@');
    $ddl$, '@', queue);
END
$$;

-- Gives a projection its queue and holdfast.enqueue_NAME. Does nothing if it has them.
CREATE FUNCTION holdfast.register_projection(name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- The name goes into DDL as it is, so this check is what keeps it from being SQL.
    IF name IS NULL OR name !~ '^[a-z][a-z0-9_]{0,29}$' OR name = 'scheduler' THEN
        PERFORM holdfast.refuse(format(
            '%L cannot name a projection: use 1 to 30 of a-z, 0-9 and "_", starting with a letter, and not "scheduler"',
            left(name, 120)));
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended('holdfast.projections', 0));
    IF EXISTS (SELECT FROM holdfast.projections AS known WHERE known.name = register_projection.name) THEN
        RETURN;
    END IF;

    PERFORM holdfast.create_queue(name);
    EXECUTE replace($ddl$
        CREATE FUNCTION holdfast.enqueue_@(
            event_type text, entity_type text, entity_id text, payload jsonb DEFAULT '{}',
            correlation_id text DEFAULT NULL, tenant text DEFAULT NULL, actor text DEFAULT NULL,
            occurred_at timestamptz DEFAULT NULL, idempotency_key text DEFAULT NULL
        ) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
        BEGIN
            RETURN holdfast.enqueue('@', event_type, entity_type, entity_id, payload,
                correlation_id, tenant, actor, occurred_at, idempotency_key);
        END
        $body$;
        REVOKE ALL ON FUNCTION holdfast.enqueue_@ FROM PUBLIC;
    $ddl$, '@', name);
END
$$;

REVOKE ALL ON FUNCTION holdfast.enqueue, holdfast.create_queue, holdfast.register_projection FROM PUBLIC;
