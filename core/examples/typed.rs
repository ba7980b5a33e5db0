//! Typed payloads with serde, scheduled before a restart and received after it.
//!
//! `cargo run -p tourbillon --example typed`

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tourbillon::Scheduler;

#[derive(Debug, Serialize, Deserialize)]
enum Task {
    Remind { cart: u64 },
    Expire { coupon: String },
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let scheduler = Scheduler::open(&dir)?;
    let coupon = "SPRING".to_owned();
    for (delay_ms, task) in [
        (200, Task::Expire { coupon }),
        (100, Task::Remind { cart: 7 }),
    ] {
        scheduler.schedule_after(Duration::from_millis(delay_ms), serde_json::to_vec(&task)?)?;
    }
    drop(scheduler);

    let scheduler = Scheduler::open(&dir)?;
    while !scheduler.is_empty() {
        let delivery = scheduler.recv()?;
        match serde_json::from_slice(delivery.payload())? {
            Task::Remind { cart } => println!("cart {cart} is still waiting"),
            Task::Expire { coupon } => println!("coupon {coupon} has expired"),
        }
        delivery.ack()?;
    }
    Ok(())
}
