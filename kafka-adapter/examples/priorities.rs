//! Three backlogs with weights 6:3:1. Each batch has those shares, and when a topic runs dry its
//! share goes to the others.
//!
//! ```sh
//! cargo run -p tourbillon-kafka --example priorities
//! ```

mod cluster;

use std::thread;
use std::time::Duration;

use cluster::{Cluster, Result};
use tourbillon_kafka::{Consumer, Route};

const TOPICS: [&str; 3] = ["example-urgent", "example-normal", "example-bulk"];

fn main() -> Result {
    let cluster = Cluster::with_topics(&TOPICS)?;
    for topic in TOPICS {
        cluster.send(topic, ["work"; 3000])?;
    }

    let consumer = Consumer::builder(&cluster.connection, "example-priorities")
        .route(Route::new(TOPICS[0]).weight(6))
        .route(Route::new(TOPICS[1]).weight(3))
        .route(Route::new(TOPICS[2]).weight(1))
        .max_poll_records(1000)
        .build()?;

    // The consumer looks ahead meanwhile, so that the first batches are full too.
    thread::sleep(Duration::from_secs(6));

    println!("urgent normal   bulk");
    while consumer.handle().stats().handled < 9000 {
        let batch = consumer
            .poll(Duration::from_secs(60))?
            .ok_or("no records came")?;
        let records = batch.records();
        let [urgent, normal, bulk] =
            TOPICS.map(|topic| records.iter().filter(|r| r.topic() == topic).count());
        println!("{urgent:>6} {normal:>6} {bulk:>6}");
        batch.ack();
    }
    Ok(consumer.close()?)
}
