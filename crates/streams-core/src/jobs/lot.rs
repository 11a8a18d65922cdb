//! Job ids that count up, so that one string in Redis can stand for many jobs. See `lib/packed.lua`.
//!
//! The ids of a lot differ only in their last two hex digits, which are the job's place in it.

/// How a lot's first id ends. The two digits before the place tell most other ids from a lot's.
pub(super) const FIRST_ENDING: &str = "0000";
/// Comes between the results of a pack.
pub(super) const RESULT_SEPARATOR: &str = "\u{1e}";
const JOBS_IN_LOT: u32 = 64;

/// The id's lot and its place there, as `lot_of` and `place_in_lot` in Lua.
fn locate(id: &str) -> Option<(&str, u32)> {
    let (lot, place) = id.split_at_checked(id.len().checked_sub(2)?)?;
    let mut digits = place.chars().map(|digit| digit.to_digit(16));
    let place = digits.next()?? * 16 + digits.next()??;
    lot.ends_with("00").then_some((lot, place))
}

/// The next id of the lot, unless that is full or the id is of none.
pub(super) fn id_after(id: &str) -> Option<String> {
    let (lot, place) = locate(id)?;
    let next = Some(place + 1).filter(|next| *next < JOBS_IN_LOT)?;
    let mut next_id = String::with_capacity(id.len());
    next_id.push_str(lot);
    next_id.extend(char::from_digit(next / 16, 16));
    next_id.extend(char::from_digit(next % 16, 16));
    Some(next_id)
}

/// This id, and those after it in its lot.
pub(super) fn ids_from(first_id: String) -> impl Iterator<Item = String> {
    std::iter::successors(Some(first_id), |id| id_after(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_count_up_until_the_lot_is_full() {
        let cases = [
            ("b0000", Some("b0001")),
            ("b000f", Some("b0010")),
            ("b003e", Some("b003f")),
            ("b003f", None),
            ("b1200", None),
            ("b00+1", None),
            ("00é1", None),
            ("", None),
        ];
        for (id, next) in cases {
            assert_eq!(id_after(id).as_deref(), next, "{id}");
        }
    }
}
