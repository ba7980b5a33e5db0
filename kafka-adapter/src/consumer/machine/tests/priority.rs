use super::*;

const ENDLESS: Watermarks = Watermarks {
    low: 0,
    high: i64::MAX,
};

/// Routes with these weights and partition counts, each partition with `records` fetched and more
/// at the broker.
fn backlog(routes: &[(u32, i32)], records: i64, change: impl FnOnce(&mut Rules)) -> Rig {
    let mut rules = rules(routes.len() as u8);
    let mut partitions = Vec::new();
    for (route, &(weight, count)) in routes.iter().enumerate() {
        rules.routes[route].weight = weight;
        partitions.extend((0..count).map(|index| Partition { route, index }));
    }
    change(&mut rules);
    let mut rig = Rig::new(rules, &partitions);
    for partition in partitions {
        rig.fetch_stamped(partition, 0..records, 0, ENDLESS);
    }
    rig
}

fn by_route<const N: usize>(records: &[Record]) -> [usize; N] {
    let route = |record: &Record| usize::from(record.topic().as_bytes()[0] - b'a');
    std::array::from_fn(|index| {
        records
            .iter()
            .filter(|record| route(record) == index)
            .count()
    })
}

fn next_batch<const N: usize>(rig: &mut Rig) -> [usize; N] {
    let Some(handout) = rig.take(Shape::Mixed) else {
        return [0; N];
    };
    let counts = by_route(handout.records());
    rig.finish(handout, Ok(()));
    counts
}

#[track_caller]
fn assert_near<const N: usize>(counts: [usize; N], wanted: [usize; N], tolerance: usize) {
    let is_near = (0..N).all(|route| counts[route].abs_diff(wanted[route]) <= tolerance);
    assert!(is_near, "{counts:?} is not {wanted:?}");
}

/// Handlers of 10 µs a record, as many as the machine allows, until `records` were handed over.
fn run_handlers(rig: &mut Rig, shape: Shape, records: usize) -> Vec<Record> {
    let (mut seen, mut running) = (Vec::new(), Vec::new());
    while seen.len() < records {
        while let Some(handout) = rig.take(shape) {
            seen.extend_from_slice(handout.records());
            running.push((
                rig.now.steady_us + 10 * handout.records().len() as u64,
                handout,
            ));
        }
        running.sort_by_key(|&(end_us, _)| end_us);
        let (end_us, handout) = running.remove(0);
        rig.pass(end_us - rig.now.steady_us);
        rig.finish(handout, Ok(()));
    }
    seen
}

#[test]
fn every_batch_has_each_routes_share_whatever_its_partition_count() {
    let mut rig = backlog(&[(6, 1), (3, 4), (1, 30)], 7_000, |_| {});
    for _ in 0..20 {
        assert_near(next_batch(&mut rig), [300, 150, 50], 2);
    }
}

#[test]
fn handlers_side_by_side_keep_the_shares_in_every_window() {
    for (shape, concurrency) in [
        (Shape::Slice, 1),
        (Shape::Slice, 8),
        (Shape::Batch, 1),
        (Shape::Batch, 8),
    ] {
        let mut rig = backlog(&[(6, 1), (3, 4), (1, 8)], 20_000, |rules| {
            rules.concurrency = concurrency;
        });
        let seen = run_handlers(&mut rig, shape, 25_000);
        for window in seen.windows(10_000).step_by(997) {
            assert_near(by_route(window), [6000, 3000, 1000], 200);
        }
    }
}

#[test]
fn the_light_route_gets_everything_as_soon_as_the_heavy_one_is_idle() {
    let mut rig = backlog(&[(9, 0), (1, 30)], 500, |_| {});
    rig.machine.handle_assigned(A0, None, rig.now);
    rig.fetch(A0, 0..899);
    assert_near(next_batch(&mut rig), [450, 50], 1);
    assert_near(next_batch(&mut rig), [449, 51], 1);
    assert_eq!(next_batch(&mut rig), [0, 500]);
}

#[test]
fn a_route_saves_up_no_share_while_it_is_idle() {
    let mut rig = Rig::new(rules(2), &[A0, B0]);
    rig.fetch(B0, 0..10_000);
    for _ in 0..10 {
        next_batch::<2>(&mut rig);
    }
    rig.fetch(A0, 0..10_000);
    assert_near(next_batch(&mut rig), [250, 250], 1);
}

#[test]
fn a_new_heavy_record_is_first_in_the_next_batch() {
    let mut rig = backlog(&[(9, 0), (1, 1)], 10_000, |_| {});
    next_batch::<2>(&mut rig);
    rig.machine.handle_assigned(A0, None, rig.now);
    rig.fetch(A0, 0..1);
    assert_eq!(rig.take(Shape::Mixed).unwrap().records()[0].topic(), "a");
}

