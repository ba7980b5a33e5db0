//! Sorts a bucket by counting, at a fraction of the cost of comparing.

use std::ops::RangeInclusive;

/// Below this many items, setting up the counts costs more than comparing.
const FEW: usize = 16;
/// Ranks have this many more bits than indexes, so that few items share one.
const SPARE_RANK_BITS: u32 = 6;
const MAX_DIGIT_BITS: u32 = 11;

/// Sets `order` to the indexes of `items`, by key and then by index. All keys lie within `bounds`.
///
/// An item's *rank* is the top two digits of its key. Two counting passes sort by rank, and only
/// items that share a rank are compared.
pub(super) fn sort_indexes<I>(
    items: &[I],
    key: impl Fn(&I) -> u64,
    bounds: RangeInclusive<u64>,
    order: &mut Vec<u32>,
) {
    let key_at = |&index: &u32| key(&items[index as usize]);
    order.clear();
    order.extend(0..items.len() as u32);
    if items.is_sorted_by_key(&key) {
        return;
    }
    if items.is_sorted_by(|a, b| key(a) > key(b)) {
        return order.reverse();
    }
    if items.len() < FEW {
        return order.sort_by_key(key_at);
    }
    let (least, greatest) = bounds.into_inner();
    let key_bits = (greatest - least).bit_width();
    let rank_bits = (items.len().bit_width() + SPARE_RANK_BITS)
        .min(2 * MAX_DIGIT_BITS)
        .min(key_bits);
    let rank = |item| ((key(item) - least) >> (key_bits - rank_bits)) as u32;
    let ranks: Vec<u32> = items.iter().map(rank).collect();
    sort_by_two_digits(&ranks, rank_bits.div_ceil(2), order);
    if rank_bits < key_bits {
        let ties = order.chunk_by_mut(|&a, &b| ranks[a as usize] == ranks[b as usize]);
        for tied in ties.filter(|tied| tied.len() > 1) {
            tied.sort_by_key(key_at);
        }
    }
}

/// Writes the indexes of `ranks` to `order`, stably sorted by the low digit and then by the high.
fn sort_by_two_digits(ranks: &[u32], digit_bits: u32, order: &mut [u32]) {
    let digits = 1 << digit_bits;
    let low = |number: u32| number as usize & (digits - 1);
    let mut counts = vec![0; 2 * digits];
    let (lows, highs) = counts.split_at_mut(digits);
    for &rank in ranks {
        lows[low(rank)] += 1;
        highs[low(rank >> digit_bits)] += 1;
    }
    // Each index takes its high digit along, so that the second pass reads in sequence too.
    let mut by_low = vec![0; ranks.len()];
    let words = ranks.iter().zip(0..);
    let words = words.map(|(&rank, index)| (low(rank), index << digit_bits | rank >> digit_bits));
    deal(words, lows, &mut by_low);
    let indexes = by_low.iter().map(|&word| (low(word), word >> digit_bits));
    deal(indexes, highs, order);
}

/// Lays numbers out in order of their digits, given how many have each digit.
#[inline]
fn deal(numbers: impl Iterator<Item = (usize, u32)>, counts: &mut [u32], to: &mut [u32]) {
    let mut start = 0;
    for count in &mut *counts {
        start += std::mem::replace(count, start);
    }
    for (digit, number) in numbers {
        let next = counts[digit];
        counts[digit] = next + 1;
        to[next as usize] = number;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_stable_sort_at_every_size_and_spread() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut order = Vec::new();
        for len in [0, 1, 15, 16, 17, 100, 1_024, 1_025, 20_000, 65_536] {
            for spread in [0, 1, 255, 1 << 18, 1 << 40, u64::MAX] {
                // Shifting by a random amount crowds the keys toward the low end.
                let keys: Vec<u64> = (0..len)
                    .map(|_| rng.u64(..=spread) >> rng.u32(..12))
                    .collect();
                sort_indexes(&keys, |&key| key, 0..=spread, &mut order);
                let mut expected: Vec<u32> = (0..len).collect();
                expected.sort_by_key(|&index| keys[index as usize]);
                assert!(order == expected, "{len} keys up to {spread}");
            }
        }
    }
}
