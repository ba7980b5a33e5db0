use std::sync::mpsc;

use futures::executor::block_on;
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use tempfile::TempDir;
use tourbillon_kafka::{Message, Producer, Refusal};
use tourbillon_tests::{Isolation, Kafka, PATIENCE, unique, wait_until};

use crate::fixture::{assert_once_in_order, mock, numbered, numbers, open};

fn refusals(producer: &Producer) -> Vec<Refusal> {
    producer.refusals().map(Result::unwrap).collect()
}

#[test]
fn a_refused_record_is_reported_kept_over_a_restart_and_can_be_resent() {
    let (cluster, kafka) = mock(&["t"]);
    cluster.request_errors(
        RDKafkaApiKey::Produce,
        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_INVALID_RECORD],
    );
    let (dir, (report, reported)) = (TempDir::new().unwrap(), mpsc::channel());
    let producer = Producer::builder(&kafka.connection())
        .on_refused(move |refusal| {
            report.send(refusal.id).unwrap();
            panic!("a hook that panics stops nothing");
        })
        .open(&dir)
        .unwrap();
    let ids = producer.send_batch("t", numbered(0..3)).unwrap();
    assert_eq!(reported.recv_timeout(PATIENCE), Ok(ids[0]));
    producer.flush(PATIENCE).unwrap();
    drop(producer);

    let producer = Producer::open(&dir, &kafka.connection()).unwrap();
    let [refusal] = &refusals(&producer)[..] else {
        panic!("not exactly one refusal")
    };
    assert_eq!((refusal.id, refusal.reason), (ids[0], Code::InvalidRecord));
    assert_eq!(Some(refusal.message.clone()), numbered(0..1).next());
    assert!(producer.resend(refusal.id).unwrap());
    assert_eq!(numbers(&kafka.read("t", 3)), [1, 2, 0]);
    assert!(!producer.resend(refusal.id).unwrap());
}

/// The mock checks no sequence numbers, so it cannot show this.
#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn batches_behind_a_refused_one_do_not_overtake_it() {
    let (kafka, topic) = (Kafka::shared(), unique("overtaking"));
    kafka.create_topic(&topic, 1, &[("max.message.bytes", "4000")]);
    let (_dir, producer) = open(&kafka.connection().set("batch.num.messages", "20"));
    producer.send_batch(&topic, numbered(0..2_000)).unwrap();
    producer.flush(PATIENCE).unwrap();

    // Each of these fits, and a batch of them does not.
    let padded = numbered(2_000..2_020).map(|message| message.with_header("pad", [0; 400]));
    let messages = padded.chain(numbered(2_020..2_500));
    producer.send_batch(&topic, messages).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_once_in_order(&kafka.read_all(&topic, Isolation::Uncommitted), 2_500);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn records_the_broker_will_not_take_are_set_aside_and_their_neighbours_arrive_once_in_order() {
    let kafka = Kafka::shared();
    let topic = unique("picky");
    kafka.create_topic(
        &topic,
        1,
        &[
            ("max.message.bytes", "20000"),
            ("cleanup.policy", "compact"),
        ],
    );
    let (_dir, producer) = open(&kafka.connection());
    let mut sends = producer.batch();
    for (number, message) in numbered(0..600).enumerate() {
        match number {
            100 => sends
                .send(&topic, &Message::new([0; 20_000]).with_key("large"))
                .unwrap(),
            200 => sends.send(&topic, &Message::new("no key")).unwrap(),
            300 => sends.send((&topic, 9), &message).unwrap(),
            _ => {}
        }
        sends.send(&topic, &message).unwrap();
    }
    sends.commit().unwrap();
    producer.flush(PATIENCE).unwrap();

    assert_once_in_order(&kafka.read_all(&topic, Isolation::Uncommitted), 600);
    let refused = refusals(&producer);
    let reasons: Vec<_> = refused.iter().map(|refusal| refusal.reason).collect();
    assert_eq!(
        reasons,
        [
            Code::MessageSizeTooLarge,
            Code::InvalidRecord,
            Code::UnknownPartition
        ]
    );
    assert!(
        refused
            .iter()
            .all(|refusal| producer.cancel(refusal.id).unwrap())
    );
    assert_eq!((producer.stats().refused, producer.stats().pending), (0, 0));
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_topic_whose_limit_is_below_a_batch_still_gets_everything_once() {
    let kafka = Kafka::shared();
    let topic = unique("narrow");
    kafka.create_topic(&topic, 1, &[("max.message.bytes", "4000")]);
    let (_dir, producer) = open(&kafka.connection());
    producer.send_batch(&topic, numbered(0..2_000)).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_once_in_order(&kafka.read_all(&topic, Isolation::Uncommitted), 2_000);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_missing_topic_is_reported_blocks_no_other_and_flows_once_it_exists() {
    let kafka = Kafka::shared();
    let (present, missing) = (kafka.topic("present", 3), unique("missing"));
    let (_dir, producer) = open(
        &kafka
            .connection()
            .set("topic.metadata.propagation.max.ms", "1000"),
    );
    let ids = producer.send_batch(&missing, numbered(0..50)).unwrap();
    producer.send_batch(&present, numbered(0..99)).unwrap();
    wait_until("the refusal", || !refusals(&producer).is_empty());
    let refusal = refusals(&producer).remove(0);
    assert_eq!((refusal.id, refusal.holds_topic), (ids[0], true));
    assert!(producer.stats().trouble.unwrap().contains(&missing));
    assert_once_in_order(&kafka.read(&present, 99), 99);

    kafka.create_topic(&missing, 2, &[]);
    producer.flush(PATIENCE).unwrap();
    assert_once_in_order(&kafka.read_all(&missing, Isolation::Uncommitted), 50);
    assert!(refusals(&producer).is_empty());
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_partition_that_was_just_added_is_not_refused() {
    let kafka = Kafka::shared();
    let topic = kafka.topic("growing", 1);
    let (_dir, producer) = open(&kafka.connection());
    producer.send_batch(&topic, numbered(0..50)).unwrap();
    producer.flush(PATIENCE).unwrap();

    let (admin, more) = (kafka.admin(), NewPartitions::new(&topic, 2));
    let added = block_on(admin.create_partitions([&more], &AdminOptions::new()));
    added.unwrap().remove(0).unwrap();
    wait_until("the partition", || {
        let metadata = admin.inner().fetch_metadata(Some(&topic), PATIENCE);
        metadata.unwrap().topics()[0].partitions().len() == 2
    });
    producer.send_batch((&topic, 1), numbered(50..100)).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert!(refusals(&producer).is_empty());
    assert_once_in_order(&kafka.read(&topic, 100), 100);
}
