use std::assert_matches;

use super::*;

fn last_handled(progress: &[Progress]) -> Vec<Option<i64>> {
    progress
        .iter()
        .map(|partition| partition.last_handled)
        .collect()
}

/// Sleeps as the machine asks until it has an action.
fn wait_for_action(rig: &mut Rig) -> Action {
    loop {
        if let Some(action) = rig.action() {
            return action;
        }
        rig.pass(rig.machine.next_action_in_us(rig.now).unwrap());
    }
}

#[test]
fn a_rebalance_in_mid_batch_commits_what_was_handled_and_nothing_else() {
    let mut rig = Rig::new(rules(1), &[A0, A1]);
    rig.fetch(A0, 0..5);
    rig.fetch(A1, 10..12);
    let mut handout = rig.take(Shape::Mixed).unwrap();
    let mut seen = Vec::new();
    while let Some(record) = handout.next_record() {
        seen.push(record.offset());
        if seen.len() == 2 {
            rig.machine.handle_revoked(vec![A0], false, rig.now);
        }
        assert!(rig.action().is_none());
        handout.finish_record(Ok(()));
    }
    assert_eq!(seen, [0, 1]);
    rig.give_back(handout);
    next_action!(rig, Action::RevokeHook(progress) if last_handled(&progress) == [Some(1)]);
    next_action!(rig, Action::Commit(offsets) if offsets == [(A0, 2)]);
    assert!(rig.action().is_none());
    rig.machine.handle_committed(Ok(()), rig.now);
    next_action!(rig, Action::Release(partitions) if partitions == [A0]);
    assert_eq!(rig.handle_all(), [10, 11]);
    assert_eq!(rig.machine.stats().look_ahead_bytes, 0);
}

#[test]
fn hooks_run_when_nothing_was_consumed_and_nothing_is_committed() {
    let mut rig = Rig::new(rules(1), &[A0, A1]);
    rig.machine.handle_revoked(vec![A0], false, rig.now);
    next_action!(rig, Action::RevokeHook(progress) if last_handled(&progress) == [None]);
    next_action!(rig, Action::Release(_));
    rig.machine.handle_shutdown(rig.now);
    next_action!(rig, Action::ShutdownHook(progress) if last_handled(&progress) == [None]);
    next_action!(rig, Action::Close(left) if left == Leftovers::default());

    let mut never_assigned = Rig::new(rules(1), &[]);
    never_assigned.machine.handle_shutdown(rig.now);
    next_action!(never_assigned, Action::ShutdownHook(progress) if progress.is_empty());
}

#[test]
fn a_lost_partition_is_released_at_once_with_no_commit() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..5);
    let handout = rig.take(Shape::Batch).unwrap();
    handout.records()[0].mark_handled();
    rig.machine.handle_revoked(vec![A0], true, rig.now);
    next_action!(rig, Action::RevokeHook(progress) if progress[0].lost);
    next_action!(rig, Action::Release(_));
    rig.finish(handout, Ok(()));
    assert_eq!(rig.commit(), []);
}

#[test]
fn a_partition_that_comes_back_waits_for_its_old_handler() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..2);
    let old = rig.take(Shape::Batch).unwrap();
    rig.machine.handle_revoked(vec![A0], true, rig.now);
    rig.actions();
    rig.machine.handle_assigned(A0, None, rig.now);
    rig.fetch(A0, 0..2);
    assert_eq!(rig.handle_all(), NOTHING);
    rig.finish(old, Ok(()));
    assert_eq!(rig.handle_all(), [0, 1]);
}

#[test]
fn a_paused_partition_is_resumed_before_it_is_released() {
    let mut rules = rules(1);
    (rules.look_ahead_bytes, rules.routes[0].delay) = (1, Duration::from_secs(60));
    let mut rig = Rig::new(rules, &[A0]);
    rig.fetch(A0, 0..2);
    rig.machine.handle_revoked(vec![A0], false, rig.now);
    let actions = rig.actions();
    assert_matches!(
        actions[..],
        [
            Action::Pause(A0),
            Action::RevokeHook(_),
            Action::Resume(A0, _),
            Action::Release(_)
        ]
    );
    rig.pass(HOUR);
    assert_eq!(rig.handle_all(), NOTHING);
}

/// Two records are handled, and this many commits of them are refused before one succeeds.
fn events_after_refusals(refusals: usize) -> Vec<Event> {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..2);
    rig.handle_all();
    for _ in 0..refusals {
        assert_matches!(wait_for_action(&mut rig), Action::Commit(offsets) if offsets == [(A0, 2)]);
        rig.machine.handle_committed(Err("busy".into()), rig.now);
    }
    assert_eq!(rig.commit(), [(A0, 2)]);
    rig.pass(HOUR);
    rig.actions();
    rig.events
}

#[test]
fn a_refused_commit_is_tried_again_and_reported_once_if_that_persists() {
    assert!(events_after_refusals(3).is_empty());
    let events = events_after_refusals(20);
    assert_matches!(&events[..], [Event::Trouble { cause, .. }] if cause == "busy");
}

