//! The `search` projection.

use std::collections::BTreeSet;
use std::sync::Arc;

use outbox_core::{Batch, Event, Failure, Projection, Report};

use crate::writer::{Key, Writer};
use crate::{expand, rechecks};

pub struct Search(pub Arc<Writer>);

impl Projection for Search {
    const NAME: &'static str = "search";

    async fn deliver(&self, batch: &Batch<'_>) -> Result<Report, Failure> {
        let writer = &*self.0;
        let (entities, wider): (Vec<_>, Vec<_>) = batch.events().iter().partition(|event| names_an_entity(event));
        let mut report = Report::default();
        if !entities.is_empty() {
            let suspects = entities.iter().copied().filter(|event| event.suspect).map(key);
            rechecks::schedule(&writer.db, suspects, *writer.settings.recheck_after).await?;
            let keys: BTreeSet<_> = entities.iter().copied().map(key).collect();
            let unwritten = writer.write(&keys, None, &|| batch.lease_remaining()).await?;
            for event in entities {
                if let Some(failure) = unwritten.failed.get(&key(event)) {
                    report.fail(event, failure.clone());
                }
            }
        }
        if !wider.is_empty() {
            // Exactly once, or a resync that was retried would go on as two.
            let successors = expand::expand(writer, &wider, &mut report).await?;
            let mut tx = writer.db.begin().await?;
            batch.mark_done(&mut tx, &mut report).await?;
            expand::enqueue(&mut tx, &successors).await?;
            tx.commit().await?;
        }
        Ok(report)
    }

    async fn probe(&self) -> Result<(), Failure> {
        self.0.mark().await
    }

    async fn abandoned(&self, events: &[Event]) {
        let keys = events.iter().filter(|event| names_an_entity(event)).map(key);
        if let Err(error) = rechecks::schedule(&self.0.db, keys, *self.0.settings.recheck_after).await {
            tracing::warn!(
                error = store::describe(&error),
                "cannot schedule a recheck; `search-worker verify` covers it"
            );
        }
    }
}

fn names_an_entity(event: &Event) -> bool {
    !matches!(event.event_type.as_str(), "related" | "type")
}

fn key(event: &Event) -> Key<'_> {
    (&event.entity_type, &event.entity_id)
}
