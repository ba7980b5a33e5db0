//! `--dev`: a relay on a mock broker inside the process.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, Result};
use rdkafka::mocking::MockCluster;
use tempfile::TempDir;
use tourbillon_kafka::Connection;
use tourbillon_kafka::relay::{Config, Delivered, Guarantee};

use crate::terminal::{Escaped, preview};

/// A topic's name and partition count, and where to say that it exists.
type Order = (String, i32, mpsc::Sender<()>);

/// The mock broker, and a data directory that is removed with it.
pub struct Sandbox {
    brokers: String,
    orders: mpsc::Sender<Order>,
    data_dir: TempDir,
}

impl Sandbox {
    pub fn start() -> Result<Self> {
        let (orders, inbox) = mpsc::channel::<Order>();
        let (started, address) = mpsc::channel();
        // The mock cannot move between threads, so it lives on its own.
        thread::Builder::new()
            .name("mock-broker".into())
            .spawn(move || {
                let cluster = match MockCluster::new(1) {
                    Ok(cluster) => cluster,
                    Err(error) => return drop(started.send(Err(error))),
                };
                let _ = started.send(Ok(cluster.bootstrap_servers()));
                for (topic, partitions, done) in inbox {
                    // This fails only if a client has already caused the topic to be made.
                    let _ = cluster.create_topic(&topic, partitions, 1);
                    drop(done);
                }
            })?;
        Ok(Self {
            brokers: address.recv()?.context("cannot start the mock broker")?,
            orders,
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
        let orders = self.orders.clone();
        config.data_dir = self.data_dir.path().into();
        config.guarantee = Guarantee::AtLeastOnce;
        config.on_delivery = Some(Arc::new(print_delivery));
        config.create_topic = Some(Arc::new(move |topic: &str, partitions| {
            let (done, wait) = mpsc::channel();
            let _ = orders.send((topic.to_owned(), partitions, done));
            let _ = wait.recv();
        }));
    }

    pub fn print_welcome(&self, topic: &str) {
        let brokers = &self.brokers;
        let _ = writeln!(
            io::stdout(),
            "Mock broker: {brokers}\n\
             Nothing is kept: topics and pending records vanish when this process ends.\n\
             Delivery is at least once, and destinations are created on demand. Try:\n\n  \
             tourbillon send --kafka-brokers {brokers} --kafka-topic {topic} \
             --to greetings --after 2s --value hello\n"
        );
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
