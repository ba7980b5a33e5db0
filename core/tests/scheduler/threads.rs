use std::assert_matches;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use tourbillon::{Durability, Error, Scheduler, Wait};

use crate::{HOUR, MICROSECOND, PATIENCE, Rig, start, unaided, woken};

#[test]
fn each_record_goes_to_one_of_many_receivers_while_the_log_is_compacted() {
    const WRITERS: u32 = 4;
    const EACH: u32 = 2_500;
    let dir = tempfile::tempdir().unwrap();
    let buffered = Durability::Buffered {
        interval: Duration::from_millis(5),
    };
    let builder = Scheduler::builder()
        .durability(buffered)
        .segment_bytes(16 << 10);
    let scheduler = builder.max_wait(HOUR).open(&dir).unwrap();
    let acked = AtomicUsize::new(0);
    let receive = |max| {
        let mut seen = Vec::new();
        while let Ok(deliveries) = scheduler.recv_batch(max, PATIENCE) {
            assert!(!deliveries.is_empty(), "the receivers were not woken");
            for delivery in deliveries {
                let n = u32::from_le_bytes(delivery.payload().try_into().unwrap());
                if n % 7 == 0 && delivery.attempt() == 1 {
                    delivery.retry_after(100 * MICROSECOND).unwrap();
                    continue;
                }
                delivery.ack().unwrap();
                seen.push(n);
                if acked.fetch_add(1, Ordering::SeqCst) + 1 == (WRITERS * EACH) as usize {
                    scheduler.close().unwrap();
                }
            }
        }
        seen
    };
    let mut seen: Vec<_> = thread::scope(|scope| {
        scheduler.schedule_after(HOUR, "far").unwrap();
        for writer in 0..WRITERS {
            let scheduler = &scheduler;
            scope.spawn(move || {
                for n in writer * EACH..(writer + 1) * EACH {
                    scheduler
                        .schedule_after(n % 500 * MICROSECOND, n.to_le_bytes())
                        .unwrap();
                    assert_matches!(scheduler.queue().maintain(), Ok(_) | Err(Error::Closed));
                }
            });
        }
        let receivers = [1, 1, 5, 100].map(|max| scope.spawn(move || receive(max)));
        receivers
            .into_iter()
            .flat_map(|receiver| receiver.join().unwrap())
            .collect()
    });
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..WRITERS * EACH));
    assert_eq!(Scheduler::open(&dir).unwrap().len(), 1);
}

#[test]
fn a_waiting_receiver_sees_a_large_batch_in_order() {
    let scheduler = unaided().wait(Wait::Spin).open("").unwrap();
    thread::scope(|scope| {
        let receiver = scope.spawn(|| woken(&scheduler).id());
        let now = SystemTime::now();
        let ids = scheduler.schedule_batch((0..50_000).map(|n| (now - n * MICROSECOND, [])));
        assert_eq!(receiver.join().unwrap(), *ids.unwrap().last().unwrap());
    });
}

#[test]
fn closing_wakes_every_waiter() {
    for wait in [Wait::Sleep, Wait::Spin] {
        let scheduler = unaided().wait(wait).open("").unwrap();
        thread::scope(|scope| {
            let waiters = [
                scope.spawn(|| scheduler.recv().map(drop)),
                scope.spawn(|| scheduler.recv_timeout(Duration::MAX).map(drop)),
                scope.spawn(|| scheduler.recv_batch(9, HOUR).map(drop)),
                scope.spawn(|| futures::executor::block_on(scheduler.recv_async()).map(drop)),
            ];
            // A timeout also ends while another receiver keeps the watch.
            assert!(
                scheduler
                    .recv_timeout(Duration::from_millis(20))
                    .unwrap()
                    .is_none()
            );
            scheduler.close().unwrap();
            for waiter in waiters {
                assert_matches!(waiter.join().unwrap(), Err(Error::Closed));
            }
        });
        assert_matches!(scheduler.schedule_after(HOUR, "x"), Err(Error::Closed));
        scheduler.close().unwrap();
    }
}

#[test]
fn the_disk_is_given_back_in_the_background() {
    let Rig {
        dir,
        clock,
        scheduler,
    } = Rig::new();
    drop(scheduler);
    let scheduler = Scheduler::builder()
        .clock(clock)
        .segment_bytes(64 << 10)
        .open(&dir)
        .unwrap();
    for _ in 0..100 {
        scheduler.schedule_at(start() + HOUR, "far").unwrap();
        scheduler.schedule_at(start(), [0; 50_000]).unwrap();
        scheduler.recv().unwrap().ack().unwrap();
    }
    let started = Instant::now();
    while scheduler.stats().usage.disk_bytes > 6 * (64 << 10) {
        assert!(started.elapsed() < PATIENCE, "{:?}", scheduler.stats());
        assert!(
            scheduler
                .recv_timeout(Duration::from_millis(5))
                .unwrap()
                .is_none()
        );
    }
    assert_eq!(scheduler.records().count(), 100);
}
