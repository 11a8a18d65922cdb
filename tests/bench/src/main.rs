//! The benchmark. `scripts/bench` starts its servers and installs its peers; docs/performance.md
//! has the method.

mod channels;
mod chronicle;
mod costs;
mod embeddings;
mod envio;
mod export;
mod factories;
mod feed;
mod figures;
mod growth;
mod indexer;
mod jetstream;
mod jobs;
mod log;
mod ponder;
mod poster;
mod rig;
mod scaling;
mod scheduler;
mod search;
mod webhooks;

use clap::{Parser, ValueEnum};

use rig::Rig;

#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Cli {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Leave out the peers
    #[arg(long)]
    alone: bool,
    /// The size of the chronicle in the parts log and export [default: 1 and 10 million]
    #[arg(long)]
    entries: Option<i64>,
    /// Divide the sizes of `embeddings`, `webhooks`, `jobs`, `channels` and `factories` by this,
    /// to try them quickly
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(i64).range(1..=100))]
    shrink: i64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Search,
    Related,
    Embeddings,
    Chronicle,
    Log,
    Feed,
    Export,
    Webhooks,
    Scheduler,
    Jobs,
    Channels,
    Indexer,
    Factories,
    Latency,
    Growth,
    Scaling,
    Producers,
    Idle,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    let rig = Rig::new(cli.runs, !cli.alone)?;
    let parts = match cli.parts.as_slice() {
        [] => Part::value_variants(),
        chosen => chosen,
    };
    for part in parts {
        match part {
            Part::Search => search::throughput(&rig).await?,
            Part::Related => search::related::throughput(&rig).await?,
            Part::Embeddings => embeddings::measure(&rig, cli.shrink).await?,
            Part::Chronicle => chronicle::throughput(&rig).await?,
            Part::Log => log::measure(&rig, cli.entries.unwrap_or(1_000_000)).await?,
            Part::Feed => feed::measure(&rig).await?,
            Part::Export => export::measure(&rig, cli.entries.unwrap_or(10_000_000)).await?,
            Part::Webhooks => webhooks::measure(&rig, cli.shrink).await?,
            Part::Scheduler => scheduler::throughput(&rig).await?,
            Part::Jobs => jobs::measure(&rig, cli.shrink).await?,
            Part::Channels => channels::measure(&rig, cli.shrink).await?,
            Part::Indexer => indexer::throughput(&rig).await?,
            Part::Factories => factories::throughput(&rig, cli.shrink).await?,
            Part::Latency => {
                chronicle::latency(&rig).await?;
                scheduler::latency(&rig).await?;
            }
            Part::Growth => growth::measure(&rig).await?,
            Part::Scaling => scaling::measure(&rig).await?,
            Part::Producers => costs::producers(&rig).await?,
            Part::Idle => costs::idle(&rig).await?,
        }
        rig.figures.print();
    }
    Ok(())
}
