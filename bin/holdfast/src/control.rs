//! `holdfast pause`, `resume`, `throttle` and `capture`

use ops::Ops;
use ops::control::Capture;
use outbox_core::Control;

use crate::output::Output;
use crate::signature::Signature;

#[derive(clap::Args)]
pub struct Target {
    /// search, search_embeddings, chronicle, webhooks, relay, or one of your own
    projection: String,
    #[command(flatten)]
    signature: Signature,
}

#[derive(clap::Args)]
pub struct ThrottleArgs {
    #[command(flatten)]
    pub target: Target,
    /// Events per second, or `off`
    #[arg(value_parser = parse_rate)]
    pub rate: Control,
}

fn parse_rate(text: &str) -> Result<Control, &'static str> {
    match text.parse() {
        Ok(rate) => Ok(Control::Throttle(Some(rate))),
        Err(_) if text == "off" => Ok(Control::Throttle(None)),
        Err(_) => Err("expected a number, or `off`"),
    }
}

#[derive(clap::Args)]
pub struct CaptureArgs {
    state: Switch,
    #[command(flatten)]
    signature: Signature,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

pub async fn run(ops: &Ops, target: Target, control: Control) -> anyhow::Result<Output> {
    let ops = target.signature.sign(ops)?;
    let stats = ops.control(&target.projection, control).await?;
    let state = match control {
        Control::Pause => "paused; its events wait until `holdfast resume`",
        Control::Resume => "running",
        Control::Throttle(None) => "not throttled",
        Control::Throttle(Some(rate)) => &format!("limited to {rate} events per second"),
    };
    Output::new(&stats, format!("{} is {state}.", target.projection))
}

pub async fn capture(ops: &Ops, args: CaptureArgs) -> anyhow::Result<Output> {
    let ops = args.signature.sign(ops)?;
    let capture = match args.state {
        Switch::On => ops.capture_on().await?,
        Switch::Off => ops.capture_off().await?,
    };
    let text = match &capture {
        Capture::Off => "Search capture is off. The index goes stale until `holdfast capture on`.",
        Capture::On { resyncing } => &format!(
            "Search capture is on. Resyncing {} entity types.",
            resyncing.len()
        ),
    };
    Output::new(&capture, text)
}
