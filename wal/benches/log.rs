//! Appending to the log, and reading it back.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{BenchmarkId, Criterion, Throughput};
use tempfile::TempDir;
use tourbillon_wal::{Batch, Directory, Log, Options};

fn open(dir: &TempDir) -> Log {
    let directory = Arc::new(Directory::create(dir.path()).unwrap());
    Log::open(directory, Options::default(), |_, _| Ok(())).unwrap()
}

fn batch_of(entries: u64) -> Batch {
    let mut batch = Batch::new();
    (0..entries).for_each(|_| batch.push(&[&[7; 100]]));
    batch
}

fn append(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append");
    for (name, entries) in [
        ("buffered", 1),
        ("synced", 1),
        ("synced", 1_000),
        ("synced", 20_000),
    ] {
        let dir = TempDir::new().unwrap();
        let (log, mut batch) = (open(&dir), batch_of(entries));
        group.throughput(Throughput::Elements(entries));
        group.bench_function(BenchmarkId::new(name, entries), |bencher| {
            bencher.iter(|| {
                let (_, location) = log.append(&mut batch, 0).unwrap();
                if name == "synced" {
                    log.sync().unwrap();
                }
                if location.offset < 100 {
                    log.delete_oldest().unwrap();
                }
            });
        });
    }
}

fn replay(criterion: &mut Criterion) {
    const ENTRIES: u64 = 1_000_000;
    let dir = TempDir::new().unwrap();
    open(&dir).append(&mut batch_of(ENTRIES), 0).unwrap();
    let mut group = criterion.benchmark_group("replay");
    group
        .throughput(Throughput::Elements(ENTRIES))
        .sample_size(10);
    group.bench_function("1M", |bencher| bencher.iter(|| black_box(open(&dir))));
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    append(&mut criterion);
    replay(&mut criterion);
    criterion.final_summary();
}
