//! `holdfast dlq list`, `show` and `history`

use ops::Ops;
use ops::dlq::{Detail, HistoryEntry, HistorySubject, Letter, Origin, SCHEDULER, Selection};

use crate::listing;
use crate::output::{fields, optional, table, time};

const DEFAULT_HISTORY_LIMIT: u32 = 100;
const HISTORY_HEADER: [&str; 6] = ["WHEN", "ACTION", "WHAT", "BY", "REASON", "ERROR BEFORE"];

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// search, search_embeddings, chronicle, webhooks, relay, scheduler, or one of your own
    queue: String,
    /// The most rows to show [default: 100]
    #[arg(long)]
    limit: Option<u32>,
}

pub async fn list(ops: &Ops, selection: &Selection, json: bool) -> anyhow::Result<()> {
    const EMPTY: &str = "No dead letters match.";
    let letters = ops.dlq_list(selection).await?;
    let count = if json {
        listing::json(letters).await?
    } else if selection.queue == SCHEDULER {
        let header = ["ID", "FAILED", "TARGET", "REASON", "ERROR"];
        listing::lines(letters, header, message_cells, EMPTY).await?
    } else {
        let header = ["ID", "FAILED", "ENTITY", "TENANT", "REASON", "ERROR"];
        listing::lines(letters, header, event_cells, EMPTY).await?
    };
    note_default_limit(selection, count);
    Ok(())
}

pub async fn show(ops: &Ops, selection: &Selection, json: bool) -> anyhow::Result<()> {
    let details = ops.dlq_show(selection).await?;
    let count = if json {
        listing::json(details).await?
    } else {
        listing::paragraphs(details, describe).await?
    };
    note_default_limit(selection, count);
    Ok(())
}

pub async fn history(ops: &Ops, args: &HistoryArgs, json: bool) -> anyhow::Result<()> {
    let limit = args.limit.unwrap_or(DEFAULT_HISTORY_LIMIT);
    let entries = ops.dlq_history(&args.queue, limit).await?;
    let count = if json {
        listing::json(entries).await?
    } else {
        let empty = "Nothing has been done to this queue.";
        listing::lines(entries, HISTORY_HEADER, history_cells, empty).await?
    };
    if args.limit.is_none() && count == limit as usize {
        eprintln!("Note: that is the default --limit. There may be more.");
    }
    Ok(())
}

fn note_default_limit(selection: &Selection, count: usize) {
    if selection.fills_default_limit(count) {
        eprintln!("Note: that is the default --limit. There may be more: add --all.");
    }
}

fn entity(it: &Letter) -> String {
    format!("{} {}", it.entity_type, it.entity_id)
}

fn event_cells(it: &Letter) -> [String; 6] {
    let tenant = match &it.origin {
        Origin::Outbox { tenant, .. } => optional(tenant),
        Origin::Scheduler { .. } => String::new(),
    };
    let [id, failed, entity, reason, error] = message_cells(it);
    [id, failed, entity, tenant, reason, error]
}

fn message_cells(it: &Letter) -> [String; 5] {
    [
        it.id.to_string(),
        time(it.processed_at),
        entity(it),
        optional(&it.error_reason),
        optional(&it.error),
    ]
}

fn history_cells(it: &HistoryEntry) -> [String; 6] {
    let (detail, error_before) = match &it.subject {
        HistorySubject::Outbox { detail, .. } => (detail, &it.error),
        HistorySubject::Scheduler { .. } => (&None, &it.error_reason),
    };
    let what = match &it.event_id {
        Some(id) => id.to_string(),
        None => optional(detail),
    };
    [
        time(it.acted_at),
        it.action.clone(),
        what,
        it.acted_by.clone(),
        it.reason.clone(),
        optional(error_before),
    ]
}

fn describe(Detail { letter, history }: &Detail) -> String {
    let (names, counts) = match &letter.origin {
        Origin::Outbox {
            tenant,
            replay_count,
        } => (
            vec![
                ("event", letter.event_type.clone()),
                ("entity", entity(letter)),
                ("tenant", optional(tenant)),
            ],
            vec![
                ("attempts", letter.attempts.to_string()),
                ("replays", replay_count.to_string()),
            ],
        ),
        Origin::Scheduler { message_id } => (
            vec![
                ("message id", message_id.clone()),
                ("target", entity(letter)),
            ],
            vec![("deliveries", letter.attempts.to_string())],
        ),
    };
    let mut lines = vec![("id", letter.id.to_string())];
    lines.extend(names);
    lines.extend([
        ("correlation id", optional(&letter.correlation_id)),
        ("enqueued", time(letter.created_at)),
        ("failed", time(letter.processed_at)),
    ]);
    lines.extend(counts);
    lines.extend([
        ("reason", optional(&letter.error_reason)),
        ("error", optional(&letter.error)),
        ("payload", letter.payload.to_string()),
    ]);
    let history = table(HISTORY_HEADER, history.iter().map(history_cells), "");
    fields(lines) + history.trim_start_matches('\n')
}
