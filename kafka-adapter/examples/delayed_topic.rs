//! Hands over each order five seconds after its timestamp, and shows how close to that it was.
//!
//! ```sh
//! cargo run -p tourbillon-kafka --example delayed_topic
//! ```

mod cluster;

use std::thread;
use std::time::{Duration, SystemTime};

use cluster::{Cluster, Result};
use tourbillon_kafka::{Consumer, Route};

const TOPIC: &str = "example-orders";

fn main() -> Result {
    let cluster = Cluster::with_topics(&[TOPIC])?;
    let consumer = Consumer::builder(&cluster.connection, "example-delayed-topic")
        .route(Route::new(TOPIC).delay(Duration::from_secs(5)))
        .build()?;

    for order in 1..=5 {
        cluster.send(TOPIC, [format!("order {order}")])?;
        println!("Sent order {order}.");
        thread::sleep(Duration::from_millis(300));
    }

    let handle = consumer.handle();
    consumer.run(move |record| {
        let lag = SystemTime::now().duration_since(record.deadline().ok_or("no deadline")?)?;
        let order = str::from_utf8(record.value().unwrap_or_default())?;
        println!("Got {order}, {lag:.0?} after it fell due.");
        if order == "order 5" {
            handle.shut_down();
        }
        Ok(())
    })?;
    Ok(())
}
