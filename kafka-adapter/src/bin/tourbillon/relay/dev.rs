//! `--dev`: a relay on a mock broker inside the process.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rdkafka::ClientConfig;
use rdkafka::bindings::{
    rd_kafka_handle_mock_cluster, rd_kafka_mock_group_initial_rebalance_delay_ms,
};
use rdkafka::producer::{BaseProducer, Producer as _};
use tempfile::TempDir;
use tourbillon_kafka::Connection;
use tourbillon_kafka::relay::{Config, Delivered, Guarantee, Handle};

use crate::terminal::{Escaped, preview};

/// The mock broker, and a data directory that is removed with it.
pub struct Sandbox {
    /// The client that owns the mock. Unlike the mock, it can be shared between threads.
    host: Arc<BaseProducer>,
    brokers: String,
    data_dir: TempDir,
}

impl Sandbox {
    #[allow(unsafe_code)]
    pub fn start() -> Result<Self> {
        let failure = "cannot start the mock broker";
        let host: BaseProducer = ClientConfig::new()
            .set("test.mock.num.brokers", "1")
            .create()
            .context(failure)?;
        let brokers = host
            .client()
            .mock_cluster()
            .context(failure)?
            .bootstrap_servers();
        // A new group would otherwise wait three seconds for more members.
        // SAFETY: the client is alive, and the line above shows that it has a mock cluster.
        unsafe {
            let cluster = rd_kafka_handle_mock_cluster(host.client().native_ptr());
            rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
        }
        Ok(Self {
            host: Arc::new(host),
            brokers,
            data_dir: TempDir::with_prefix("tourbillon-dev-")
                .context("cannot make a temporary data directory")?,
        })
    }

    /// The mock answers an empty fetch only when its wait is over, so the wait is lag.
    pub fn connection(&self) -> Connection {
        Connection::new(&self.brokers).set("fetch.wait.max.ms", "10")
    }

    /// Fits the relay to a broker that has no transactions and no way to create topics.
    pub fn adapt(&self, config: &mut Config) {
        let host = self.host.clone();
        config.data_dir = self.data_dir.path().into();
        config.guarantee = Guarantee::AtLeastOnce;
        config.on_delivery = Some(Arc::new(print_delivery));
        config.create_topic = Some(Arc::new(move |topic: &str, partitions| {
            if let Some(cluster) = host.client().mock_cluster() {
                // This fails only if a client has already caused the topic to be made.
                let _ = cluster.create_topic(topic, partitions, 1);
            }
        }));
    }

    /// Prints the address once the relay is ready, so that whoever reads it can send at once.
    pub fn welcome(&self, topic: &str, relay: Handle) -> impl Future<Output = ()> + use<> {
        let brokers = &self.brokers;
        let text = format!(
            "Mock broker: {brokers}\n\
             Nothing is kept: topics and pending records vanish when this process ends.\n\
             Delivery is at least once, and destinations are created on demand. Try:\n\n  \
             tourbillon send --kafka-brokers {brokers} --kafka-topic {topic} \
             --to greetings --after 2s --value hello\n"
        );
        async move {
            while !relay.status().ready {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            let _ = writeln!(io::stdout(), "{text}");
        }
    }
}

fn print_delivery(delivered: &Delivered) {
    let topic = Escaped(delivered.topic.as_bytes());
    let (key, value) = (preview(delivered.key), preview(delivered.value));
    let outcome = match delivered.failure {
        None => format!("delivered to {topic}, {:.1?} late", delivered.lag),
        Some(cause) => format!("failed ({})", Escaped(cause.as_bytes())),
    };
    // The relay carries on when nobody reads its output.
    let _ = writeln!(io::stdout(), "{outcome}: key={key} value={value}");
}
