-- The indices that workers write to. By role:
--   live      the alias points at it
--   building  a rebuild is filling it
--   retired   kept current for a rollback, until expires_at
--   released  its table is no longer tracked, and it is left as it is
CREATE TABLE holdfast.search_indices (
    name        text PRIMARY KEY,
    entity_type text NOT NULL,
    role        text NOT NULL CHECK (role IN ('live', 'building', 'retired', 'released')),
    -- The server's, which tells this index from a later one that a stray write created under its name.
    uuid        text NOT NULL,
    -- The definition given to its rebuild, and the one that its type had when it was created.
    definition  jsonb,
    inherited   jsonb,
    created_at  timestamptz NOT NULL DEFAULT now(),
    expires_at  timestamptz,
    -- The rebuild that fills it, the last id that it has written, and how many.
    builder     text,
    filled_to   text,
    filled      bigint NOT NULL DEFAULT 0,
    -- Whether it refused a document while it was not live, and so lacks one.
    refused     boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX ON holdfast.search_indices (entity_type, role) WHERE role IN ('live', 'building');

-- The body that creates an entity type's index, where an operator has given one.
CREATE TABLE holdfast.search_definitions (
    entity_type text PRIMARY KEY,
    definition  jsonb NOT NULL
);

-- Entities for which a write that was given up on may still land. Each becomes an event when it is due.
CREATE TABLE holdfast.search_rechecks (
    entity_type text NOT NULL,
    entity_id   text NOT NULL,
    due_at      timestamptz NOT NULL,
    PRIMARY KEY (entity_type, entity_id)
);
CREATE INDEX ON holdfast.search_rechecks (due_at);

-- Spaced, because an edit made straight in the index raises the document's version by one, and must not tie with the
-- write that repairs it.
CREATE SEQUENCE holdfast.search_versions INCREMENT BY 1000 CACHE 1;

-- Always empty. A commit waits for the disk only if its transaction wrote, and without that a crash could hand a
-- version out twice.
CREATE TABLE holdfast.search_draws (version bigint PRIMARY KEY);

CREATE FUNCTION holdfast.draw_search_version() RETURNS bigint LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    drawn bigint := nextval('holdfast.search_versions');
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    INSERT INTO holdfast.search_draws VALUES (drawn);
    DELETE FROM holdfast.search_draws WHERE version = drawn;
    RETURN drawn;
END
$$;

-- The entity types that have a source or a live index.
CREATE FUNCTION holdfast.search_entity_types() RETURNS SETOF text LANGUAGE sql AS $$
    WITH RECURSIVE stored (entity_type) AS (
        SELECT min(entity_type) FROM holdfast.documents
        UNION ALL
        SELECT (SELECT min(d.entity_type) FROM holdfast.documents AS d WHERE d.entity_type > stored.entity_type)
        FROM stored WHERE stored.entity_type IS NOT NULL
    )
    SELECT entity_type COLLATE "default" FROM stored WHERE entity_type IS NOT NULL
    UNION SELECT entity_type FROM holdfast.tracked_tables WHERE search
    UNION SELECT entity_type FROM holdfast.search_indices WHERE role = 'live'
    ORDER BY 1
$$;

-- Has workers write every entity of the type again, and delete the documents that have no row.
CREATE FUNCTION holdfast.resync_search(entity_type text, progress jsonb DEFAULT NULL) RETURNS void LANGUAGE sql AS $$
    INSERT INTO holdfast.search_outbox_live (event_type, entity_type, entity_id, payload)
    VALUES ('type', holdfast.checked_entity_type(entity_type), '*', progress)
$$;

REVOKE ALL ON FUNCTION holdfast.draw_search_version, holdfast.resync_search FROM PUBLIC;
