SELECT holdfast.register_projection('chronicle');
ALTER FUNCTION holdfast.enqueue_chronicle RENAME TO record_event;

CREATE TABLE holdfast.chronicle_entries (
    event_id       bigint PRIMARY KEY,
    occurred_at    timestamptz NOT NULL,
    -- When the entry was written. Retention goes by this, so an event dated far back is kept as long as any other.
    recorded_at    timestamptz NOT NULL DEFAULT now(),
    event_type     text COLLATE "C" NOT NULL,
    entity_type    text COLLATE "C" NOT NULL,
    entity_id      text COLLATE "C" NOT NULL,
    tenant         text COLLATE "C",
    actor          text COLLATE "C",
    correlation_id text COLLATE "C",
    payload        jsonb NOT NULL,
    summary        text
);

-- A timeline is read in the order (occurred_at, event_id).
CREATE INDEX ON holdfast.chronicle_entries (occurred_at, event_id);
CREATE INDEX ON holdfast.chronicle_entries (entity_id, entity_type, occurred_at, event_id);
CREATE INDEX ON holdfast.chronicle_entries (event_type, occurred_at, event_id);
CREATE INDEX ON holdfast.chronicle_entries (tenant, occurred_at, event_id) WHERE tenant IS NOT NULL;
CREATE INDEX ON holdfast.chronicle_entries (actor, occurred_at, event_id) WHERE actor IS NOT NULL;
CREATE INDEX ON holdfast.chronicle_entries (correlation_id) WHERE correlation_id IS NOT NULL;
CREATE INDEX ON holdfast.chronicle_entries (recorded_at);

-- The files that hold entries which retention has deleted.
CREATE TABLE holdfast.chronicle_archives (
    host       text NOT NULL,
    path       text NOT NULL,
    entries    bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (host, path)
);

CREATE TABLE holdfast.erasures (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    erased_at      timestamptz NOT NULL DEFAULT now(),
    -- entity, actor or tenant. Its name may be the very thing to erase, so only a SHA-256 of it is kept.
    subject        text NOT NULL,
    subject_digest bytea NOT NULL,
    erased_by      text NOT NULL,
    reason         text NOT NULL,
    removed        jsonb NOT NULL
);
