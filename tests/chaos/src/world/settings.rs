//! The config file of each release.

use testkit::pairs::{FACTORY, PAIR_CREATED, SYNC};

/// Leases and deadlines short enough for a fault of seconds to outlast them. Ids are remembered for
/// longer than any outage, so that nothing excuses a double.
pub const FIRST_RELEASE: &str = "
    database = { timeout = '6s', connect_timeout = '2s' }
    elasticsearch.timeout = '4s'
    outbox = { lease_seconds = 5, max_backoff_seconds = 3, reclaim_interval_seconds = 1 }
    chronicle.rules.counted.required = ['n']
    redis.timeout = '2s'

    [indexer]
    demo_mode = true
    lease = '3s'
    rpc_timeout = '3s'
    poll_interval = '250ms'
    deadlock_stall_threshold_seconds = 10
    deadlock_check_interval_seconds = 2

    [scheduler.phase2]
    lease = '3s'
    reclaim_min_idle_ms = 2000
    dlq_min_idle_ms = 20000
    idempotency_window = '10m'";

/// Those, and what the first release would refuse. A channel's history and a schedule's catch-up
/// outlast any outage too.
pub fn today(model_url: &str) -> String {
    let embedding =
        format!("{{ text = '{{{{ n }}}}', url = '{model_url}', model = 'm', timeout = '2s' }}");
    format!(
        "{FIRST_RELEASE}

        [scheduler]
        relay = 'on'
        channels.history = 10000
        jobs.schedule_catch_up = '10m'

        [search.types]
        rows.embedding = {embedding}
        verse.embedding = {embedding}

        [indexer.contracts.pairs]
        factory = {{ address = '{FACTORY}', event = '{PAIR_CREATED}', argument = 'pair' }}
        events = ['{SYNC}']
        start_block = 0"
    )
}
