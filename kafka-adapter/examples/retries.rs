//! One payment succeeds at its third attempt, one never does, and one cannot be parsed. Failed
//! payments wait on disk while the rest go on, and those given up on become dead letters.
//!
//! ```sh
//! cargo run -p tourbillon-kafka --example retries
//! ```

mod cluster;

use std::time::Duration;

use cluster::{Cluster, Result};
use tourbillon::{RetryPolicy, Scheduler};
use tourbillon_kafka::consumer::{HandlerError, HandlerResult, Record, dead_letter_headers};
use tourbillon_kafka::{Consumer, Route};

const PAYMENTS: &str = "example-payments";
const DEAD_LETTERS: &str = "example-payments-dlt";

fn main() -> Result {
    let cluster = Cluster::with_topics(&[PAYMENTS, DEAD_LETTERS])?;
    cluster.send(PAYMENTS, ["250", "9000", "twelve", "10"])?;

    // A real program keeps this directory: once a record is parked, it is the only copy.
    let parked = tempfile::tempdir()?;
    let policy = RetryPolicy::exponential(Duration::from_millis(200), Duration::from_secs(5));
    let payments = Route::new(PAYMENTS)
        .retry(policy.jitter(0.2).max_attempts(4))
        .park_in(Scheduler::open(&parked)?)
        .dead_letters();
    let consumer = Consumer::builder(&cluster.connection, "example-retries")
        .route(payments)
        .route(Route::new(DEAD_LETTERS))
        .on_event(|event| println!("  {event}"))
        .build()?;

    let mut letters = 0;
    while letters < 2 {
        let batch = consumer
            .poll(Duration::from_secs(60))?
            .ok_or("no records came")?;
        batch.each(|record| {
            if record.topic() == PAYMENTS {
                return charge(record);
            }
            let cause = record.header(dead_letter_headers::CAUSE);
            println!("Dead letter {:?}: {:?}", text(record.value()), text(cause));
            letters += 1;
            Ok(())
        });
    }
    Ok(consumer.close()?)
}

fn charge(payment: &Record) -> HandlerResult {
    let amount: u32 = text(payment.value())
        .parse()
        .map_err(HandlerError::permanent)?;
    match amount {
        1000.. => return Err("the card is over its limit".into()),
        100.. if payment.attempt() < 3 => return Err("the bank timed out".into()),
        _ => println!("Charged {amount} at attempt {}.", payment.attempt()),
    }
    Ok(())
}

fn text(bytes: Option<&[u8]>) -> String {
    String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
}
