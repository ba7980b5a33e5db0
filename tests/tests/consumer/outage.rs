use std::assert_matches;
use std::collections::BTreeSet;
use std::env;
use std::time::Duration;

use tourbillon::{RetryPolicy, Scheduler};
use tourbillon_kafka::consumer::{Builder, HandlerError};
use tourbillon_kafka::{Consumer, Error, Route};
use tourbillon_tests::{Broker, Kafka, Process, this_test, unique, wait_until};

use crate::fixture::*;

const SESSION: Duration = Duration::from_secs(3);

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn over_scram_and_tls_an_outage_longer_than_every_timeout_loses_nothing() {
    let mut broker = Broker::options().secured().start();
    let (topic, letters) = (broker.topic("outage", 1), broker.topic("letters", 1));
    fill(&broker, &topic, 1, 0..100);
    let connection = (broker.secure_connection())
        .set("reconnect.backoff.max.ms", "200")
        .set("message.timeout.ms", "1000");
    let member_of = |group: &str, route| {
        let builder = Consumer::builder(&connection, group).route(route);
        builder
            .session_timeout(SESSION)
            .max_poll_interval(SESSION)
            .shutdown_timeout(Duration::from_secs(2))
    };
    let route = Route::new(&topic).rate_limit(20).dead_letters_to(&letters);
    let member = Member::handling(member_of("lasting", route), |record| {
        match record.offset() % 10 {
            9 => Err(HandlerError::permanent("every tenth")),
            _ => Ok(()),
        }
    });
    let leaving = member_of("leaving", Route::new(&topic)).build().unwrap();
    let in_hand = leaving.recv().unwrap().unwrap();
    member.records(1);

    broker.stop();
    in_hand.ack();
    // Had the session timed out first, there would be nothing left to commit.
    assert_matches!(leaving.close(), Ok(()) | Err(Error::Uncommitted(_)));
    member.revoked.find(|progress| progress.lost.then_some(()));
    broker.restart();
    fill(&broker, &topic, 1, 100..120);
    member.handle.set_rate_limit(&topic, None).unwrap();

    wait_for_commit(&broker, "lasting", &topic, 120);
    let seen: BTreeSet<_> = offsets(&member.records(120)).into_iter().collect();
    assert!(seen.into_iter().eq(0..120));
    let dead: BTreeSet<i64> = broker
        .read(&letters, 12)
        .iter()
        .map(|seen| seen.text().parse().unwrap())
        .collect();
    assert!(dead.into_iter().eq((9..120).step_by(10)));
    member.stop().unwrap();
}

fn parking(topic: &str, folder: &str) -> Builder {
    let retry = RetryPolicy::ladder([Duration::from_millis(500)]).max_attempts(u32::MAX);
    let route = Route::new(topic)
        .retry(retry)
        .park_in(Scheduler::open(folder).unwrap());
    builder(&Kafka::shared(), topic, route).session_timeout(SESSION)
}

/// The child parks every tenth record and hangs on offset 55.
#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_killed_process_loses_neither_its_parked_records_nor_the_one_in_hand() {
    if let (Ok(topic), Ok(folder)) = (env::var("CHILD_TOPIC"), env::var("CHILD_FOLDER")) {
        let child = Member::handling(parking(&topic, &folder), |record| match record.offset() {
            55 => loop {
                std::thread::park();
            },
            offset if offset % 10 == 0 => Err("later".into()),
            _ => Ok(()),
        });
        return child.join().unwrap();
    }
    let (kafka, topic) = (Kafka::shared(), unique("killed"));
    kafka.create_topic(&topic, 1, &[]);
    fill(&kafka, &topic, 1, 0..100);
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().to_str().unwrap();
    let child = Process::spawn(
        this_test()
            .env("CHILD_TOPIC", &topic)
            .env("CHILD_FOLDER", folder),
    );
    wait_for_commit(&kafka, &topic, &topic, 55);
    drop(child);

    let successor = Member::start(parking(&topic, folder));
    let wanted: Vec<i64> = (0..55).step_by(10).chain(55..100).collect();
    wait_until("the rest", || successor.seen.len() >= wanted.len());
    let mut seen = offsets(&successor.records(wanted.len()));
    seen.sort_unstable();
    assert_eq!(seen, wanted);
    successor.stop().unwrap();
}
