//! A slow check of everything that the fast code relies on.

use std::collections::HashMap;

use crate::wheel::Wheel;
use crate::wheel::bucket::{Bucket, CROWDED};
use crate::wheel::slot::Slot;

/// What a walk over the hierarchy found.
#[derive(Default)]
pub struct Census {
    pub stored: usize,
    pub depth: usize,
    pub largest_bucket: usize,
    /// The bounds of the buckets, from first to last.
    bounds_us: Vec<(u64, u64)>,
}

/// Panics if the wheel is inconsistent.
pub fn check<T>(wheel: &Wheel<T>) -> Census {
    let mut census = Census::default();
    check_slot(&wheel.root, 0, &mut census);
    assert!(census.bounds_us.is_sorted_by(|a, b| a.1 < b.0));
    let earliest_us = census.bounds_us.first().map_or(u64::MAX, |first| first.0);
    assert_eq!(wheel.root_earliest_us, earliest_us);
    assert!(!wheel.front.covers(earliest_us));
    assert!(wheel.front.len() <= 3 * CROWDED);
    census.stored += wheel.front.len();
    assert_eq!(census.stored, wheel.len() + wheel.dead);
    assert!(wheel.dead <= 2 * wheel.len() + 2 * CROWDED);
    census
}

fn check_slot<T>(slot: &Slot<T>, depth: usize, census: &mut Census) {
    census.depth = census.depth.max(depth);
    match slot {
        Slot::Bucket(bucket) => check_bucket(bucket, census),
        Slot::Dial(dial) => {
            assert!(depth < 16, "there are only sixteen digits");
            assert!(!dial.slots.iter().all(Slot::is_empty));
            for (index, slot) in dial.slots.iter().enumerate() {
                let first = census.bounds_us.len();
                check_slot(slot, depth + 1, census);
                for &(earliest_us, latest_us) in &census.bounds_us[first..] {
                    assert_eq!(dial.scale.index(earliest_us), Some(index));
                    assert_eq!(dial.scale.index(latest_us), Some(index));
                }
            }
        }
    }
}

fn check_bucket<T>(bucket: &Bucket<T>, census: &mut Census) {
    assert_eq!(bucket.len(), bucket.chunks().map(Vec::len).sum());
    if bucket.is_empty() {
        assert_eq!((bucket.earliest_us, bucket.latest_us), (u64::MAX, 0));
        return;
    }
    assert!(bucket.len() <= 3 * CROWDED || bucket.is_one_instant());
    let mut last_arrivals = HashMap::new();
    for timer in bucket.chunks().flatten() {
        assert!((bucket.earliest_us..=bucket.latest_us).contains(&timer.deadline_us));
        assert!(last_arrivals.insert(timer.deadline_us, timer.arrival) < Some(timer.arrival));
    }
    census.stored += bucket.len();
    census.largest_bucket = census.largest_bucket.max(bucket.len());
    let bounds_us = (bucket.earliest_us, bucket.latest_us);
    census.bounds_us.push(bounds_us);
}
