//! A subscriber gets each publication once and in order, or is told of a gap.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::ledger::{Channel, ChannelFrame, FrameKind, Ledger};

pub fn check(ledger: &Ledger) -> Vec<String> {
    let mut objections = Vec::new();
    for (name, channel) in &ledger.channels {
        for (subscriber, frames) in &channel.frames {
            let verdict = is_whole(frames, channel.accepted)
                .and(offsets_count_up(frames))
                .and(gaps_have_a_cause(frames, ledger.redis_restarts));
            if let Err(error) = verdict {
                objections.push(format!("the channel {name}, for {subscriber}: {error}"));
            }
        }
        if let Err(error) = subscribers_agree(channel) {
            objections.push(format!("the channel {name}: {error}"));
        }
    }
    objections
}

/// The numbers go 0, 1, 2 up to the last that was accepted, and skip some only across a gap.
fn is_whole(frames: &[ChannelFrame], accepted: i64) -> Result<()> {
    let mut due = 0;
    let mut may_skip = false;
    for frame in frames {
        match frame.kind {
            FrameKind::Subscribed => {}
            FrameKind::Gap => may_skip = true,
            FrameKind::Publication(number) => {
                let is_excused = may_skip && number > due;
                ensure!(
                    number == due || is_excused,
                    "got {number} in place of {due}"
                );
                ensure!(number < accepted, "got {number}, which was never accepted");
                due = number + 1;
                may_skip = false;
            }
        }
    }
    ensure!(due == accepted || may_skip, "got {due} of {accepted}");
    Ok(())
}

/// A publication's offset is one more than that of the frame before it.
fn offsets_count_up(frames: &[ChannelFrame]) -> Result<()> {
    for (before, frame) in frames.iter().zip(frames.iter().skip(1)) {
        let is_publication = matches!(frame.kind, FrameKind::Publication(_));
        let is_next = frame.offset == before.offset + 1;
        ensure!(is_next || !is_publication, "{frame:?} followed {before:?}");
    }
    Ok(())
}

/// The history outlasts every fault, which leaves one cause.
fn gaps_have_a_cause(frames: &[ChannelFrame], redis_restarts: usize) -> Result<()> {
    let gaps = frames.iter().filter(|it| it.kind == FrameKind::Gap).count();
    ensure!(
        gaps <= redis_restarts,
        "{gaps} gaps for {redis_restarts} restarts of Redis"
    );
    Ok(())
}

/// An offset never names two publications.
fn subscribers_agree(channel: &Channel) -> Result<()> {
    let mut numbers = BTreeMap::new();
    for ChannelFrame { offset, kind } in channel.frames.values().flatten() {
        if let FrameKind::Publication(number) = kind {
            let first = *numbers.entry(offset).or_insert(number);
            ensure!(first == number, "{offset} is both {first} and {number}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::FrameKind::{Gap, Publication as P, Subscribed};
    use super::*;

    fn frames(frames: &[(i64, FrameKind)]) -> Vec<ChannelFrame> {
        let frame = |&(offset, kind)| ChannelFrame { offset, kind };
        frames.iter().map(frame).collect()
    }

    /// Of three publications, across one restart of Redis.
    fn objections(subscribers: &[&[(i64, FrameKind)]]) -> String {
        let mut ledger = Ledger {
            redis_restarts: 1,
            ..Ledger::default()
        };
        let channel = ledger.channel("c");
        channel.accepted = 3;
        for (number, seen) in subscribers.iter().enumerate() {
            channel.frames.insert(number.to_string(), frames(seen));
        }
        check(&ledger).join("\n")
    }

    #[test]
    fn a_reconnection_passes_and_so_does_a_loss_that_is_told() {
        let reconnects = [(1, P(0)), (1, Subscribed), (2, P(1)), (9, Gap), (10, P(2))];
        let is_told = [(1, P(0)), (9, Gap), (10, P(2))];
        assert_eq!(objections(&[&reconnects, &is_told]), "");
    }

    #[test]
    fn a_silent_loss_a_double_a_swap_or_a_needless_gap_is_objected_to() {
        let cases: [(&[_], _); 8] = [
            (&[(1, P(0)), (2, P(2))], "got 2 in place of 1"),
            (&[(1, P(0)), (2, P(1))], "got 2 of 3"),
            (&[(1, P(0)), (2, P(0))], "got 0 in place of 1"),
            (&[(1, P(0)), (9, Gap), (10, P(0))], "got 0 in place of 1"),
            (&[(1, P(1)), (2, P(0))], "got 1 in place of 0"),
            (&[(9, Gap), (10, P(3))], "never accepted"),
            (&[(1, P(0)), (2, P(1)), (9, P(2))], "followed"),
            (&[(5, Gap), (9, Gap)], "2 gaps for 1 restarts"),
        ];
        for (seen, expected) in cases {
            let objections = objections(&[seen]);
            assert!(objections.contains(expected), "{seen:?}: {objections}");
        }
    }

    #[test]
    fn an_offset_that_names_two_publications_is_objected_to() {
        let one = [(1, P(0)), (2, P(1)), (3, P(2))];
        let other = [(1, Gap), (2, P(2))];
        assert!(objections(&[&one, &other]).contains("2 is both 1 and 2"));
    }
}
