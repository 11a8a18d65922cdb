//! The handle that everything else hangs on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;

use crate::batcher::Batcher;
use crate::channels::ChannelSettings;
use crate::connection::Redis;
use crate::keys::Slot;
use crate::publish::Append;
use crate::routes::RouteCache;
use crate::script::Runner;
use crate::{InstanceId, RedisSettings, StreamSettings};

/// One process's way to the inboxes. Clones share its connections.
#[derive(Clone)]
pub struct Streams(Arc<Shared>);

pub struct Shared {
    pub(crate) settings: StreamSettings,
    pub(crate) channel_settings: ChannelSettings,
    pub(crate) instance: InstanceId,
    /// Names this run of the process.
    pub(crate) run: String,
    pub(crate) redis: Redis,
    /// For what is answered with 202, so that waiting for replicas delays no delivery.
    pub(crate) intake: Redis,
    pub(crate) routes: RouteCache,
    /// Small publishes, by their home.
    pub(crate) appending: Batcher<InstanceId, Append>,
    /// What the scripts of inboxes and of the registry see as `cfg`.
    script_config: String,
    /// And those of channels.
    channel_config: String,
    issued: AtomicU64,
}

impl std::ops::Deref for Streams {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Streams {
    /// Connects on first use. `instance` names the caller's own inbox, and its consumer in every
    /// inbox.
    pub fn new(redis: RedisSettings, settings: StreamSettings, instance: InstanceId) -> Self {
        Self::with_channels(redis, settings, ChannelSettings::default(), instance)
    }

    /// Like [`new`](Self::new), for a process that publishes to channels or reads them.
    pub fn with_channels(
        redis: RedisSettings,
        settings: StreamSettings,
        channel_settings: ChannelSettings,
        instance: InstanceId,
    ) -> Self {
        let run = format!("{:016x}", fastrand::u64(..));
        let percent = u64::from(settings.absent_quota_percent);
        let absent_quota = (u64::from(settings.stream_maxlen) * percent / 100).max(1);
        let script_config = json!({
            "instance": instance,
            "run": run,
            "group": settings.stream_group,
            "maxlen": settings.stream_maxlen,
            "target_maxlen": settings.target_maxlen,
            "absent_quota": absent_quota,
            "dlq_maxlen": settings.dlq_maxlen,
            "max_deliveries": settings.dlq_max_deliveries,
            "dlq_idle": settings.dlq_min_idle_ms,
            "reclaim_idle": settings.reclaim_min_idle_ms,
            "remember": settings.idempotency_window.as_millis(),
            "lease": settings.lease.as_millis(),
            "instance_retention": settings.instance_retention.as_millis(),
            "history_retention": settings.dlq_history_retention.as_millis(),
        });
        let redis = Redis::new(Arc::new(redis));
        Self(Arc::new(Shared {
            channel_config: channel_settings.script_config(&settings, &run),
            channel_settings,
            settings,
            instance,
            run,
            intake: redis.replicated(),
            redis,
            routes: RouteCache::default(),
            appending: Batcher::default(),
            script_config: script_config.to_string(),
            issued: AtomicU64::default(),
        }))
    }

    /// The size limit on an envelope, a job or a frame.
    pub fn max_message_bytes(&self) -> usize {
        self.settings.max_message_bytes
    }

    /// Text that no process has used or will use.
    pub(crate) fn unique(&self) -> String {
        let number = self.issued.fetch_add(1, Ordering::Relaxed);
        format!("{}-{number:x}", self.run)
    }

    pub(crate) fn inbox_slot(&self, instance: &InstanceId) -> Slot {
        let tag = format_args!("instance:{instance}");
        Slot::new(&self.settings.key_prefix, tag)
    }

    pub(crate) fn registry_slot(&self) -> Slot {
        Slot::new(&self.settings.key_prefix, format_args!("registry"))
    }

    pub(crate) fn jobs_slot(&self) -> Slot {
        Slot::new(&self.settings.key_prefix, format_args!("jobs"))
    }

    pub(crate) fn channel_slot(&self, shard: usize) -> Slot {
        Slot::new(&self.settings.key_prefix, format_args!("channels:{shard}"))
    }

    pub(crate) fn in_channels(&self, shard: usize) -> Runner<'_> {
        Runner::new(&self.redis, self.channel_slot(shard), &self.channel_config)
    }

    pub(crate) fn spread_jobs_slot(&self, digit: u8) -> Slot {
        Slot::new(&self.settings.key_prefix, format_args!("jobs:{digit:x}"))
    }

    pub(crate) fn in_inbox(&self, instance: &InstanceId) -> Runner<'_> {
        Runner::new(&self.redis, self.inbox_slot(instance), &self.script_config)
    }

    pub(crate) fn in_registry(&self) -> Runner<'_> {
        Runner::new(&self.redis, self.registry_slot(), &self.script_config)
    }
}
