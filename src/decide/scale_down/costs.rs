//! Deletion costs that put pods in a given order, with as few of them changed as can be.

use std::ops::Range;

/// A pod without a cost counts as 0, and so goes after all of these.
const COSTS: Range<i32> = -2_000_000..0;
/// Leaves room for pods that are put between two others later.
const STEP: i32 = 1000;

/// Rising costs for pods that have these at present.
pub(super) fn in_order(present: &[Option<i32>]) -> Vec<i32> {
    let afresh = || (0..).map(|turn| COSTS.start / 2 + turn * STEP).take(present.len()).collect();
    keeping(present).unwrap_or_else(afresh)
}

/// Keeps each cost that is above those before it. `None` if there is no cost to keep, or no room beside them.
fn keeping(present: &[Option<i32>]) -> Option<Vec<i32>> {
    let mut costs: Vec<i32> = Vec::new();
    for (turn, cost) in present.iter().enumerate() {
        let Some(cost) = cost.filter(|cost| COSTS.contains(cost) && costs.last() < Some(cost)) else { continue };
        let before = (turn - costs.len()) as i32;
        let step = costs.last().map_or(STEP, |last| (cost - last) / (before + 1));
        costs.extend((0..=before).rev().map(|steps| cost - steps * step));
    }
    let last = *costs.last()?;
    costs.extend((1..).map(|steps| last + steps * STEP).take(present.len() - costs.len()));
    (costs.is_sorted_by(|a, b| a < b) && costs.iter().all(|cost| COSTS.contains(cost))).then_some(costs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_that_are_in_order_are_kept() {
        let cases: [(&[Option<i32>], &[i32]); 6] = [
            (&[None, None], &[-1_000_000, -999_000]),
            (&[None, Some(-5000), None], &[-6000, -5000, -4000]),
            (&[Some(-9000), None, None, Some(-6000)], &[-9000, -8000, -7000, -6000]),
            (&[Some(-5000), Some(-9000)], &[-5000, -4000]),
            (&[Some(-2), None, Some(-1)], &[-1_000_000, -999_000, -998_000]),
            (&[Some(i32::MIN), Some(i32::MAX)], &[-1_000_000, -999_000]),
        ];
        for (present, expected) in cases {
            assert_eq!(in_order(present), expected, "{present:?}");
        }
    }
}
