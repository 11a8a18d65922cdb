//! The comparisons that the checks share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

/// Compares as multisets, so that a double counts.
pub fn difference<T: Ord + Debug>(
    place: &str,
    expected: impl IntoIterator<Item = T>,
    found: impl IntoIterator<Item = T>,
) -> Option<String> {
    let mut surplus = BTreeMap::<T, i64>::new();
    for item in expected {
        *surplus.entry(item).or_default() -= 1;
    }
    for item in found {
        *surplus.entry(item).or_default() += 1;
    }
    surplus.retain(|_, count| *count != 0);
    if surplus.is_empty() {
        return None;
    }
    let (missing, extra): (Vec<_>, Vec<_>) = surplus.keys().partition(|item| surplus[item] < 0);
    let some = |items: &[&T]| format!("{} {:?}", items.len(), &items[..items.len().min(5)]);
    let missing = some(&missing);
    let extra = some(&extra);
    Some(format!("{place}: missing {missing}, extra {extra}"))
}

/// Objects unless each item is greater than the one before.
pub fn disorder<T: Ord + Debug>(place: &str, items: &[T]) -> Option<String> {
    let pair = items.windows(2).find(|pair| pair[0] >= pair[1])?;
    Some(format!("{place}: {:?} came before {:?}", pair[0], pair[1]))
}

/// For what is delivered at least once.
pub fn first_arrivals<T: Ord + Copy>(arrivals: &[T]) -> Vec<T> {
    let mut seen = BTreeSet::new();
    let arrivals = arrivals.iter().copied();
    arrivals.filter(|item| seen.insert(*item)).collect()
}
