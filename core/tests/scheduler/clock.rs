use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tourbillon::{Durability, Error, Wait};

use crate::{HOUR, MICROSECOND, Rig, start, unaided, woken};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[test]
fn very_long_delays_wait_exactly_also_across_a_restart() {
    let ms = Duration::from_millis;
    for delay in [
        ms((1 << 32) - 1),
        ms(1 << 32),
        ms((1 << 32) + 1),
        3 * YEAR,
        100 * YEAR,
    ] {
        let mut rig = Rig::new();
        rig.scheduler
            .schedule_after(Duration::MAX, "never")
            .unwrap();
        rig.scheduler.schedule_after(delay, "late").unwrap();
        rig.reopen();
        assert_eq!(rig.due_after(delay).payload(), b"late");
        assert!(rig.is_quiet());
    }
}

#[test]
fn a_deadline_between_ticks_rounds_up() {
    let rig = Rig::new();
    let edge = start() + MICROSECOND;
    for (deadline, payload) in [
        (edge + Duration::from_nanos(1), "after"),
        (edge - Duration::from_nanos(1), "before"),
        (edge, "on"),
    ] {
        rig.scheduler.schedule_at(deadline, payload).unwrap();
    }
    let taken = [
        rig.due_after(MICROSECOND),
        rig.due(),
        rig.due_after(MICROSECOND),
    ];
    assert_eq!(
        taken.each_ref().map(|d| d.payload()),
        [&b"before"[..], b"on", b"after"]
    );
}

#[test]
fn a_time_before_the_epoch_is_due_at_once() {
    let rig = Rig::new();
    rig.scheduler.schedule_at(UNIX_EPOCH - YEAR, "old").unwrap();
    assert_eq!(rig.due().deadline(), UNIX_EPOCH);
    assert_eq!(rig.scheduler.stats().lag.count(), 1);
}

#[test]
fn after_years_of_idling_a_new_record_waits_its_delay() {
    let rig = Rig::new();
    rig.clock.advance(7 * YEAR);
    rig.scheduler
        .schedule_after(Duration::from_secs(10), "x")
        .unwrap();
    assert_eq!(rig.due_after(Duration::from_secs(10)).lag(), Duration::ZERO);
}

#[test]
fn a_step_back_delays_records_and_a_step_forward_wakes_the_receiver() {
    let rig = Rig::new();
    rig.scheduler.schedule_at(start(), "was due").unwrap();
    rig.scheduler.schedule_at(start() + HOUR, "later").unwrap();
    rig.clock.set(start() - HOUR);
    rig.scheduler
        .schedule_after(MICROSECOND, "meanwhile")
        .unwrap();
    rig.due_after(MICROSECOND).ack().unwrap();
    rig.due_after(HOUR - MICROSECOND).ack().unwrap();
    thread::scope(|scope| {
        let receiver = scope.spawn(|| woken(&rig.scheduler));
        rig.clock.set(start() + 3 * HOUR);
        assert_eq!(receiver.join().unwrap().lag(), 2 * HOUR);
    });
}

#[test]
fn a_receiver_that_waits_for_a_far_record_wakes_for_a_nearer_one() {
    for wait in [Wait::Sleep, Wait::Spin] {
        let scheduler = unaided().wait(wait).open("").unwrap();
        scheduler.schedule_after(HOUR, "far").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| (0..20).for_each(|_| woken(&scheduler).ack().unwrap()));
            for _ in 0..20 {
                scheduler
                    .schedule_after(Duration::from_millis(1), "near")
                    .unwrap();
                let started = std::time::Instant::now();
                while scheduler.len() > 1 && started.elapsed() < crate::PATIENCE {
                    thread::yield_now();
                }
            }
        });
    }
}

#[test]
fn on_the_system_clock_all_records_fire_and_none_early_among_many_far_ones() {
    let scheduler = unaided().open("").unwrap();
    let now = SystemTime::now();
    scheduler
        .schedule_batch((0..100_000).map(|n| (now + HOUR + n * MICROSECOND, [])))
        .unwrap();
    let near = (0..200).map(|n| SystemTime::now() + Duration::from_nanos(n * 100_003));
    let near: Vec<_> = near.collect();
    scheduler
        .schedule_batch(near.iter().map(|&deadline| (deadline, "near")))
        .unwrap();
    for deadline in near {
        let delivery = woken(&scheduler);
        assert!(deadline <= delivery.deadline() && delivery.deadline() <= SystemTime::now());
        delivery.ack().unwrap();
    }
    assert!(
        scheduler
            .recv_timeout(Duration::from_millis(1))
            .unwrap()
            .is_none()
    );
    assert_eq!(scheduler.stats().lag.count(), 200);
}

#[test]
fn options_that_cannot_work_are_refused_by_name() {
    let interval = Duration::ZERO;
    for (builder, name) in [
        (unaided().max_wait(Duration::ZERO), "max_wait"),
        (
            unaided().durability(Durability::Buffered { interval }),
            "interval",
        ),
        (unaided().max_disk_bytes(10), "max_disk_bytes"),
        (unaided().max_payload_bytes(usize::MAX), "max_payload_bytes"),
    ] {
        let error = builder.open("").unwrap_err();
        assert!(matches!(error, Error::InvalidOption { .. }) && error.to_string().contains(name));
    }
}
