//! Memory and open files are flat.

use crate::world::Footprint;

/// From the middle of the run to its end, a daemon may fill its pools and no more.
pub fn footprints(early: &[Footprint], late: &[Footprint]) -> Vec<String> {
    let grew = |early: &&Footprint| {
        let late = late.iter().find(|late| late.name == early.name);
        late.is_none_or(|late| {
            late.megabytes > early.megabytes + 10 || late.files > early.files + 20
        })
    };
    early
        .iter()
        .filter(grew)
        .map(|early| format!("{early:?} grew or ended: {late:?}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leak_or_a_death_is_objected_to() {
        let footprint = |megabytes, files| {
            [Footprint {
                name: "a".to_owned(),
                megabytes,
                files,
            }]
        };
        assert!(footprints(&footprint(20, 20), &footprint(30, 40)).is_empty());
        for late in [&footprint(31, 20)[..], &footprint(20, 41), &[]] {
            assert_eq!(footprints(&footprint(20, 20), late).len(), 1);
        }
    }
}
