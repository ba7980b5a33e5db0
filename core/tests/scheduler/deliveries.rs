use std::assert_matches;
use std::time::Duration;

use tourbillon::{Batch, Delivery, Error, Found, Retry, RetryPolicy, Scheduler};

use crate::{HOUR, Rig, start};

#[test]
fn a_dropped_delivery_comes_again_after_a_growing_pause() {
    let mut rig = Rig::new();
    rig.scheduler.schedule_at(start(), "x").unwrap();
    drop(rig.due());
    for (attempt, pause_ms) in [(2, 10), (3, 20), (4, 40)] {
        let again = rig.due_after(Duration::from_millis(pause_ms));
        assert_eq!((again.attempt(), again.deadline()), (attempt, start()));
    }
    rig.reopen();
    assert_eq!(rig.due().attempt(), 5);
}

#[test]
fn retries_climb_the_ladder_across_restarts_and_the_last_stays_in_hand() {
    let mut rig = Rig::new();
    let policy = RetryPolicy::ladder([HOUR, 5 * HOUR]);
    let id = rig.scheduler.schedule_at(start(), "x").unwrap();
    let mut delivery = rig.due();
    for step in [HOUR, 5 * HOUR] {
        assert_matches!(delivery.retry(&policy), Ok(Retry::After(delay)) if delay == step);
        rig.reopen();
        delivery = rig.due_after(step);
    }
    let Ok(Retry::Exhausted(last)) = delivery.retry(&policy) else {
        panic!("a fourth attempt was allowed");
    };
    assert_eq!((last.id(), last.attempt(), rig.scheduler.len()), (id, 3, 1));
}

#[test]
fn a_record_that_is_cancelled_or_replaced_in_hand_never_comes_again_whatever_its_holder_does() {
    let endings: [fn(Delivery); 4] = [
        drop,
        |delivery| delivery.ack().unwrap(),
        |delivery| delivery.release().unwrap(),
        |delivery| delivery.retry_after(Duration::ZERO).unwrap(),
    ];
    for (end, is_replaced) in endings
        .into_iter()
        .flat_map(|end| [(end, false), (end, true)])
    {
        let mut rig = Rig::new();
        rig.scheduler.schedule_keyed("key", start(), "old").unwrap();
        let delivery = rig.due();
        let found = match is_replaced {
            true => {
                rig.scheduler
                    .schedule_keyed("key", start() + HOUR, "new")
                    .unwrap()
                    .1
            }
            false => rig.scheduler.cancel_key("key").unwrap(),
        };
        assert_eq!((found, delivery.is_superseded()), (Found::InHand, true));
        end(delivery);
        rig.clock.advance(HOUR / 2);
        assert!(rig.is_quiet());
        rig.reopen();
        let left = rig.scheduler.get_by_key("key").unwrap();
        assert_eq!(
            left.map(|record| record.payload() == b"new"),
            is_replaced.then_some(true)
        );
        assert_eq!(rig.scheduler.len(), usize::from(is_replaced));
    }
}

#[test]
fn cancel_is_true_only_for_a_record_that_nobody_has() {
    let rig = Rig::new();
    let ids = rig
        .scheduler
        .schedule_batch([(start(), "a"), (start(), "b"), (start(), "c")])
        .unwrap();
    let _held = [rig.due(), rig.due()];
    assert!(!rig.scheduler.cancel(ids[0]).unwrap());
    assert_eq!(rig.scheduler.remove(ids[1]).unwrap(), Found::InHand);
    assert!(
        rig.scheduler
            .cancel(format!(" {}\r\n", ids[2]).parse().unwrap())
            .unwrap()
    );
    assert_eq!(rig.scheduler.remove(ids[2]).unwrap(), Found::Nothing);
    assert!(rig.scheduler.is_empty());
}

#[test]
fn a_record_that_is_rescheduled_in_hand_outlives_the_acknowledgement() {
    let rig = Rig::new();
    let id = rig.scheduler.schedule_at(start(), "x").unwrap();
    let delivery = rig.due();
    assert_eq!(
        rig.scheduler.reschedule(id, start() + HOUR).unwrap(),
        Found::InHand
    );
    delivery.ack().unwrap();
    assert_eq!(rig.due_after(HOUR).id(), id);
}

