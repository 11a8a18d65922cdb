//! The faults of a storm, all drawn from its seed before it starts.

use std::fmt;
use std::time::Duration;

/// The mean time from the start of one fault to that of the next. Most last longer, so they
/// overlap.
const SPACING: Duration = Duration::from_secs(1);

/// A stall that is planned to last longer must show in the status before it is lifted.
pub const LONG: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Process(ProcessFault),
    Link(LinkFault),
    Crash(Server),
    Partial(PartialFault),
    Upset(Upset),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProcessFault {
    Kill,
    Terminate,
    Freeze,
}

/// On one replica's link to one server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LinkFault {
    Cut,
    Refuse,
    Blackhole,
    Slow,
    LoseReplies,
    StallOneConnection,
    SlowOneConnection,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Server {
    Postgres,
    Redis,
    Search,
}

/// The server is up, and some of what is asked of it fails.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PartialFault {
    TooManyRequests,
    BlockIndex,
    HangIndex,
    PoisonEvent,
    LockTable,
    LockTimeline,
    ReadOnly,
    FailOneNode,
    DenyChannels,
    ModelDown,
    ModelHangs,
    ModelGarbles,
    LimitEachCall,
    RefuseWideRanges,
}

/// What operators, clients and the chain do.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Upset {
    HoldSnapshot,
    ClientHops,
    ClientStopsReading,
    Reorg,
    LaggingNode,
    RewindCursor,
    Replay,
    Rebuild,
    AlterTable,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process(fault) => write!(f, "{fault:?}"),
            Self::Link(fault) => write!(f, "{fault:?}"),
            Self::Crash(server) => write!(f, "Crash{server:?}"),
            Self::Partial(fault) => write!(f, "{fault:?}"),
            Self::Upset(upset) => write!(f, "{upset:?}"),
        }
    }
}

/// How many of each are in a deck. Decks are dealt whole, so each minute has every kind.
const DECK: &[(Kind, usize)] = &[
    (Kind::Process(ProcessFault::Kill), 5),
    (Kind::Process(ProcessFault::Terminate), 2),
    (Kind::Process(ProcessFault::Freeze), 3),
    (Kind::Crash(Server::Postgres), 1),
    (Kind::Crash(Server::Redis), 1),
    (Kind::Crash(Server::Search), 1),
    (Kind::Link(LinkFault::Cut), 2),
    (Kind::Link(LinkFault::Refuse), 2),
    (Kind::Link(LinkFault::Blackhole), 2),
    (Kind::Link(LinkFault::Slow), 1),
    (Kind::Link(LinkFault::LoseReplies), 4),
    (Kind::Link(LinkFault::StallOneConnection), 3),
    (Kind::Link(LinkFault::SlowOneConnection), 2),
    (Kind::Partial(PartialFault::TooManyRequests), 1),
    (Kind::Partial(PartialFault::BlockIndex), 1),
    (Kind::Partial(PartialFault::HangIndex), 1),
    (Kind::Partial(PartialFault::PoisonEvent), 1),
    (Kind::Partial(PartialFault::LockTable), 1),
    (Kind::Partial(PartialFault::LockTimeline), 1),
    (Kind::Partial(PartialFault::ReadOnly), 1),
    (Kind::Partial(PartialFault::FailOneNode), 1),
    (Kind::Partial(PartialFault::DenyChannels), 1),
    (Kind::Partial(PartialFault::ModelDown), 1),
    (Kind::Partial(PartialFault::ModelHangs), 1),
    (Kind::Partial(PartialFault::ModelGarbles), 1),
    (Kind::Partial(PartialFault::LimitEachCall), 1),
    (Kind::Partial(PartialFault::RefuseWideRanges), 1),
    (Kind::Upset(Upset::HoldSnapshot), 1),
    (Kind::Upset(Upset::ClientHops), 4),
    (Kind::Upset(Upset::ClientStopsReading), 2),
    (Kind::Upset(Upset::Reorg), 2),
    (Kind::Upset(Upset::LaggingNode), 1),
    (Kind::Upset(Upset::RewindCursor), 1),
    (Kind::Upset(Upset::Replay), 1),
    (Kind::Upset(Upset::Rebuild), 1),
    (Kind::Upset(Upset::AlterTable), 4),
];

#[derive(Debug, PartialEq)]
pub struct Fault {
    pub kind: Kind,
    pub at: Duration,
    pub lasts: Duration,
    /// Picks the daemon, link, client or depth.
    pub choice: usize,
}

impl Fault {
    pub fn pick<T>(&self, all: impl IntoIterator<Item = T>) -> T {
        let mut all: Vec<_> = all.into_iter().collect();
        all.swap_remove(self.choice % all.len())
    }
}

pub fn draw(seed: u64, length: Duration) -> Vec<Fault> {
    deal(DECK, seed, length)
}

/// What the first release is known to bear, and none so long that its status is judged. A restart
/// of the search server would outlast the upgrade.
pub fn draw_for_upgrade(seed: u64, length: Duration) -> Vec<Fault> {
    let mut deck = DECK.to_vec();
    deck.retain(|(kind, _)| match kind {
        Kind::Process(_) | Kind::Link(_) => true,
        Kind::Crash(server) => *server != Server::Search,
        Kind::Upset(upset) => matches!(upset, Upset::ClientHops | Upset::Reorg),
        Kind::Partial(_) => false,
    });
    let mut plan = deal(&deck, seed, length);
    for fault in &mut plan {
        fault.lasts = fault.lasts.min(LONG);
    }
    plan
}

fn deal(deck: &[(Kind, usize)], seed: u64, length: Duration) -> Vec<Fault> {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = (length.as_millis() / SPACING.as_millis()) as usize;
    let mut kinds = Vec::new();
    while kinds.len() < count {
        let cards = deck.iter().flat_map(|&(kind, count)| vec![kind; count]);
        let mut cards: Vec<_> = cards.collect();
        random.shuffle(&mut cards);
        kinds.extend(cards);
    }
    let fault = |(place, kind)| Fault {
        kind,
        at: SPACING.mul_f64(place as f64 + random.f64()),
        lasts: Duration::from_millis(random.u64(500..8000)),
        choice: random.usize(..1_000_000),
    };
    kinds
        .into_iter()
        .take(count)
        .enumerate()
        .map(fault)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_decides_the_plan_and_one_minute_has_the_whole_deck() {
        let plan = |seed| draw(seed, Duration::from_secs(60));
        assert!(plan(1) == plan(1) && plan(1) != plan(2));
        for (kind, count) in DECK {
            let drawn = plan(1).iter().filter(|fault| fault.kind == *kind).count();
            assert_eq!(drawn, *count, "{kind}");
        }
    }
}
