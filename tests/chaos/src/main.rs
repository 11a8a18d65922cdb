//! The chaos run. `scripts/chaos` starts its servers; docs/chaos.md says what it does and requires.
//!
//! First the [`drills`] hold one fault at a time on each path, and judge `holdfast status`. Then
//! the [`storm`] overlaps random [`faults`] under load, and [`check`] compares the result with the
//! ledger. A storm can also begin on the first release, with an [`upgrade`].
//!
//! This crate depends on none of the daemons' code. It knows them only by their documented
//! interfaces.

mod check;
mod clients;
mod diagnosis;
mod drills;
mod evidence;
mod faults;
mod feed;
mod ledger;
mod log;
mod plan;
mod producers;
mod storm;
mod summary;
mod upgrade;
mod wait;
mod webhooks;
mod world;

use std::time::Duration;

use anyhow::{bail, ensure};
use clap::Parser;

use world::{Release, World};

#[derive(Parser)]
#[command(name = "scripts/chaos")]
struct Cli {
    /// Decides the storm's faults, their order and their lengths
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// For how long the storm's faults begin
    #[arg(long, default_value_t = 1., value_name = "M")]
    minutes: f64,
    /// How long the daemons get to catch up after the last fault
    #[arg(long, default_value_t = 240, value_name = "SECONDS")]
    grace: u32,
    /// Runs only one of the two parts
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    /// Runs no drills. The storm begins on the first release, and upgrades it
    #[arg(long, conflicts_with = "only")]
    upgrade: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Drills,
    Storm,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    ensure!(
        (0.1..=1440.).contains(&cli.minutes),
        "--minutes must be from 0.1 to 1440"
    );
    let release = if cli.upgrade {
        Release::First
    } else {
        Release::Today
    };
    let world = World::start(release).await?;
    let run = async {
        if cli.only != Some(Part::Storm) && !cli.upgrade {
            drills::run(&world).await?;
        }
        if cli.only != Some(Part::Drills) {
            let length = Duration::from_secs_f64(cli.minutes * 60.);
            let grace = Duration::from_secs(cli.grace.into());
            storm::run(&world, cli.seed, length, grace).await?;
        }
        anyhow::Ok(())
    };
    let outcome = tokio::select! {
        outcome = run => outcome,
        outcome = feed::follow(&world) => outcome,
        () = clients::run(&world) => bail!("the clients ended"),
    };
    world.object_to("the run could not go on", outcome);

    let objections = world.objections.take();
    if !objections.is_empty() {
        eprintln!("{}", world.last_words());
        bail!("seed {} failed:\n  {}", cli.seed, objections.join("\n  "));
    }
    println!("The run passed.");
    Ok(())
}
