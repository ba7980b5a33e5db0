//! Sorts a bucket by counting, at a fraction of the cost of comparing.

use std::ops::RangeInclusive;

/// Below this many items, setting up the counts costs more than comparing.
const FEW: usize = 16;
const MAX_DIGIT_BITS: u32 = 9;

type Counts = [u32; 1 << MAX_DIGIT_BITS];

/// Sets `order` to the indexes of `items`, by key and then by index. All keys lie within `bounds`.
///
/// Each item becomes one word: its *rank*, which is the top two digits of its key, above its
/// index. Two counting passes sort the words. Ranks far outnumber items, so few items share one,
/// and only those are compared.
pub(super) fn sort_indexes<I>(
    items: &[I],
    key: impl Fn(&I) -> u64,
    bounds: RangeInclusive<u64>,
    order: &mut Vec<u32>,
) {
    order.clear();
    if items.len() < FEW {
        order.extend(0..items.len() as u32);
        order.sort_by_key(|&index| key(&items[index as usize]));
        return;
    }
    let (least, greatest) = bounds.into_inner();
    let key_bits = bit_width(greatest - least);
    let index_bits = bit_width(items.len() as u64 - 1);
    let digit_bits = (index_bits / 2 + 3)
        .min((u32::BITS - index_bits) / 2)
        .min(key_bits.div_ceil(2))
        .min(MAX_DIGIT_BITS);
    let unranked_bits = key_bits.saturating_sub(2 * digit_bits);
    let index_of = |word: u32| word & ((1 << index_bits) - 1);

    order.extend(items.iter().enumerate().map(|(index, item)| {
        let rank = (key(item) - least) >> unranked_bits;
        (rank as u32) << index_bits | index as u32
    }));
    if order.is_sorted_by(|a, b| a > b) {
        order.reverse();
    } else if !order.is_sorted() {
        sort_by_two_digits(order, index_bits, digit_bits);
    }
    if unranked_bits > 0 {
        for tied in order.chunk_by_mut(|a, b| (a ^ b) >> index_bits == 0) {
            tied.sort_unstable_by_key(|&word| (key(&items[index_of(word) as usize]), word));
        }
    }
    for word in order {
        *word = index_of(*word);
    }
}

/// A stable sort by the two digits that lie above the lowest `shift` bits.
fn sort_by_two_digits(words: &mut [u32], shift: u32, digit_bits: u32) {
    let mask = ((1 << digit_bits) - 1) % (1 << MAX_DIGIT_BITS);
    let low = |word: u32| (word >> shift) as usize & mask;
    let high = |word: u32| (word >> (shift + digit_bits)) as usize & mask;
    let (mut lows, mut highs): (Counts, Counts) = ([0; _], [0; _]);
    for &word in &*words {
        lows[low(word)] += 1;
        highs[high(word)] += 1;
    }
    let mut by_low = vec![0; words.len()];
    deal(words, &mut by_low, &mut lows[..=mask], low);
    deal(&by_low, words, &mut highs[..=mask], high);
}

/// Copies words in order of one digit, given how many have each value of it.
#[inline]
fn deal(from: &[u32], to: &mut [u32], counts: &mut [u32], digit: impl Fn(u32) -> usize) {
    let mut start = 0;
    for count in &mut *counts {
        start += std::mem::replace(count, start);
    }
    for &word in from {
        let next = &mut counts[digit(word)];
        to[*next as usize] = word;
        *next += 1;
    }
}

fn bit_width(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_stable_sort_at_every_size_and_spread() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut order = Vec::new();
        for len in [0, 1, 15, 16, 17, 100, 1_024, 1_025, 20_000] {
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
