use std::assert_matches;

use tempfile::TempDir;
use tourbillon::{Batch, Limits, Queue};

use super::*;

struct Parked {
    rig: Rig,
    queue: Queue,
    _folder: TempDir,
}

impl Parked {
    /// Offset 0 of two has failed once and is on disk. Offset 1 is handled.
    fn new(manual_marks: bool) -> Self {
        let mut parked = Self::failed(manual_marks);
        let ticket = parked.apply().unwrap();
        parked.rig.stored(ticket, Ok(()));
        assert_eq!(parked.rig.handle_all(), [1]);
        parked
    }

    fn failed(manual_marks: bool) -> Self {
        let mut rules = rules(1);
        let route = &mut rules.routes[0];
        (route.parks, route.manual_marks) = (true, manual_marks);
        route.dead_letter_topic = Some("a-dlt".into());
        let mut rig = Rig::new(rules, &[A0]);
        rig.fetch(A0, 0..2);
        assert_eq!(offsets(&rig.handle(fails_at(0))), [0]);
        let _folder = TempDir::new().unwrap();
        let queue = Queue::open(_folder.path(), Limits::default()).unwrap();
        Self {
            rig,
            queue,
            _folder,
        }
    }

    fn apply(&mut self) -> Option<Ticket> {
        let chore = next_action!(self.rig, Action::Disk(0, chore) => chore);
        chore.apply(&self.queue).unwrap();
        chore.ticket()
    }

    fn refuse(&mut self) {
        let ticket = next_action!(self.rig, Action::Disk(0, chore) => chore.ticket().unwrap());
        let error = StoreError {
            cause: "full".into(),
            record_refused: false,
        };
        self.rig.stored(ticket, Err(error));
    }

    fn hand_in_due(&mut self) {
        while let Some(lease) = self.queue.pop(self.rig.now.wall_us).unwrap() {
            self.rig.machine.handle_parked(0, lease, self.rig.now);
        }
    }
}

#[test]
fn a_parked_record_is_committed_only_once_the_disk_has_it() {
    let mut parked = Parked::failed(false);
    let ticket = parked.apply().unwrap();
    assert_eq!(parked.rig.commit(), []);
    parked.rig.stored(ticket, Ok(()));
    assert_eq!(parked.rig.commit(), [(A0, 1)]);
}

#[test]
fn a_parked_record_comes_back_whole_with_its_attempts_and_ends_as_a_dead_letter() {
    let mut parked = Parked::new(false);
    parked.hand_in_due();
    assert_eq!(parked.rig.handle_all(), NOTHING);
    assert_eq!(parked.rig.commit(), [(A0, 2)]);
    parked.hand_in_due();
    let record = parked.rig.handle(fails_at(0)).remove(0);
    assert_eq!(
        (record.topic(), record.key(), record.attempt()),
        ("a", Some(&b"key"[..]), 2)
    );
    assert_eq!(record.timestamp(), Some(tourbillon::from_micros(START)));
    let ticket = parked.apply().unwrap();
    parked.rig.stored(ticket, Ok(()));

    parked.rig.pass(2 * SECOND);
    parked.hand_in_due();
    assert_eq!(parked.rig.handle(fails_at(0))[0].attempt(), 3);
    let ticket = next_action!(parked.rig, Action::DeadLetter { ticket, .. } => ticket);
    assert!(parked.rig.action().is_none());
    parked.rig.stored(ticket, Ok(()));
    parked.apply();
    assert_eq!(
        (
            parked.queue.len(),
            parked.rig.machine.stats().look_ahead_bytes
        ),
        (0, 0)
    );
}

#[test]
fn a_record_that_fails_after_a_step_back_is_not_retried_before_its_delay_is_over() {
    let mut rules = rules(1);
    (rules.routes[0].parks, rules.routes[0].delay) = (true, Duration::from_secs(60));
    let mut rig = Rig::new(rules, &[A0]);
    rig.fetch(A0, 0..1);
    rig.pass(60 * SECOND);
    let handout = rig.take(Shape::Batch).unwrap();
    rig.now.wall_us = START;
    rig.finish(handout, Err("no".into()));

    let folder = TempDir::new().unwrap();
    let queue = Queue::open(folder.path(), Limits::default()).unwrap();
    next_action!(rig, Action::Disk(0, chore) => chore.apply(&queue).unwrap());
    let parked = queue.records().next().unwrap().unwrap();
    assert_eq!(parked.deadline_us(), START + 60 * SECOND);
}

#[test]
fn a_record_that_the_disk_refuses_waits_in_its_partition() {
    let mut parked = Parked::failed(false);
    parked.refuse();
    assert_eq!(
        (parked.rig.handle_all(), parked.rig.commit()),
        (vec![], vec![])
    );
    assert_eq!(parked.rig.handle_all(), [0, 1]);
}

#[test]
fn a_parked_record_that_fails_again_on_a_full_disk_waits_in_memory() {
    let mut parked = Parked::new(false);
    parked.rig.commit();
    parked.hand_in_due();
    parked.rig.handle(fails_at(0));
    parked.refuse();

    parked.rig.pass(2 * SECOND - 1);
    assert_eq!((parked.rig.handle_all(), parked.queue.len()), (vec![], 1));
    parked.rig.pass(1);
    assert_eq!(parked.rig.handle(|_| Ok(()))[0].attempt(), 3);
    parked.apply();
    assert_eq!(parked.queue.len(), 0);
}

#[test]
fn on_a_manual_route_a_parked_record_stays_on_disk_until_it_is_marked() {
    let mut parked = Parked::new(true);
    assert_eq!(parked.rig.commit(), [(A0, 1)]);
    parked.hand_in_due();
    let record = parked.rig.handle(|_| Ok(())).remove(0);
    assert_eq!((parked.rig.commit(), parked.queue.len()), (vec![], 1));
    record.mark_handled();
    parked.rig.pass(SECOND);
    parked.apply();
    assert_eq!(parked.queue.len(), 0);
}

#[test]
fn shutdown_returns_unhandled_and_foreign_records_to_the_queue() {
    let mut parked = Parked::new(false);
    let mut batch = Batch::new();
    batch.schedule(START, b"not ours");
    parked.queue.commit(&mut batch).unwrap();
    parked.rig.commit();
    parked.hand_in_due();
    parked.rig.machine.handle_shutdown(parked.rig.now);
    next_action!(parked.rig, Action::ShutdownHook(_));
    assert_matches!(parked.rig.events.last(), Some(Event::Trouble { .. }));
    parked.apply();
    parked.apply();
    next_action!(parked.rig, Action::Close(left) if left == Leftovers::default());
    let usage = parked.queue.usage();
    assert_eq!((parked.queue.len(), usage.in_hand), (2, 0));
}
