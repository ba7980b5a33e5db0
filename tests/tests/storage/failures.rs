//! A disk that fails once, or fills, under a scheduler.

use std::assert_matches;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use tourbillon::wal::{self, Storage};
use tourbillon::{Batch, Error, Limits, Queue, Scheduler};
use tourbillon_tests::wait_until;

use crate::crashes::small_segments;
use crate::faulty_disk::FaultyDisk;

fn open(disk: &FaultyDisk) -> Queue {
    Queue::open_on(Arc::new(disk.clone()), small_segments()).unwrap()
}

fn confirm(queue: &Queue, payloads: &[&str]) -> Result<(), Error> {
    let mut batch = Batch::new();
    payloads
        .iter()
        .for_each(|payload| batch.schedule(1, payload));
    queue.commit(&mut batch).and_then(|_| queue.sync())
}

fn payloads(storage: Arc<dyn Storage>) -> Vec<String> {
    let queue = Queue::open_on(storage, small_segments()).unwrap();
    let records = queue.records().map(Result::unwrap);
    records
        .map(|record| String::from_utf8_lossy(record.payload()).into())
        .collect()
}

#[test]
fn a_large_batch_that_fails_in_a_later_piece_leaves_nothing() {
    let disk = FaultyDisk::default();
    let queue = open(&disk);
    let large = "x".repeat(1 << 20);
    let mut batch = Batch::new();
    (0..4).for_each(|_| batch.schedule(1, &large));
    confirm(&queue, &["before"]).unwrap();
    // The first write is the header of a segment that has room for it.
    disk.faults().writes_until_tear = Some(3);
    queue.commit(&mut batch).unwrap_err();
    confirm(&queue, &["after"]).unwrap();
    assert!(payloads(disk.after_power_cut()) == ["before", "after"]);
}

#[test]
fn nothing_confirmed_hides_behind_a_write_that_failed_half_way() {
    let disk = FaultyDisk::default();
    let queue = open(&disk);
    confirm(&queue, &["before"]).unwrap();
    disk.faults().writes_until_tear = Some(0);
    confirm(&queue, &["torn!"; 9]).unwrap_err();
    confirm(&queue, &["after"]).unwrap();
    assert_eq!(queue.len(), 2);
    assert_eq!(payloads(disk.after_power_cut()), ["before", "after"]);
}

#[test]
fn a_failed_sync_stops_all_work_and_reopening_leaves_no_hole() {
    let disk = FaultyDisk::default();
    let queue = open(&disk);
    confirm(&queue, &["before"]).unwrap();
    disk.faults().fail_next_sync = true;
    confirm(&queue, &["in doubt"]).unwrap_err();
    for refused in [
        queue.sync(),
        confirm(&queue, &["refused"]),
        queue.pop(1).map(drop),
        queue.close(),
    ] {
        assert_matches!(refused, Err(Error::Log(wal::Error::Poisoned(_))));
    }

    let queue = open(&disk);
    confirm(&queue, &["after"]).unwrap();
    assert_eq!(
        payloads(disk.after_power_cut()),
        ["before", "in doubt", "after"]
    );
}

#[test]
fn a_full_disk_is_an_error_until_draining_frees_it() {
    let disk = FaultyDisk::default();
    disk.faults().capacity_bytes = Some(8 << 20);
    let open = || {
        Scheduler::builder()
            .open_on(Arc::new(disk.clone()))
            .unwrap()
    };
    for _ in 0..3 {
        let scheduler = open();
        let fill = || scheduler.schedule_batch([(UNIX_EPOCH, [7; 10_000]); 4]);
        let refusal = std::iter::repeat_with(fill).find_map(Result::err).unwrap();
        assert_matches!(refusal, Error::Log(wal::Error::DiskFull { .. }));
        let confirmed = scheduler.len();
        assert!(confirmed > 250, "{confirmed}");
        drop(scheduler);

        let scheduler = open();
        for _ in 0..confirmed {
            let delivery = scheduler.try_recv().unwrap().unwrap();
            assert_eq!(delivery.payload(), [7; 10_000]);
            delivery.ack().unwrap();
        }
        assert!(scheduler.is_empty());
    }
}