#[test]
fn the_lightest_route_does_not_starve() {
    let mut rig = backlog(&[(10_000, 1), (1, 1)], 40_000, |_| {});
    let light: usize = (0..61).map(|_| next_batch::<2>(&mut rig)[1]).sum();
    assert_eq!(light, 4);
}

#[test]
fn a_route_between_two_fetches_keeps_its_turn_but_not_for_long() {
    let mut rig = backlog(&[(9, 1), (1, 20)], 900, |_| {});
    assert_near(by_route(&rig.handle(|_| Ok(()))), [900, 100], 25);
    rig.fetch_stamped(A0, 900..1800, 0, ENDLESS);
    assert_near(by_route(&rig.handle(|_| Ok(()))), [900, 100], 25);
    assert_eq!(
        rig.machine.next_handout_in_us(rig.now),
        Some(shares::FETCH_GRACE_US)
    );
    rig.pass(shares::FETCH_GRACE_US);
    assert_eq!(next_batch(&mut rig), [0, 500]);
}

#[test]
fn strict_priority_serves_lighter_routes_only_when_heavier_ones_have_nothing() {
    let mut rules = rules(3);
    (
        rules.strict_priority,
        rules.routes[1].weight,
        rules.routes[2].weight,
    ) = (true, 2, 2);
    let c0 = Partition { route: 2, index: 0 };
    let mut rig = Rig::new(rules, &[A0, B0, c0]);
    for partition in [A0, B0, c0] {
        rig.fetch(partition, 0..400);
    }
    assert_eq!(next_batch(&mut rig), [0, 250, 250]);
    assert_eq!(next_batch(&mut rig), [200, 150, 150]);
}

#[test]
fn a_rate_limit_holds_and_leaves_the_rest_to_others() {
    let mut rig = backlog(&[(9, 1), (1, 1)], 1_000, |rules| {
        rules.routes[0].rate_limit = NonZeroU32::new(100);
    });
    assert_eq!(by_route(&rig.handle(|_| Ok(()))), [1, 1000]);
    rig.pass(shares::FETCH_GRACE_US);
    rig.handle_all();
    for _ in 0..100 {
        assert_eq!(rig.machine.next_handout_in_us(rig.now), Some(10 * MS));
        rig.pass(10 * MS);
        assert_eq!(next_batch(&mut rig), [1, 0]);
    }
}

#[test]
fn weights_and_limits_change_while_running() {
    let mut rig = backlog(&[(9, 1), (1, 1)], 10_000, |_| {});
    next_batch::<2>(&mut rig);
    rig.machine.set_weight(0, 1);
    rig.machine.set_weight(1, 4);
    assert_near(next_batch(&mut rig), [100, 400], 4);
    rig.machine.set_rate_limit(1, NonZeroU32::new(1), rig.now);
    assert_eq!(next_batch(&mut rig), [499, 1]);
    rig.machine.set_rate_limit(1, None, rig.now);
    assert_near(next_batch(&mut rig), [100, 400], 6);
}

#[test]
fn a_slow_route_leaves_a_handler_for_each_other_route() {
    let mut rig = backlog(&[(1, 30), (1, 0)], 10, |rules| rules.concurrency = 4);
    let stuck: Vec<_> = std::iter::from_fn(|| rig.take(Shape::Slice)).collect();
    assert_eq!(stuck.len(), 3);
    rig.machine.handle_assigned(B0, None, rig.now);
    rig.fetch(B0, 0..1);
    assert_eq!(rig.take(Shape::Slice).unwrap().records()[0].topic(), "b");
}

#[test]
fn a_heavy_route_with_a_much_slower_handler_does_not_set_the_pace() {
    let mut rig = backlog(&[(9, 1), (1, 1)], 5_000, |_| {});
    let (slow, fast) = (
        rig.take(Shape::Slice).unwrap(),
        rig.take(Shape::Slice).unwrap(),
    );
    rig.finish(fast, Ok(()));
    rig.pass(20 * MS);
    rig.finish(slow, Ok(()));
    let slow = rig.take(Shape::Slice).unwrap();
    rig.pass(20 * MS);
    rig.finish(slow, Ok(()));
    let slow = rig.take(Shape::Slice).unwrap();
    assert_eq!(by_route(slow.records()), [1, 0]);
    let mut fast_records = 1;
    while let Some(fast) = rig.take(Shape::Slice) {
        fast_records += fast.records().len();
        rig.finish(fast, Ok(()));
    }
    assert_eq!(fast_records, 5_000);
}
