//! Sends 100 orders a second for 30 seconds. Stop the broker meanwhile, or kill this program and
//! run it again: every order that `send` took arrives, in order.
//!
//! ```sh
//! KAFKA_BROKERS=localhost:9092 cargo run -p tourbillon-kafka --example outage
//! ```
//!
//! With no `KAFKA_BROKERS` it runs for six seconds against a mock broker, and stops that itself.

use std::error::Error;
use std::time::Duration;
use std::{env, thread};

use tourbillon_kafka::rdkafka::mocking::MockCluster;
use tourbillon_kafka::{Connection, Message, Producer};

fn main() -> Result<(), Box<dyn Error>> {
    if let Ok(brokers) = env::var("KAFKA_BROKERS") {
        println!("Sending to topic \"orders\", by way of tourbillon-data/outage.");
        let producer = Producer::open("tourbillon-data/outage", &Connection::new(brokers))?;
        send_orders(&producer, 30)?;
        return finish(&producer);
    }

    let (cluster, dir) = (MockCluster::new(1)?, tempfile::tempdir()?);
    cluster.create_topic("orders", 3, 1)?;
    let producer = Producer::builder(&Connection::new(cluster.bootstrap_servers()))
        .max_rate(300)
        .on_refused(|refusal| eprintln!("{refusal}"))
        .open(&dir)?;

    let reminder = Message::new("still unpaid").with_key("order-0");
    producer.send_after(Duration::from_secs(3), "orders", &reminder)?;
    send_orders(&producer, 2)?;
    println!("The broker goes down.");
    cluster.broker_down(1)?;
    send_orders(&producer, 2)?;
    println!("The broker comes back, and the backlog replays at 300 a second.");
    cluster.broker_up(1)?;
    send_orders(&producer, 2)?;
    finish(&producer)
}

fn send_orders(producer: &Producer, seconds: u32) -> Result<(), Box<dyn Error>> {
    for _ in 0..seconds {
        for order in 0..100 {
            // This waits for the local disk, never for Kafka.
            producer.send(
                "orders",
                &Message::new("placed").with_key(format!("order-{order}")),
            )?;
            thread::sleep(Duration::from_millis(10));
        }
        let stats = producer.stats();
        let trouble = stats.trouble.unwrap_or_default();
        println!(
            "{:>5} delivered {:>5} waiting  {trouble}",
            stats.delivered, stats.pending
        );
    }
    Ok(())
}

fn finish(producer: &Producer) -> Result<(), Box<dyn Error>> {
    match producer.flush(Duration::from_secs(15)) {
        Ok(()) => println!("All {} records are in Kafka.", producer.stats().delivered),
        Err(error) => println!("{error}"),
    }
    Ok(producer.close()?)
}
