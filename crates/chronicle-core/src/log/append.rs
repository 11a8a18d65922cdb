//! Adding positions, under the log's lock.

use sqlx::Executor;
use store::Tx;

use super::body::Columns;
use super::nodes::{self, STORED_LEVEL};
use super::note::fill_randomly;
use super::record::Salt;
use super::tree::{Frontier, Subtree};
use super::{Error, Hash, Result, head};

/// The commit must be on disk before anyone sees it: a position that a crash took back would be
/// given out twice.
const LOCK: &str = "
    SELECT CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
    FROM holdfast.chronicle_log_state FOR UPDATE";

const COPY: &str = "
    COPY holdfast.chronicle_log (position, event_id, salt, commitment) FROM STDIN (FORMAT binary)";

/// The format's signature, no flags and no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: [u8; 2] = (-1_i16).to_be_bytes();

/// Waits for the log's lock, which `tx` then holds to its end.
pub(super) async fn lock(tx: &mut Tx) -> Result<()> {
    let state = sqlx::query(LOCK).fetch_optional(tx).await?;
    let missing = || Error::Damaged("holdfast.chronicle_log_state has lost its row".to_owned());
    state.map(drop).ok_or_else(missing)
}

/// Takes the lock if it is free.
pub(super) async fn try_lock(tx: &mut Tx) -> sqlx::Result<bool> {
    let sql = sqlx::AssertSqlSafe(format!("{LOCK} SKIP LOCKED"));
    Ok(sqlx::query(sql).fetch_optional(tx).await?.is_some())
}

/// Positions that are about to be written.
pub(super) struct Append {
    after: i64,
    tree: Frontier,
    unused_salts: Vec<[u8; 16]>,
    /// In COPY's binary format, which costs Postgres a quarter less than an INSERT of arrays.
    rows: Vec<u8>,
    nodes: Vec<(Subtree, Hash)>,
}

impl Append {
    /// At the end of the log, whose lock `tx` must hold.
    pub async fn begin(tx: &mut Tx) -> Result<Self> {
        let after = head(&mut *tx).await?.size;
        Ok(Self {
            after,
            tree: nodes::frontier(tx, after).await?,
            unused_salts: Vec::new(),
            rows: COPY_HEADER.to_vec(),
            nodes: Vec::new(),
        })
    }

    /// Gives `entry` the next position, and returns the size of its body.
    pub fn push(&mut self, entry: &Columns) -> Result<usize> {
        let salt = self.next_salt()?;
        let position = self.tree.size() + 1;
        let body = entry.body(position);
        let commitment = salt.commit(&body);
        self.tree.push(&commitment, |subtree, hash| {
            if subtree.level >= STORED_LEVEL {
                self.nodes.push((subtree, hash));
            }
        });
        self.push_row(&[
            &position.to_be_bytes(),
            &entry.event_id.to_be_bytes(),
            &salt.0,
            &commitment.0,
        ]);
        Ok(body.len())
    }

    /// Writes the positions, and returns how many they are. The commit wakes `webhook-worker`.
    pub async fn finish(mut self, tx: &mut Tx) -> sqlx::Result<i64> {
        self.rows.extend(COPY_TRAILER);
        let copy = tx.with_connection(async |connection| {
            let mut stream = connection.copy_in_raw(COPY).await?;
            stream.send(self.rows).await?;
            stream.finish().await
        });
        copy.await?;
        nodes::store(tx, &self.nodes).await?;
        tx.execute("SELECT holdfast.wake('webhooks', by_worker => true)")
            .await?;
        Ok(self.tree.size() - self.after)
    }

    fn push_row(&mut self, fields: &[&[u8]]) {
        self.rows.extend((fields.len() as i16).to_be_bytes());
        for field in fields {
            self.rows.extend((field.len() as i32).to_be_bytes());
            self.rows.extend_from_slice(field);
        }
    }

    /// They are drawn many at a time, since each draw is a system call.
    fn next_salt(&mut self) -> Result<Salt> {
        loop {
            if let Some(salt) = self.unused_salts.pop() {
                return Ok(Salt(salt));
            }
            self.unused_salts.resize(256, [0; 16]);
            fill_randomly(self.unused_salts.as_flattened_mut())?;
        }
    }
}
