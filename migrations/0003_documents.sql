-- A search event says only what changed. By its event_type:
--   entity            the entity entity_id
--   holdfast.recheck  the same, but the id is not kept once the event is done
--   related           the rows of the related table payload->>'relation' whose join column is entity_id
--   type              any entity of the type; entity_id is '*', and the payload says how far the resync has come
SELECT holdfast.create_queue('search');

-- The source of every entity type that is not tracked.
CREATE TABLE holdfast.documents (
    entity_type text COLLATE "C" NOT NULL,
    entity_id   text COLLATE "C" NOT NULL,
    tenant      text,
    actor       text,
    document    jsonb NOT NULL,
    PRIMARY KEY (entity_type, entity_id)
);

CREATE TABLE holdfast.tracked_tables (
    entity_type   text PRIMARY KEY,
    -- Names the table's trigger and its function.
    id            integer GENERATED ALWAYS AS IDENTITY,
    -- No view, column list or WHEN clause may depend on the table's columns, or it would block changes to them.
    relation      regclass NOT NULL,
    search        boolean NOT NULL,
    chronicle     boolean NOT NULL,
    key_columns   text[] NOT NULL,
    -- The only columns that are exported.
    columns       text[] NOT NULL,
    -- The others that were there, so that a new one shows as drift.
    excluded      text[] NOT NULL,
    -- The table's oid and holdfast.layout_of it, which tell a column from another that takes its name.
    pinned        oid NOT NULL,
    layout        text[] NOT NULL,
    tenant_column text,
    -- Where search documents come from, if not from the row itself, its exported columns, and its others.
    query         text,
    query_columns text[],
    query_excluded text[],
    -- The index's `mappings`, as derived from the column types.
    mapping       jsonb,
    -- What holdfast.source_marks said when the index was last known to be told of every change.
    marks         text[]
);

-- A row of `relation` is part of the documents of the rows of `parent` that it joins. The parent is the tracked table
-- or an earlier relation.
CREATE TABLE holdfast.tracked_relations (
    entity_type   text NOT NULL REFERENCES holdfast.tracked_tables ON DELETE CASCADE,
    place         integer NOT NULL,
    relation      regclass NOT NULL,
    join_column   text NOT NULL,
    parent        regclass NOT NULL,
    parent_column text NOT NULL,
    PRIMARY KEY (entity_type, place)
);

-- The tables and views that a query names, and the columns of them that it uses. By name, as in the query's text.
CREATE TABLE holdfast.tracked_inputs (
    entity_type text NOT NULL REFERENCES holdfast.tracked_tables ON DELETE CASCADE,
    schema      name NOT NULL,
    name        name NOT NULL,
    used        text[] NOT NULL,
    pinned      oid NOT NULL,
    layout      text[] NOT NULL,
    PRIMARY KEY (entity_type, schema, name)
);

-- At 0, changes are not captured for search. A sequence, because it reads the same from every snapshot.
CREATE SEQUENCE holdfast.search_capture MINVALUE 0;

CREATE FUNCTION holdfast.document_changed(
    entity_type text, entity_id text, correlation_id text, tenant text, bytes integer
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    new_id bigint;
BEGIN
    entity_type := holdfast.checked_entity_type(entity_type);
    entity_id := holdfast.checked_text('entity_id', entity_id);
    correlation_id := holdfast.context('correlation_id', correlation_id);
    IF EXISTS (SELECT FROM holdfast.tracked_tables AS t WHERE t.entity_type = document_changed.entity_type AND t.search) THEN
        PERFORM holdfast.refuse(format('entity_type %L comes from a tracked table; write to that table', entity_type));
    END IF;
    -- Whoever turns capture on again waits for the transactions that have an id by then.
    PERFORM pg_current_xact_id();
    IF pg_sequence_last_value('holdfast.search_capture') IS DISTINCT FROM 0 THEN
        INSERT INTO holdfast.search_outbox_live (event_type, entity_type, entity_id, correlation_id, tenant, payload_bytes)
        VALUES ('entity', entity_type, entity_id, correlation_id, tenant, bytes)
        RETURNING id INTO new_id;
    END IF;
    RETURN new_id;
END
$$;

CREATE FUNCTION holdfast.put_document(
    entity_type text, entity_id text, document jsonb, correlation_id text DEFAULT NULL, tenant text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_id bigint;
BEGIN
    IF jsonb_typeof(document) IS DISTINCT FROM 'object' THEN
        PERFORM holdfast.refuse('document must be a JSON object, not ' || coalesce(jsonb_typeof(document), 'NULL'));
    END IF;
    tenant := holdfast.context('tenant', tenant);
    new_id := holdfast.document_changed(
        entity_type, entity_id, correlation_id, tenant, holdfast.checked_size('document', document));
    INSERT INTO holdfast.documents (entity_type, entity_id, tenant, actor, document)
    VALUES (entity_type, entity_id, tenant, holdfast.context('actor', NULL), document)
    ON CONFLICT ON CONSTRAINT documents_pkey
    DO UPDATE SET tenant = excluded.tenant, actor = excluded.actor, document = excluded.document;
    RETURN new_id;
END
$$;

CREATE FUNCTION holdfast.delete_document(
    entity_type text, entity_id text, correlation_id text DEFAULT NULL, tenant text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored_tenant text;
BEGIN
    DELETE FROM holdfast.documents AS stored
    WHERE stored.entity_type = delete_document.entity_type AND stored.entity_id = delete_document.entity_id
    RETURNING stored.tenant INTO stored_tenant;
    RETURN holdfast.document_changed(
        entity_type, entity_id, correlation_id, coalesce(holdfast.context('tenant', tenant), stored_tenant), 0);
END
$$;

REVOKE ALL ON FUNCTION holdfast.document_changed, holdfast.put_document, holdfast.delete_document FROM PUBLIC;