/// A queue with the default limits, on a disk that is smaller than one of its segments may be.
fn on_a_small_disk(capacity_bytes: u64) -> (FaultyDisk, Queue) {
    let disk = FaultyDisk::default();
    disk.faults().capacity_bytes = Some(capacity_bytes);
    let queue = Queue::open_on(Arc::new(disk.clone()), Limits::default()).unwrap();
    (disk, queue)
}

fn schedule(queue: &Queue, payload_bytes: usize) -> Result<(), Error> {
    let mut batch = Batch::new();
    batch.schedule(1, vec![7; payload_bytes]);
    queue.commit(&mut batch).map(drop)
}

/// Schedules records of 10 kB until one is refused, and returns how many are then pending.
fn fill(queue: &Queue) -> usize {
    let refusal = std::iter::repeat_with(|| schedule(queue, 10_000)).find_map(Result::err);
    assert!(refusal.unwrap().is_full());
    queue.len()
}

fn acknowledge(queue: &Queue, count: usize) {
    for _ in 0..count {
        queue.ack(&queue.pop(1).unwrap().unwrap()).unwrap();
    }
}

#[test]
fn room_that_another_thread_frees_during_a_refusal_is_used() {
    let with_a_dead_segment = || {
        let (disk, queue) = on_a_small_disk(8 << 20);
        fill(&queue);
        acknowledge(&queue, (1 << 20) / 10_000);
        (disk, queue)
    };
    let undisturbed = fill(&with_a_dead_segment().1);

    let (disk, queue) = with_a_dead_segment();
    let refusal = Arc::new(Barrier::new(2));
    disk.faults().pause_when_full = Some(refusal.clone());
    thread::scope(|scope| {
        let filler = scope.spawn(|| fill(&queue));
        refusal.wait();
        disk.faults().calls_left = Some(u32::MAX);
        scope.spawn(|| queue.maintain().unwrap());
        wait_until("compaction to start on the dead segment", || {
            disk.faults().calls_left < Some(u32::MAX)
        });
        refusal.wait();
        assert_eq!(filler.join().unwrap(), undisturbed);
    });
}

#[test]
fn dead_records_in_the_last_segment_do_not_keep_a_drained_disk_full() {
    let (_, queue) = on_a_small_disk(7 << 20);
    // That is through segments of 1 and 2 MiB, and most of one of 4 MiB.
    for _ in 0..650 {
        schedule(&queue, 10_000).unwrap();
        acknowledge(&queue, 1);
        while queue.maintain().unwrap() {}
    }
    schedule(&queue, 2_000_000).unwrap();
}

#[test]
fn a_drained_disk_takes_about_as_much_as_a_new_one_whenever_upkeep_runs() {
    let mut random = fastrand::Rng::with_seed(1);
    for capacity_mib in [4, 7, 8] {
        let (_, queue) = on_a_small_disk(capacity_mib << 20);
        let when_new = fill(&queue);
        for _ in 0..12 {
            acknowledge(&queue, queue.len());
            for _ in 0..random.usize(..300) {
                schedule(&queue, 10_000).unwrap();
                acknowledge(&queue, 1);
                if random.u8(..50) == 0 {
                    queue.maintain().unwrap();
                }
            }
            let again = fill(&queue);
            assert!(again >= when_new * 4 / 5, "{again} of {when_new}");
        }
    }
}

#[test]
fn changes_are_on_disk_when_they_return_and_acknowledgements_follow_unasked() {
    let disk = FaultyDisk::default();
    let scheduler = Scheduler::builder()
        .segment_bytes(4096)
        .open_on(Arc::new(disk.clone()))
        .unwrap();
    scheduler.schedule_at(UNIX_EPOCH, "acked").unwrap();
    let id =
        futures::executor::block_on(scheduler.schedule_after_async(Duration::MAX, "cancelled"));
    assert_eq!(payloads(disk.after_power_cut()), ["acked", "cancelled"]);
    scheduler.cancel(id.unwrap()).unwrap();
    assert_eq!(payloads(disk.after_power_cut()), ["acked"]);

    scheduler.recv().unwrap().ack().unwrap();
    wait_until("the acknowledgement to be synced", || {
        payloads(disk.after_power_cut()).is_empty()
    });
}
