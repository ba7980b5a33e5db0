//! Where the consumer examples run: the broker in `KAFKA_BROKERS`, or else a mock in this process.

use std::env;
use std::error::Error;
use std::time::Duration;

use tourbillon_kafka::rdkafka::ClientConfig;
use tourbillon_kafka::rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use tourbillon_kafka::rdkafka::error::RDKafkaErrorCode;
use tourbillon_kafka::rdkafka::mocking::MockCluster;
use tourbillon_kafka::rdkafka::producer::DefaultProducerContext;
use tourbillon_kafka::{Connection, Message, Producer};

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

pub struct Cluster {
    pub connection: Connection,
    _mock: Option<MockCluster<'static, DefaultProducerContext>>,
}

impl Cluster {
    /// Makes sure that these topics exist.
    pub fn with_topics(topics: &[&str]) -> Result<Self> {
        if let Ok(brokers) = env::var("KAFKA_BROKERS") {
            create_topics(&brokers, topics)?;
            return Ok(Self {
                connection: Connection::new(brokers),
                _mock: None,
            });
        }
        println!("KAFKA_BROKERS is not set, so this uses a mock. Its groups take 3 s to form.");
        let mock = MockCluster::new(1)?;
        for topic in topics {
            mock.create_topic(topic, 1, 1)?;
        }
        Ok(Self {
            connection: Connection::new(mock.bootstrap_servers()),
            _mock: Some(mock),
        })
    }

    /// Returns once the topic has a record for each value.
    pub fn send(&self, topic: &str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result {
        let outbox = tempfile::tempdir()?;
        let producer = Producer::open(&outbox, &self.connection)?;
        let messages: Vec<_> = values.into_iter().map(Message::new).collect();
        producer.send_batch(topic, &messages)?;
        producer.flush(Duration::from_secs(30))?;
        Ok(producer.close()?)
    }
}

fn create_topics(brokers: &str, names: &[&str]) -> Result {
    let admin: AdminClient<_> = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .create()?;
    let topic = |&name| NewTopic::new(name, 1, TopicReplication::Fixed(-1));
    let topics: Vec<_> = names.iter().map(topic).collect();
    let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(10)));
    for outcome in futures::executor::block_on(admin.create_topics(&topics, &options))? {
        match outcome {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
            Err((topic, code)) => return Err(format!("cannot create {topic}: {code}").into()),
        }
    }
    Ok(())
}
