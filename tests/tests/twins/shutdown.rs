use std::time::Duration;

use tourbillon_tests::{Broker, Kafka, Process};

use crate::group::{Group, stop};
use crate::journal::Deed;
use crate::member;
use crate::setup::{RECORDS, Setup};

/// A member is stopped once it notes `moment`, and another takes its place.
fn twins(setup: Setup, moment: Deed) {
    if member::serve(setup) {
        return;
    }
    let mut group = Group::new(&Kafka::shared());
    let mut command = group.command();
    if moment == Deed::Failed {
        command.env(member::FAILS, "50");
    }
    let member = Process::spawn(&mut command);
    group.settle(&[&member]);
    group.produce(RECORDS / 2);
    group.wait_for(&member, moment, 1);
    stop(member);
    group.produce(RECORDS / 2);

    let successor = group.join();
    let outcome = group.finish([successor]);
    assert_eq!(outcome, setup.simulate());
    assert!(!outcome.has_repeats);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_shutdown_before_the_first_record_is_due_skips_nothing() {
    let setup = Setup::new("shutdown", "before the first record is due");
    twins(setup, Deed::Pauses);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_shutdown_in_mid_batch_repeats_nothing() {
    let setup = Setup {
        has_batch_handler: true,
        ..Setup::new("shutdown", "in mid-batch")
    };
    twins(setup, Deed::Handled);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_shutdown_with_a_retry_waiting_leaves_it_to_the_successor() {
    let setup = Setup::new("shutdown", "with retries waiting");
    twins(setup, Deed::Failed);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_shutdown_with_the_broker_down_causes_repeats_and_no_loss() {
    let setup = Setup {
        session_timeout: Duration::from_secs(6),
        shutdown_timeout: Duration::from_secs(2),
        ..Setup::new("shutdown", "with the broker down")
    };
    if member::serve(setup) {
        return;
    }
    let mut broker = Broker::start();
    let mut group = Group::new(&broker);
    let member = group.join();
    group.produce(RECORDS / 2);
    group.wait_for(&member, Deed::Handled, 0);
    broker.stop();
    stop(member);
    broker.restart();
    group.produce(RECORDS / 2);

    let successor = group.join();
    let outcome = group.finish([successor]);
    assert_eq!(outcome, setup.simulate());
    assert!(outcome.has_repeats);
}
