use rdkafka::error::RDKafkaErrorCode;
use tourbillon_kafka::client::{Sender, Settings};
use tourbillon_kafka::{Connection, Header, Message};
use tourbillon_tests::{Broker, wait_for};

fn send(connection: &Connection, topic: &str, message: &Message) -> Result<(), RDKafkaErrorCode> {
    let sender = Sender::new(&Settings::new(connection).unwrap(), || {}).unwrap();
    sender.send(topic, None, message, 0)?;
    let mut reports = Vec::new();
    wait_for("the report", || {
        sender.take_reports(&mut reports);
        reports.pop().map(|report| report.outcome)
    })
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn scram_over_tls_writes_only_where_it_is_allowed_also_after_a_restart() {
    let mut broker = Broker::options().secured().start();
    let (open, closed) = (broker.topic("open", 2), broker.topic("closed", 1));
    broker.grant(&closed, &["Describe"]);
    broker.stop();
    broker.restart();

    let headers = [(&b"\xff\xfe"[..], None), (b"", Some(&b""[..]))];
    let headers = headers.map(|(name, value)| Header { name, value });
    let message = Message::from_parts(Some(b""), None, headers);
    let connection = broker.secure_connection();
    assert_eq!(send(&connection, &open, &message), Ok(()));
    assert_eq!(broker.read(&open, 1)[0].message, message);
    let refused = Err(RDKafkaErrorCode::TopicAuthorizationFailed);
    assert_eq!(send(&connection, &closed, &message), refused);
}
