//! The wheel's operations, one at a time. The bench crate races it against other structures.

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput};
use fastrand::Rng;
use tourbillon::{TimerKey, Wheel};

const SPAN_US: u64 = 60_000_000;
const COUNTS: [u64; 3] = [100, 10_000, 1_000_000];

fn filled(count: u64) -> (Wheel<u64>, Vec<TimerKey>) {
    let mut rng = Rng::with_seed(1);
    let mut wheel = Wheel::new(0);
    let keys = (0..count).map(|id| wheel.insert(rng.u64(..SPAN_US), id));
    let keys = keys.collect();
    (wheel, keys)
}

fn insert(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("insert");
    for count in COUNTS {
        group.throughput(Throughput::Elements(count));
        group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
            bencher.iter_batched(|| count, filled, BatchSize::PerIteration);
        });
    }
}

/// Times `empty` on wheels whose keys come in random order.
fn emptying(criterion: &mut Criterion, name: &str, empty: fn(&mut Wheel<u64>, &[TimerKey])) {
    let mut group = criterion.benchmark_group(name);
    for count in COUNTS {
        let setup = || {
            let (wheel, mut keys) = filled(count);
            Rng::with_seed(2).shuffle(&mut keys);
            (wheel, keys)
        };
        group.throughput(Throughput::Elements(count));
        group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
            let size = BatchSize::PerIteration;
            bencher.iter_batched_ref(setup, |(wheel, keys)| empty(wheel, keys), size);
        });
    }
}

/// Each timer that fires is replaced.
fn steady_state(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("pop and insert");
    for count in COUNTS {
        let (mut wheel, _) = filled(count);
        let mut rng = Rng::with_seed(3);
        group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
            bencher.iter(|| {
                let (now_us, id) = wheel.pop(u64::MAX)?;
                Some(wheel.insert(now_us + rng.u64(..SPAN_US), id))
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    insert(&mut criterion);
    emptying(&mut criterion, "cancel", |wheel, keys| {
        for &key in keys {
            black_box(wheel.cancel(key));
        }
    });
    emptying(&mut criterion, "pop", |wheel, _| {
        while black_box(wheel.pop(SPAN_US)).is_some() {}
    });
    steady_state(&mut criterion);
    criterion.final_summary();
}
