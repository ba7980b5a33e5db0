use tourbillon::{Found, Limits};

use crate::{Rig, commit, drain, schedule, small_segments};

#[test]
fn after_recovery_and_compaction_a_key_cancels_the_right_record() {
    let mut rig = Rig::new(small_segments());
    for key in ["a", "b", "c", "b"] {
        commit(&rig.queue, |batch| batch.schedule_keyed(key, 7, key));
    }
    rig.reopen();
    rig.compact_everything();
    assert_eq!(
        commit(&rig.queue, |batch| batch.cancel_key("b")).found(),
        [Found::Pending]
    );
    rig.reopen();
    assert_eq!(drain(&rig.queue, 7), ["a", "c"]);
}

#[test]
fn with_descending_deadlines_the_rest_outlast_the_newest() {
    let mut rig = Rig::new(small_segments());
    for deadline_us in [4, 3, 2, 1] {
        schedule(&rig.queue, deadline_us, deadline_us.to_string());
    }
    assert_eq!(drain(&rig.queue, 1), ["1"]);
    rig.compact_everything();
    rig.reopen();
    assert_eq!(drain(&rig.queue, 4), ["2", "3", "4"]);
}

#[test]
fn an_emptied_log_keeps_its_checkpoint_and_never_repeats_an_id() {
    let mut rig = Rig::new(small_segments());
    let first = schedule(&rig.queue, 1, "x");
    commit(&rig.queue, |batch| batch.checkpoint("offset 7"));
    drain(&rig.queue, 1);
    rig.compact_everything();
    rig.reopen();
    assert_eq!(rig.queue.checkpoint().unwrap(), b"offset 7");
    assert!(schedule(&rig.queue, 1, "y") > first);
}

#[test]
fn a_record_in_hand_stays_readable_and_can_be_acknowledged_after_it_is_moved() {
    let mut rig = Rig::new(small_segments());
    schedule(&rig.queue, 1, "held");
    let lease = rig.queue.pop(1).unwrap().unwrap();
    rig.compact_everything();
    assert_eq!(lease.payload(), b"held");
    rig.queue.ack(&lease).unwrap();
    rig.reopen();
    assert!(rig.queue.is_empty());
}

#[test]
fn a_few_far_records_do_not_pin_the_disk() {
    const SEGMENT_BYTES: u64 = 16 << 10;
    let Rig { queue, .. } = Rig::new(Limits {
        segment_bytes: SEGMENT_BYTES,
        ..Limits::default()
    });
    for now_us in 0..1_000 {
        commit(&queue, |batch| {
            batch.schedule(u64::MAX, [0; 100]);
            (0..99).for_each(|_| batch.schedule(now_us, [1; 100]));
        });
        assert_eq!(drain(&queue, now_us).len(), 99);
        while queue.maintain().unwrap() {}
        let usage = queue.usage();
        assert!(
            usage.disk_bytes <= 2 * usage.live_bytes + 6 * SEGMENT_BYTES,
            "{usage:?}"
        );
    }
}

#[test]
fn records_that_leave_half_of_each_segment_unused_are_not_copied_for_ever() {
    let Rig { queue, .. } = Rig::new(small_segments());
    for _ in 0..50 {
        schedule(&queue, 1, [0; 2100]);
    }
    assert!(!queue.maintain().unwrap());
}