#[test]
fn a_delivery_can_be_acknowledged_together_with_its_successor() {
    let rig = Rig::new();
    rig.scheduler.schedule_at(start(), "first").unwrap();
    let (delivery, mut batch) = (rig.due(), Batch::new());
    batch.ack(delivery.lease());
    batch.schedule(start() + HOUR, "second");
    rig.scheduler.commit(&mut batch).unwrap();
    drop(delivery);
    assert_eq!(rig.due_after(HOUR).payload(), b"second");
}

#[test]
fn a_delivery_outlives_its_scheduler_without_keeping_the_directory() {
    let Rig {
        dir,
        clock,
        scheduler,
    } = Rig::new();
    scheduler.schedule_at(start(), "x").unwrap();
    let delivery = scheduler.recv().unwrap();
    assert!(
        Scheduler::open(&dir)
            .unwrap_err()
            .to_string()
            .contains("locked")
    );
    drop(scheduler);

    let reopened = Rig::open(&dir, &clock);
    assert_eq!(delivery.payload(), b"x");
    assert_matches!(
        std::thread::spawn(|| delivery.ack()).join().unwrap(),
        Err(Error::Closed)
    );
    assert_eq!(reopened.recv().unwrap().attempt(), 1);
}

#[test]
fn debug_output_shows_no_key_or_payload() {
    let rig = Rig::new();
    let mut batch = Batch::new();
    batch.schedule_keyed("secret", start(), "secret");
    let mut shown = format!("{batch:?}");
    rig.scheduler.commit(&mut batch).unwrap();
    shown += &format!("{:?} {:?}", rig.due(), rig.scheduler);
    assert!(
        !shown.contains("secret") && !shown.contains("115, 101"),
        "{shown}"
    );
}

#[test]
fn on_a_full_disk_retries_still_count_and_reach_the_log_once_it_has_room() {
    let dir = tempfile::tempdir().unwrap();
    let clock = tourbillon::ManualClock::new(crate::start());
    let builder = tourbillon::Scheduler::builder().max_disk_bytes(64 << 10);
    let scheduler = builder.clock(clock.clone()).open(&dir).unwrap();
    let failing = scheduler.schedule_after(Duration::ZERO, "failing").unwrap();
    let fill = || scheduler.schedule_after(Duration::MAX, [0; 100]).ok();
    let fillers: Vec<_> = std::iter::from_fn(fill).collect();

    for attempt in 1..=500 {
        let delivery = scheduler.try_recv().unwrap().unwrap();
        assert_eq!(delivery.attempt(), attempt);
        delivery.retry_after(HOUR).unwrap();
        assert!(scheduler.try_recv().unwrap().is_none());
        clock.advance(HOUR);
    }
    for id in fillers {
        scheduler.cancel(id).unwrap();
    }
    while scheduler.queue().maintain().unwrap() {}
    scheduler.close().unwrap();

    let reopened = tourbillon::Scheduler::open(&dir).unwrap();
    let record = reopened.get(failing).unwrap().unwrap();
    assert_eq!((record.attempt(), record.deadline()), (501, clock.now()));
}

#[test]
fn ack_all_removes_each_record_from_its_own_scheduler_unless_it_was_rescheduled() {
    let mut rigs = [Rig::new(), Rig::new()];
    let mut deliveries = Vec::new();
    for rig in &rigs {
        // More than the ring of acknowledgements holds.
        let records = std::iter::repeat_n((start(), "x"), 70_000);
        let ids = rig.scheduler.schedule_batch(records).unwrap();
        let due = rig.scheduler.recv_batch(ids.len(), Duration::ZERO);
        deliveries.extend(due.unwrap());
        rig.scheduler.reschedule(ids[40], start() + HOUR).unwrap();
    }
    Delivery::ack_all(deliveries).unwrap();
    for rig in &mut rigs {
        assert_eq!(rig.scheduler.len(), 1);
        rig.reopen();
        assert_eq!(rig.scheduler.len(), 1);
    }
}
