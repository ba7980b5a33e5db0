use std::assert_matches;

use super::*;

fn with_look_ahead(bytes: usize, partitions: &[Partition]) -> Rig {
    let mut rules = rules(2);
    rules.look_ahead_bytes = bytes;
    rules.max_poll_records = 10;
    Rig::new(rules, partitions)
}

/// Fetches ten records at a time until told to pause, and returns the next offset.
fn fill(rig: &mut Rig, partition: Partition) -> i64 {
    let is_full = |offset: &i64| {
        rig.fetch(partition, *offset - 10..*offset);
        matches!(rig.action(), Some(Action::Pause(paused)) if paused == partition)
    };
    (10..100_000).step_by(10).find(is_full).unwrap()
}

#[test]
fn the_look_ahead_holds_its_bound_however_many_partitions_have_a_backlog() {
    let partitions: Vec<_> = (0..60)
        .map(|index| Partition {
            route: index as usize % 2,
            index,
        })
        .collect();
    let mut rig = with_look_ahead(1 << 20, &partitions);
    for &partition in &partitions {
        fill(&mut rig, partition);
    }
    let stats = rig.machine.stats();
    assert_eq!(stats.paused, 60);
    assert!(
        (1 << 19..(1 << 20) + 60 * 600).contains(&stats.look_ahead_bytes),
        "{stats:?}"
    );
}

#[test]
fn fetching_resumes_where_it_stopped_while_half_the_records_are_left() {
    let mut rig = with_look_ahead(100_000, &[A0]);
    let end = fill(&mut rig, A0);
    let mut handled = 0;
    let resumed = loop {
        let handout = rig.take(Shape::Mixed).unwrap();
        handled += handout.records().len() as i64;
        rig.finish(handout, Ok(()));
        if let Some(Action::Resume(A0, offset)) = rig.action() {
            break offset;
        }
    };
    assert_eq!(resumed, end);
    assert!((handled - end / 2).abs() <= 10);
}

#[test]
fn a_resume_that_was_decided_earlier_does_not_fetch_later_records_again() {
    let mut rig = with_look_ahead(1, &[A0]);
    rig.fetch(A0, 0..10);
    rig.handle_all();
    rig.fetch(A0, 10..20);
    next_action!(rig, Action::Pause(A0));
    next_action!(rig, Action::Resume(A0, 20));
}

#[test]
fn a_record_larger_than_the_look_ahead_still_flows() {
    let mut rig = with_look_ahead(1, &[A0]);
    rig.fetch(A0, 0..1);
    next_action!(rig, Action::Pause(A0));
    assert_eq!(rig.handle_all(), [0]);
    next_action!(rig, Action::Resume(A0, 1));
}

#[test]
fn expiry_is_reported_between_fetches_before_the_first_and_with_no_record_after_it() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..5);
    rig.fetch_stamped(A0, 50..60, 0, Watermarks { low: 50, high: 60 });
    rig.machine.handle_assigned(A1, Some(7), rig.now);
    rig.fetch_stamped(A1, 9..10, 0, Watermarks { low: 9, high: 10 });
    for _ in 0..2 {
        rig.machine
            .handle_drained(A1, Some(10), Watermarks { low: 30, high: 30 }, rig.now);
    }
    rig.actions();
    let expired = rig.events.iter().filter_map(|event| match event {
        Event::Expired { offsets, .. } => Some(offsets.clone()),
        _ => None,
    });
    assert_eq!(expired.collect::<Vec<_>>(), [5..50, 7..9, 10..30]);
    assert_eq!(rig.machine.stats().expired, 67);
}

#[test]
fn gaps_from_compaction_and_markers_and_a_new_groups_start_are_no_expiry() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch_stamped(
        A0,
        100..105,
        0,
        Watermarks {
            low: 100,
            high: 200,
        },
    );
    rig.fetch_stamped(
        A0,
        150..199,
        0,
        Watermarks {
            low: 100,
            high: 200,
        },
    );
    rig.machine.handle_drained(
        A0,
        Some(200),
        Watermarks {
            low: 200,
            high: 200,
        },
        rig.now,
    );
    rig.actions();
    assert!(rig.events.is_empty(), "{:?}", rig.events);
}

#[test]
fn a_record_that_librdkafka_repeats_is_handed_over_once() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..2);
    rig.fetch(A0, 1..2);
    rig.fetch(A0, 1..4);
    assert_eq!(rig.handle_all(), [0, 1, 2, 3]);
}

#[test]
fn a_recreated_log_is_reported_read_and_committed_from_its_start() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 100..101);
    rig.fetch(A0, 0..2);
    assert_eq!(rig.handle_all(), [100, 0, 1]);
    assert_eq!(rig.commit(), [(A0, 2)]);
    assert_matches!(rig.events[..], [Event::Rewound { offset: 0, .. }]);
}