#[test]
fn handouts_wait_for_a_commit_that_is_overdue_and_that_is_reported() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..1);
    rig.handle_all();
    assert_matches!(wait_for_action(&mut rig), Action::Commit(_));
    rig.pass(5 * SECOND - 1);
    rig.fetch(A0, 1..2);
    assert_eq!(rig.handle_all(), [1]);
    rig.pass(1);
    rig.fetch(A0, 2..3);
    assert_eq!(rig.handle_all(), NOTHING);
    rig.actions();
    assert_matches!(rig.events[..], [Event::Trouble { .. }]);
    assert_eq!(rig.machine.stats().troubles, 1);
    rig.machine
        .handle_committed(Err("illegal generation".into()), rig.now);
    assert_eq!(rig.handle_all(), [2]);
}

#[test]
fn a_group_that_starts_at_the_end_commits_where_that_was() {
    let mut rules = rules(1);
    (rules.starts_at_end, rules.routes[0].delay) = (true, Duration::from_secs(3600));
    let mut rig = Rig::new(rules, &[]);
    rig.machine.handle_assigned(A0, None, rig.now);
    rig.machine.handle_assigned(A1, None, rig.now);
    rig.fetch(A0, 0..100);
    rig.machine
        .handle_drained(A1, None, Watermarks { low: 0, high: 8 }, rig.now);
    next_action!(rig, Action::Commit(offsets) if offsets == [(A0, 0), (A1, 8)]);
    rig.machine.handle_committed(Ok(()), rig.now);
    rig.machine
        .handle_drained(A1, None, Watermarks { low: 0, high: 9 }, rig.now);
    assert_eq!(rig.commit(), []);
    // The broker's description can run ahead of the records.
    rig.fetch(A1, 7..9);
    assert_eq!(rig.commit(), [(A1, 7)]);
}

#[test]
fn a_shutdown_that_abandons_a_handler_says_so() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..2);
    let _stuck = rig.take(Shape::Batch).unwrap();
    rig.machine.handle_shutdown(rig.now);
    assert_matches!(wait_for_action(&mut rig), Action::ShutdownHook(_));
    next_action!(rig, Action::Close(left) if left.unfinished == 1);
    assert_matches!(rig.events[..], [Event::Abandoned(_)]);
}

#[test]
fn a_backlog_gets_eight_handlers_however_many_routes_are_idle() {
    let partitions: Vec<_> = (0..9).map(|index| Partition { route: 0, index }).collect();
    let mut rig = Rig::new(rules(10), &partitions);
    for &partition in &partitions {
        rig.fetch(partition, 0..1);
    }
    assert_eq!(std::iter::from_fn(|| rig.take(Shape::Batch)).count(), 8);
}

#[test]
fn shutdown_ends_in_time_with_a_stuck_handler_a_silent_broker_and_a_rebalance_under_way() {
    let mut rig = Rig::new(rules(1), &[A0, A1]);
    rig.fetch(A0, 0..2);
    rig.fetch(A1, 0..2);
    let stuck = rig.take(Shape::Mixed).unwrap();
    stuck
        .records()
        .iter()
        .step_by(2)
        .for_each(Record::mark_handled);
    rig.machine.handle_revoked(vec![A0], false, rig.now);
    rig.machine.handle_shutdown(rig.now);
    let mut hooks = 0;
    let uncommitted = loop {
        match wait_for_action(&mut rig) {
            Action::RevokeHook(_) | Action::ShutdownHook(_) => hooks += 1,
            Action::Close(left) => break left.uncommitted,
            _ => {}
        }
    };
    assert_eq!((hooks, uncommitted), (2, 1));
    assert!(rig.now.steady_us < 20 * SECOND);
}

#[test]
fn a_step_of_the_clock_does_not_cut_a_rebalance_short() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..2);
    let _in_hand = rig.take(Shape::Batch).unwrap();
    rig.machine.handle_revoked(vec![A0], false, rig.now);
    rig.now.wall_us += HOUR;
    assert!(rig.action().is_none());
}

#[test]
fn a_slow_handler_gets_batches_that_fit_and_a_recovered_one_full_batches() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..10_000);
    let mut batch_taking = |us_per_record: u64| {
        let handout = rig.take(Shape::Mixed).unwrap();
        let records = handout.records().len();
        rig.pass(records as u64 * us_per_record);
        rig.finish(handout, Ok(()));
        records
    };
    let sizes = [2 * SECOND, HOUR, 2 * SECOND].map(&mut batch_taking);
    // Half of the shutdown timeout is 10 s.
    assert_eq!(sizes, [500, 5, 1]);
    assert_eq!([MS; 20].map(&mut batch_taking)[19], 500);
}

#[test]
fn a_handler_that_hangs_is_reported_once() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..1);
    let _stuck = rig.take(Shape::Slice).unwrap();
    for _ in 0..400 {
        rig.commit();
    }
    assert_matches!(rig.events[..], [Event::Stalled(_)]);
}
