-- A search event says only what changed. By its event_type:
--   entity   the entity entity_id
--   related  the row with key entity_id in the related table that payload->>'relation' names
--   type     any entity of the type; entity_id is '*'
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

-- The entity types whose source is a tracked table.
CREATE TABLE holdfast.search_sources (
    entity_type text PRIMARY KEY,
    -- The index's `mappings`, given or derived from the column types.
    mapping     jsonb
);

CREATE FUNCTION holdfast.document_changed(
    entity_type text, entity_id text, correlation_id text, tenant text, bytes integer
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    new_id bigint;
BEGIN
    IF EXISTS (SELECT FROM holdfast.search_sources AS source WHERE source.entity_type = document_changed.entity_type) THEN
        PERFORM holdfast.refuse(format('entity_type %L comes from a tracked table; write to that table', entity_type));
    END IF;
    INSERT INTO holdfast.search_outbox_live (event_type, entity_type, entity_id, correlation_id, tenant, payload_bytes)
    VALUES (
        'entity', holdfast.checked_entity_type(entity_type), holdfast.checked_text('entity_id', entity_id),
        holdfast.context('correlation_id', correlation_id), tenant, bytes)
    RETURNING id INTO new_id;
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

-- The three functions below are all that search-worker knows of a source. Each raises an error when it cannot read
-- the source, because an empty answer means that the entities are gone.

-- The current documents of those of `ids` that exist, as JSON text on one line.
CREATE FUNCTION holdfast.read_documents(of_type text, ids text[])
RETURNS TABLE (entity_id text, document text) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT wanted.id, stored.document::text
    FROM unnest(ids) AS wanted (id),
        -- LIMIT keeps this a lookup per id, whatever the statistics say.
        LATERAL (SELECT * FROM holdfast.documents AS d WHERE d.entity_type = of_type AND d.entity_id = wanted.id LIMIT 1)
            AS stored;
END
$$;

-- Up to `most` ids in the source's own key order, following the id `after`, or from the start if that is null.
CREATE FUNCTION holdfast.scan_entities(of_type text, after text, most integer)
RETURNS SETOF text LANGUAGE plpgsql SET enable_sort = off AS $$
BEGIN
    RETURN QUERY
    SELECT entity_id FROM holdfast.documents
    WHERE entity_type = of_type AND entity_id > coalesce(after, '')
    ORDER BY entity_id LIMIT most;
END
$$;

-- The entities whose documents include the rows of `relation` that have these keys. Stored documents include none.
CREATE FUNCTION holdfast.related_entities(of_type text, relation text, keys text[])
RETURNS SETOF text LANGUAGE sql AS 'SELECT NULL::text WHERE false';

REVOKE ALL ON FUNCTION
    holdfast.document_changed, holdfast.put_document, holdfast.delete_document,
    holdfast.read_documents, holdfast.scan_entities, holdfast.related_entities
FROM PUBLIC;
