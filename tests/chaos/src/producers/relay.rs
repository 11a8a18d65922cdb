//! Transactions that send a message, publish to a channel and submit a job.

use sqlx::Row;
use tokio_util::sync::CancellationToken;

use super::retry::Application;
use super::{goes_on, jobs, messages};
use crate::clients::RELAY;
use crate::ledger::{Ending, is_poison};
use crate::world::World;

/// The messages of a transaction that is rolled back have the number of the next one, under ids of
/// their own. If they got out, that number would be published twice.
pub async fn send(world: &World, seed: u64, stop: &CancellationToken) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut application = Application::new(world);
    let mut accepted = 0;
    for n in (0..).filter(|n| !is_poison(*n)) {
        if !goes_on(stop, 100).await {
            return;
        }
        let mut message = messages::to_session(RELAY, n);
        let mut publication = messages::to_channel(RELAY, n);
        message["message"] = accepted.into();
        publication["message"] = accepted.into();
        let job = jobs::for_session(RELAY, n);
        let statements = format!(
            "SELECT holdfast.submit_job('{job}')::text,
                    holdfast.send_message('{message}'),
                    holdfast.send_message('{publication}')"
        );
        let Some(rows) = application.transact(&statements, &mut random).await else {
            continue;
        };
        accepted += 1;
        let ledger = &mut world.ledger.borrow_mut();
        ledger.messages_of(RELAY).accepted = accepted;
        ledger.channel(RELAY).accepted = accepted;
        let jobs = ledger.jobs_of(RELAY);
        jobs.accepted.insert(rows[0].get(0), Ending::Done(n));
    }
}
