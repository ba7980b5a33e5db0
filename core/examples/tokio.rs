//! Session timeouts on tokio: each sign of life replaces the session's pending timeout.
//!
//! `cargo run -p tourbillon --example tokio`

use std::time::{Duration, SystemTime};

use futures::StreamExt;
use tourbillon::Scheduler;

const TIMEOUT: Duration = Duration::from_millis(350);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let scheduler = Scheduler::builder().open_async(&dir).await?;
    let mut timeouts = scheduler.stream();
    let mut activity = ["kiosk", "phone", "phone", "phone", "phone", "phone"].into_iter();
    let mut ticks = tokio::time::interval(Duration::from_millis(100));

    while activity.len() > 0 || !scheduler.is_empty() {
        tokio::select! {
            _ = ticks.tick() => if let Some(session) = activity.next() {
                println!("{session} is active");
                scheduler.schedule_keyed_async(session, SystemTime::now() + TIMEOUT, session).await?;
            },
            Some(timeout) = timeouts.next() => {
                let timeout = timeout?;
                println!("{} timed out, {:?} late", timeout.payload().escape_ascii(), timeout.lag());
                timeout.ack()?;
            }
        }
    }
    Ok(scheduler.close_async().await?)
}
