use std::time::Duration;

use tourbillon_tests::{Kafka, Process};

use crate::group::{Group, stop};
use crate::journal::Deed;
use crate::member;
use crate::setup::{RECORDS, Setup};

/// The third member joins, the first ends and comes back, and the third ends. Each of these meets a
/// fresh backlog, so partitions are paused and batches are in hand.
fn twins(setup: Setup, end: fn(Process), has_repeats: bool) {
    let setup = Setup {
        has_batch_handler: true,
        ..setup
    };
    if member::serve(setup) {
        return;
    }
    let mut group = Group::new(&Kafka::shared());
    let keep_busy = |group: &mut Group, members: &[&Process]| {
        group.settle(members);
        let first = group.produce(RECORDS / 5);
        group.wait_for(members[0], Deed::Handled, first);
    };
    let (first, second) = (group.join(), group.join());
    keep_busy(&mut group, &[&first, &second]);
    let third = group.join();
    keep_busy(&mut group, &[&first, &second, &third]);
    end(first);
    keep_busy(&mut group, &[&second, &third]);
    let first = group.join();
    keep_busy(&mut group, &[&third, &first, &second]);
    end(third);
    group.produce(RECORDS / 5);

    let outcome = group.finish([first, second]);
    assert_eq!(outcome, setup.simulate());
    assert_eq!(outcome.has_repeats, has_repeats);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn members_that_join_and_leave_repeat_nothing() {
    let setup = Setup::new("rebalance", "members join and leave");
    twins(setup, stop, false);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn members_that_die_cause_repeats_and_no_loss() {
    let setup = Setup {
        session_timeout: Duration::from_secs(5),
        ..Setup::new("rebalance", "members join and die")
    };
    twins(setup, drop, true);
}
