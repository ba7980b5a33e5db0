use tourbillon::{Found, Limits};

use crate::{Rig, commit, drain, schedule};

#[test]
fn of_two_records_due_together_the_second_can_be_cancelled_after_the_first_is_taken() {
    let Rig { queue, .. } = Rig::new(Limits::default());
    let ids = [schedule(&queue, 5, "first"), schedule(&queue, 5, "second")];
    assert_eq!(queue.pop(5).unwrap().unwrap().id(), ids[0]);
    assert_eq!(
        commit(&queue, |batch| batch.cancel(ids[1])).found(),
        [Found::Pending]
    );
    assert!(queue.pop(u64::MAX).unwrap().is_none());
}

#[test]
fn cancelling_a_record_that_has_fired_leaves_its_successor_also_across_a_restart() {
    let mut rig = Rig::new(Limits::default());
    let fired = schedule(&rig.queue, 1, "a");
    assert_eq!(drain(&rig.queue, 1), ["a"]);
    schedule(&rig.queue, 2, "b");
    commit(&rig.queue, |batch| batch.cancel(fired));
    rig.reopen();
    schedule(&rig.queue, 3, "c");
    assert_eq!(
        commit(&rig.queue, |batch| batch.cancel(fired)).found(),
        [Found::Nothing]
    );
    assert_eq!(drain(&rig.queue, 3), ["b", "c"]);
}

#[test]
fn released_records_return_to_their_places_in_whatever_order_they_are_released() {
    let Rig { queue, .. } = Rig::new(Limits::default());
    for payload in ["a", "b", "c"] {
        schedule(&queue, 5, payload);
    }
    let (a, b) = (
        queue.pop(9).unwrap().unwrap(),
        queue.pop(9).unwrap().unwrap(),
    );
    schedule(&queue, 4, "earlier");
    queue.release(&b).unwrap();
    queue.release(&a).unwrap();
    assert_eq!(drain(&queue, 9), ["earlier", "a", "b", "c"]);
}

#[test]
fn a_lease_does_nothing_in_another_queue() {
    let [one, other] = [(); 2].map(|()| Rig::new(Limits::default()).queue);
    assert_eq!(schedule(&one, 1, "x"), schedule(&other, 1, "y"));
    let (foreign, own) = (one.pop(1).unwrap().unwrap(), other.pop(1).unwrap().unwrap());
    other.ack(&foreign).unwrap();
    assert!(other.holds(&own));
}

#[test]
fn more_acknowledgements_than_the_ring_holds_need_no_sync_between_them() {
    let mut rig = Rig::new(crate::small_segments());
    commit(&rig.queue, |batch| {
        (0..1_000).for_each(|n| batch.schedule_keyed(n.to_string(), n, ""));
    });
    assert_eq!(drain(&rig.queue, 899).len(), 900);
    rig.reopen();
    assert_eq!(rig.queue.len(), 100);
}
