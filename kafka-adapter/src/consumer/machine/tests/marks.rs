use super::*;

fn manual() -> Rig {
    let mut rules = rules(1);
    rules.routes[0].manual_marks = true;
    rules.routes[0].dead_letter_topic = Some("a-dlt".into());
    Rig::new(rules, &[A0])
}

#[test]
fn a_manual_route_commits_as_far_as_the_highest_mark_however_late_it_comes() {
    let mut rig = manual();
    rig.fetch(A0, 0..5);
    let seen = rig.handle(|_| Ok(()));
    assert_eq!((rig.commit(), rig.commit()), (vec![], vec![]));
    seen[2].mark_handled();
    seen[0].mark_handled();
    assert_eq!(rig.commit(), [(A0, 3)]);
    seen[4].mark_handled();
    assert_eq!(rig.commit(), [(A0, 5)]);
    assert_eq!(rig.machine.next_action_in_us(rig.now), None);
}

#[test]
fn a_mark_made_in_the_hook_is_committed() {
    let mut rig = manual();
    rig.fetch(A0, 0..5);
    let seen = rig.handle(|_| Ok(()));
    rig.machine.handle_revoked(vec![A0], false, rig.now);
    next_action!(rig, Action::RevokeHook(progress) if progress[0].last_handled == Some(4));
    seen[4].mark_handled();
    next_action!(rig, Action::Commit(offsets) if offsets == [(A0, 5)]);
}

#[test]
fn a_mark_from_an_earlier_ownership_commits_nothing() {
    let mut rig = manual();
    rig.fetch(A0, 0..5);
    let seen = rig.handle(|_| Ok(()));
    rig.machine.handle_revoked(vec![A0], false, rig.now);
    rig.actions();
    rig.machine.handle_assigned(A0, None, rig.now);
    rig.fetch(A0, 0..5);
    rig.handle_all();
    seen[4].mark_handled();
    assert_eq!(rig.commit(), []);
}

#[test]
fn a_dead_letter_does_not_commit_unmarked_records_before_it() {
    let mut rig = manual();
    rig.fetch(A0, 0..2);
    rig.handle(|record| fails_at(1)(record).map_err(|_| HandlerError::permanent("bad")));
    let ticket = next_action!(rig, Action::DeadLetter { ticket, .. } => ticket);
    rig.stored(ticket, Ok(()));
    assert_eq!(rig.commit(), []);
}

#[test]
fn a_mark_reaches_past_the_dead_letters_right_behind_it() {
    let mut rig = manual();
    rig.fetch(A0, 0..6);
    let mut buffered = Vec::new();
    for _ in 0..3 {
        rig.handle(|record| {
            if [2, 3, 5].contains(&record.offset()) {
                return Err(HandlerError::permanent("bad"));
            }
            buffered.push(record.clone());
            Ok(())
        });
        let ticket = next_action!(rig, Action::DeadLetter { ticket, .. } => ticket);
        rig.stored(ticket, Ok(()));
    }
    for (record, committed) in buffered.iter().zip([1, 4, 6]) {
        record.mark_handled();
        assert_eq!(rig.commit(), [(A0, committed)]);
    }
    assert_eq!(rig.machine.next_action_in_us(rig.now), None);
}

#[test]
fn a_failure_after_a_mark_is_reported_and_the_mark_stands() {
    let mut rig = manual();
    rig.fetch(A0, 0..2);
    rig.handle(|record| {
        record.mark_handled();
        fails_at(1)(record)
    });
    rig.fetch(A0, 2..4);
    let handout = rig.take(Shape::Batch).unwrap();
    handout.records()[1].mark_handled();
    rig.finish(handout, Err("no".into()));
    assert_eq!(rig.commit(), [(A0, 4)]);
    let failed = rig.events.iter().map(|event| match event {
        Event::FailedAfterMark { record, .. } => record.offset(),
        other => panic!("{other}"),
    });
    assert!(failed.eq([1, 3]));
}
