-- The indexer's rows, and its record of which blocks they cover.
--
-- Hex is stored as the lower-case text that people search for, so a plain `WHERE from_address = '0x…'` uses an index.
-- Every row of `blocks` for one chain lies on one fork, and no coverage or log lies above the highest of them.

-- Epochs come from one sequence, so they keep rising even when a checkpoint is deleted.
CREATE SEQUENCE holdfast.sync_epoch;

CREATE TABLE holdfast.sync_checkpoints (
    chain_id          bigint PRIMARY KEY,
    last_synced_block bigint NOT NULL,
    last_synced_hash  text COLLATE "C",
    epoch             bigint NOT NULL DEFAULT nextval('holdfast.sync_epoch'),
    start_block       bigint NOT NULL,
    genesis_hash      text COLLATE "C",
    node_instance     text,
    updated_at        timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50);

-- The one replica that may write a chain. Apart from the checkpoint, so that a lock on that does not cost the lease.
CREATE TABLE holdfast.sync_leases (
    chain_id    bigint PRIMARY KEY,
    owner       text NOT NULL,
    lease_until timestamptz NOT NULL
) WITH (fillfactor = 50);

-- What is indexed (all transfers, one token's, one contract's events) and for which blocks. The hashes at the ends of
-- each covered range are in `blocks`. A source that leaves the settings keeps its coverage, in case it returns.
CREATE TABLE holdfast.sync_sources (
    chain_id    bigint NOT NULL,
    source      text COLLATE "C" NOT NULL,
    start_block bigint NOT NULL,
    active      boolean NOT NULL DEFAULT true,
    covered     int8multirange NOT NULL DEFAULT '{}',
    PRIMARY KEY (chain_id, source)
) WITH (fillfactor = 50);

-- Gaps are derived, never written: whatever moves the cursor, the blocks it skipped appear here in the same instant.
CREATE VIEW holdfast.sync_source_gaps AS
SELECT s.chain_id, s.source, lower(gap) AS from_block, upper(gap) - 1 AS to_block
FROM holdfast.sync_sources s
JOIN holdfast.sync_checkpoints c USING (chain_id)
CROSS JOIN LATERAL unnest(
    int8multirange(int8range(s.start_block, greatest(s.start_block, c.last_synced_block + 1))) - s.covered
) AS gap
WHERE s.active;

CREATE VIEW holdfast.sync_gaps AS
SELECT chain_id, lower(gap) AS from_block, upper(gap) - 1 AS to_block
FROM (
    SELECT chain_id, range_agg(int8range(from_block, to_block, '[]')) AS gaps
    FROM holdfast.sync_source_gaps
    GROUP BY chain_id
) merged
CROSS JOIN LATERAL unnest(gaps) AS gap;

CREATE TABLE holdfast.sync_heals (
    id             bigint GENERATED ALWAYS AS IDENTITY,
    chain_id       bigint NOT NULL,
    occurred_at    timestamptz NOT NULL DEFAULT now(),
    trigger_reason text NOT NULL,
    db_watermark   bigint NOT NULL,
    rpc_height     bigint NOT NULL,
    gap_size       bigint NOT NULL,
    success        boolean NOT NULL,
    error          text,
    PRIMARY KEY (chain_id, id)
);

-- Blocks above `ancestor_block`, up to `old_head_block`, were removed. A reset is a reorg to block -1.
CREATE TABLE holdfast.sync_reorgs (
    id             bigint GENERATED ALWAYS AS IDENTITY,
    chain_id       bigint NOT NULL,
    occurred_at    timestamptz NOT NULL DEFAULT now(),
    ancestor_block bigint NOT NULL,
    old_head_block bigint NOT NULL,
    depth          bigint NOT NULL GENERATED ALWAYS AS (old_head_block - ancestor_block) STORED,
    PRIMARY KEY (chain_id, id)
);

CREATE TABLE holdfast.blocks (
    chain_id        bigint NOT NULL,
    block_number    bigint NOT NULL,
    block_timestamp timestamptz NOT NULL,
    block_hash      text COLLATE "C" NOT NULL,
    parent_hash     text COLLATE "C" NOT NULL,
    PRIMARY KEY (chain_id, block_number)
);

-- Some nodes repeat a log index within a block, so the key ends in `fingerprint`, a hash of the log's content.
CREATE TABLE holdfast.transfers (
    chain_id        bigint NOT NULL,
    block_number    bigint NOT NULL,
    log_index       bigint NOT NULL,
    block_timestamp timestamptz NOT NULL,
    fingerprint     integer NOT NULL,
    block_hash      text COLLATE "C" NOT NULL,
    tx_hash         text COLLATE "C" NOT NULL,
    token_address   text COLLATE "C" NOT NULL,
    from_address    text COLLATE "C" NOT NULL,
    to_address      text COLLATE "C" NOT NULL,
    amount          numeric(78, 0) NOT NULL,
    token_id        numeric(78, 0),
    PRIMARY KEY (chain_id, block_number, log_index, fingerprint)
);
CREATE INDEX transfers_token ON holdfast.transfers (token_address, chain_id, block_number);
CREATE INDEX transfers_from ON holdfast.transfers (from_address, chain_id, block_number);
CREATE INDEX transfers_to ON holdfast.transfers (to_address, chain_id, block_number);
CREATE INDEX transfers_tx ON holdfast.transfers (tx_hash);

-- `topics` and `data` are always the raw log. A log that did not decode has `decode_error` in place of `args`.
CREATE TABLE holdfast.chain_events (
    chain_id         bigint NOT NULL,
    block_number     bigint NOT NULL,
    log_index        bigint NOT NULL,
    block_timestamp  timestamptz NOT NULL,
    fingerprint      integer NOT NULL,
    block_hash       text COLLATE "C" NOT NULL,
    tx_hash          text COLLATE "C" NOT NULL,
    contract_address text COLLATE "C" NOT NULL,
    event_name       text COLLATE "C",
    args             jsonb,
    decode_error     text,
    topics           text[] COLLATE "C" NOT NULL,
    data             text COLLATE "C" NOT NULL,
    PRIMARY KEY (chain_id, block_number, log_index, fingerprint)
);
CREATE INDEX chain_events_contract ON holdfast.chain_events (contract_address, chain_id, block_number);
CREATE INDEX chain_events_name ON holdfast.chain_events (event_name, chain_id, block_number);
CREATE INDEX chain_events_tx ON holdfast.chain_events (tx_hash);

-- A token waits for its lookup while `fetched_at` is null. After it, a null field is one the contract does not give.
CREATE TABLE holdfast.token_metadata (
    chain_id        bigint NOT NULL,
    token_address   text COLLATE "C" NOT NULL,
    symbol          text,
    name            text,
    decimals        smallint,
    fetched_at      timestamptz,
    attempts        integer NOT NULL DEFAULT 0,
    next_attempt_at timestamptz NOT NULL DEFAULT now(),
    error           text,
    PRIMARY KEY (chain_id, token_address)
);
CREATE INDEX token_metadata_due ON holdfast.token_metadata (chain_id, next_attempt_at) WHERE fetched_at IS NULL;
