//! One secured broker serves all of these, since starting it is most of their cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rdkafka::error::RDKafkaErrorCode;
use tempfile::TempDir;
use tourbillon_kafka::{Connection, Message, Producer, Sasl, Tls, Token};
use tourbillon_tests::{Broker, Isolation, PASSWORD, PATIENCE, USER, wait_for, wait_until};

use crate::fixture::{assert_once_in_order, numbered, open};

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn signing_in_over_tls() {
    let broker = Broker::options().secured().start();
    every_mechanism_delivers(&broker);
    tokens_are_renewed(&broker);
    a_wrong_password_or_certificate_is_explained_and_loses_nothing(&broker);
    a_forbidden_topic_waits_for_its_grant_and_blocks_no_other(&broker);
}

fn over_tls(broker: &Broker, sasl: Sasl) -> Connection {
    Connection::new(broker.secure_address())
        .tls(Tls::new().ca_file(broker.ca_file()))
        .sasl(sasl)
}

/// The unsigned JWT that Kafka's default validator takes.
fn token(life: Duration) -> Token {
    let expires = SystemTime::now() + life;
    let seconds = expires
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap()
        .as_secs()
        + 60;
    let [header, claims] = [
        r#"{"alg":"none"}"#.into(),
        format!(r#"{{"sub":"{USER}","exp":{seconds}}}"#),
    ]
    .map(|json| BASE64_URL_SAFE_NO_PAD.encode(json));
    Token {
        value: format!("{header}.{claims}."),
        principal: USER.into(),
        expires,
    }
}

fn every_mechanism_delivers(broker: &Broker) {
    let topic = broker.topic("mechanisms", 1);
    let mechanisms = [
        Sasl::plain(USER, PASSWORD),
        Sasl::scram_sha_256(USER, PASSWORD),
        Sasl::scram_sha_512(USER, PASSWORD),
        Sasl::oauth_bearer(|| Ok(token(PATIENCE))),
    ];
    for (sasl, message) in mechanisms.into_iter().zip(numbered(0..4)) {
        let (_dir, producer) = open(&over_tls(broker, sasl));
        producer.send(&topic, &message).unwrap();
        producer.flush(PATIENCE).unwrap();
    }
    assert_once_in_order(&broker.read_all(&topic, Isolation::Uncommitted), 4);
}

fn tokens_are_renewed(broker: &Broker) {
    let (topic, issued) = (broker.topic("tokens", 1), Arc::new(AtomicU32::new(0)));
    let counter = Arc::clone(&issued);
    let sasl = Sasl::oauth_bearer(move || {
        // Each of the producer's two clients asks for its own.
        let is_first = counter.fetch_add(1, Ordering::Relaxed) < 2;
        Ok(token(if is_first {
            Duration::from_secs(2)
        } else {
            PATIENCE
        }))
    });
    let (_dir, producer) = open(&over_tls(broker, sasl));
    wait_until("new tokens", || issued.load(Ordering::Relaxed) >= 4);
    producer.send(&topic, &Message::new("renewed")).unwrap();
    assert_eq!(broker.read(&topic, 1)[0].text(), "renewed");
}

fn a_wrong_password_or_certificate_is_explained_and_loses_nothing(broker: &Broker) {
    let (topic, dir) = (broker.topic("explained", 1), TempDir::new().unwrap());
    let untrusted = Connection::new(broker.secure_address())
        .tls(Tls::new())
        .sasl(Sasl::plain(USER, PASSWORD));
    let faults = [
        (
            over_tls(broker, Sasl::scram_sha_512(USER, "wrong-password")),
            "invalid credentials",
        ),
        (
            over_tls(
                broker,
                Sasl::oauth_bearer(|| Err("the issuer is down".into())),
            ),
            "issuer is down",
        ),
        (untrusted, "certificate verify failed"),
    ];
    for ((connection, cause), message) in faults.into_iter().zip(numbered(0..3)) {
        let producer = Producer::builder(&connection)
            .close_timeout(Duration::ZERO)
            .open(&dir)
            .unwrap();
        producer.send(&topic, &message).unwrap();
        let explanation = wait_for(cause, || {
            let error = producer.flush(Duration::ZERO).unwrap_err().to_string();
            error.contains(cause).then_some(error)
        });
        assert!(!explanation.contains("-password"), "{explanation}");
    }
    let producer = Producer::open(&dir, &broker.secure_connection()).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_once_in_order(&broker.read_all(&topic, Isolation::Uncommitted), 3);
}

fn a_forbidden_topic_waits_for_its_grant_and_blocks_no_other(broker: &Broker) {
    let (allowed, forbidden) = (broker.topic("allowed", 3), broker.topic("forbidden", 1));
    let (_dir, producer) = open(&broker.secure_connection());
    producer.send_batch(&forbidden, numbered(0..50)).unwrap();
    producer.flush(PATIENCE).unwrap();
    broker.grant(&forbidden, &["Describe"]);
    producer.send_batch(&forbidden, numbered(50..200)).unwrap();
    producer.send_batch(&allowed, numbered(0..99)).unwrap();
    let refusal = wait_for("the refusal", || producer.refusals().next()).unwrap();
    assert_eq!(refusal.reason, RDKafkaErrorCode::TopicAuthorizationFailed);
    broker.read(&allowed, 99);

    broker.grant(&forbidden, &["Write"]);
    producer.flush(PATIENCE).unwrap();
    assert_once_in_order(&broker.read_all(&allowed, Isolation::Uncommitted), 99);
    assert_once_in_order(&broker.read_all(&forbidden, Isolation::Uncommitted), 200);
}
