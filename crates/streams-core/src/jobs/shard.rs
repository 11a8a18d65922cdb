//! Where a job is.
//!
//! A shard is a whole job queue in one Cluster slot, with its own nodes, clock and events. A lone
//! Redis has only the main shard. A Cluster has sixteen more, one for each first hex digit of a
//! capability's SHA-256. A job's id begins with that digit.
//!
//! The main shard can run a job of any capability, so a job is in the shard that its id names or in
//! the main one. That is where version 0.1 keeps all of its jobs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use chrono::Utc;
use runtime::lock;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

use super::{JobOverview, JobSettings, Jobs, lot};
use crate::keys::Slot;
use crate::script::{Runner, Script};
use crate::{Error, Streams};

/// The hex digit of a shard, or none for the main one, which sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ShardId(Option<u8>);

impl ShardId {
    pub const MAIN: Self = Self(None);

    pub fn all() -> impl Iterator<Item = Self> {
        std::iter::once(None).chain((0..16).map(Some)).map(Self)
    }

    pub fn of_capability(capability: &str) -> Self {
        Self((!capability.is_empty()).then(|| Sha256::digest(capability)[0] >> 4))
    }

    /// The shard that a job's id names.
    pub fn of_job(job_id: &str) -> Self {
        let digit = job_id.chars().next().and_then(|first| first.to_digit(16));
        Self(digit.map(|digit| digit as u8))
    }

    /// A new id for a job of this shard, which begins a lot. Ids grow with time, because a sorted set
    /// orders equal scores by them, and is much quicker to change at its ends.
    pub fn new_job_id(self) -> String {
        let digit = self.0.unwrap_or(0);
        let nanos = Utc::now().timestamp_nanos_opt().unwrap_or(0);
        let random = fastrand::u64(..) >> 20;
        format!("{digit:x}{nanos:016x}{random:011x}{}", lot::FIRST_ENDING)
    }

    /// Whether jobs of this capability can be in it.
    pub fn may_have(self, capability: &str) -> bool {
        self == Self::MAIN || self == Self::of_capability(capability)
    }

    /// Its place in [`all`](Self::all).
    pub fn index(self) -> usize {
        self.0.map_or(0, |digit| usize::from(digit) + 1)
    }
}

/// What this process keeps for one shard.
pub(super) struct ShardState {
    slot: Slot,
    /// Wakes the link of each node that is connected here, by id.
    pub nodes: Mutex<HashMap<String, Arc<Notify>>>,
    pub node_added: Notify,
    pub wake_relay: Notify,
    pub wake_promotion: Notify,
    pub stats: Mutex<JobOverview>,
}

impl ShardState {
    pub fn new(streams: &Streams, id: ShardId) -> Self {
        Self {
            slot: match id.0 {
                Some(digit) => streams.spread_jobs_slot(digit),
                None => streams.jobs_slot(),
            },
            nodes: Mutex::default(),
            node_added: Notify::new(),
            wake_relay: Notify::new(),
            wake_promotion: Notify::new(),
            stats: Mutex::default(),
        }
    }
}

/// A handle to one shard.
#[derive(Clone)]
pub(super) struct Shard {
    pub jobs: Jobs,
    pub id: ShardId,
}

impl Shard {
    pub fn state(&self) -> &ShardState {
        &self.jobs.shared.shards[self.id.index()]
    }

    pub fn streams(&self) -> &Streams {
        self.jobs.streams()
    }

    pub fn settings(&self) -> &JobSettings {
        self.jobs.settings()
    }

    pub fn runner(&self) -> Runner<'_> {
        let config = &self.jobs.shared.script_config;
        Runner::new(&self.streams().redis, self.state().slot.clone(), config)
    }

    pub fn key(&self, name: &str) -> String {
        self.state().slot.key(name)
    }

    /// The name of this shard's part in a task.
    pub fn task(&self, name: &str) -> String {
        match self.id.0 {
            Some(digit) => format!("{name} in shard {digit:x}"),
            None => name.to_owned(),
        }
    }

    pub fn wake_relay(&self) {
        self.state().wake_relay.notify_one();
    }

    pub fn add_node(&self, node_id: &str, changed: Arc<Notify>) {
        lock(&self.state().nodes).insert(node_id.to_owned(), changed);
        self.state().node_added.notify_one();
    }

    /// Does nothing if a later socket has taken the node's place.
    pub fn remove_node(&self, node_id: &str, changed: &Arc<Notify>) {
        let mut nodes = lock(&self.state().nodes);
        if nodes
            .get(node_id)
            .is_some_and(|it| Arc::ptr_eq(it, changed))
        {
            nodes.remove(node_id);
        }
    }
}

impl Jobs {
    pub(super) fn shard(&self, id: ShardId) -> Shard {
        Shard {
            jobs: self.clone(),
            id,
        }
    }

    pub(super) async fn is_cluster(&self) -> Result<bool, Error> {
        if let Some(&is_cluster) = self.shared.is_cluster.get() {
            return Ok(is_cluster);
        }
        let is_cluster = self.streams().redis.is_cluster().await?;
        Ok(*self.shared.is_cluster.get_or_init(|| is_cluster))
    }

    /// The shards that this Redis has, the main one first.
    pub(super) async fn shards(&self) -> Result<Vec<Shard>, Error> {
        Ok(match self.is_cluster().await? {
            true => ShardId::all().map(|id| self.shard(id)).collect(),
            false => vec![self.main()],
        })
    }

    /// Runs a script, which answers nothing where the job is not, in the shards where it may be.
    pub(super) async fn run_on_job<T, S: Script<Reply = Option<T>>>(
        &self,
        job_id: &str,
        script: &S,
    ) -> Result<Option<(Shard, T)>, Error> {
        let run_in = async |shard: Shard| -> Result<_, Error> {
            let reply = shard.runner().run(script).await?;
            Ok(reply.map(|reply| (shard, reply)))
        };
        let named = ShardId::of_job(job_id);
        if named == ShardId::MAIN || !self.is_cluster().await? {
            return run_in(self.main()).await;
        }
        // It is in both only if a replay has brought it to the main shard.
        match tokio::join!(run_in(self.main()), run_in(self.shard(named))) {
            (Ok(Some(found)), _) | (_, Ok(Some(found))) => Ok(Some(found)),
            (Err(error), _) | (_, Err(error)) => Err(error),
            (Ok(None), Ok(None)) => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_id_names_its_capabilitys_shard() {
        // The SHA-256 of "abc" begins with ba78.
        let shard = ShardId::of_capability("abc");
        assert_eq!(shard, ShardId(Some(0xb)));
        let id = shard.new_job_id();
        assert_eq!((id.len(), ShardId::of_job(&id)), (32, shard));
        assert_eq!(ShardId::of_capability(""), ShardId::MAIN);
        assert_eq!(ShardId::of_job("é"), ShardId::MAIN);
    }
}
