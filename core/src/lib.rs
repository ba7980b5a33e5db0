//! An embedded scheduler for millions of delayed records, durable and exact to the microsecond.
//!
//! ```
//! use std::time::Duration;
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path();
//! let scheduler = tourbillon::Scheduler::open(path)?;
//! scheduler.schedule_after(Duration::from_millis(250), b"send the reminder")?;
//!
//! let delivery = scheduler.recv()?;
//! println!("{:?} late", delivery.lag());
//! delivery.ack()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! There are three layers, and each is public:
//!
//! | Type | Adds | Takes the time from |
//! |---|---|---|
//! | [`Wheel`] | Order: a hierarchical timing wheel in memory | its caller |
//! | [`Queue`] | Durability: the wheel on a mapped [log](wal) | its caller |
//! | [`Scheduler`] | Waiting: threads, async and background upkeep | the system clock |
//!
//! # Promises
//! 1. **Never early.** A deadline is an instant on the system clock, in microseconds.
//! 2. **In order.** Records that are pending together come by deadline, then by arrival.
//! 3. **Nothing confirmed is lost.** By default a change returns once the disk has it.
//! 4. **Nothing is gone until it is acknowledged.** A [`Delivery`] that is dropped, or cut off by a
//!    crash, comes again.
//! 5. **Lag does not depend on max-wait.** A receiver wakes on the deadline.

mod alarm;
mod clock;
mod error;
mod id;
mod prefetch;
#[cfg(target_os = "linux")]
mod punctual;
mod queue;
mod retry;
mod scheduler;
mod time;
mod wheel;

pub use tourbillon_wal as wal;

pub use alarm::Alarm;
pub use clock::{Clock, ManualClock};
pub use error::{Error, Result};
pub use id::{Id, ParseIdError};
pub use queue::{
    Batch, Found, Inspection, Lease, Limits, MAX_KEY_BYTES, Queue, Receipt, Record, Records,
    Salvaged, Usage, inspect, salvage,
};
pub use retry::RetryPolicy;
pub use scheduler::{
    Builder, Deliveries, Delivery, Durability, LagHistogram, Retry, Scheduler, Stats, Wait,
};
pub use time::{Deadline, from_micros, to_micros};
pub use wheel::{TimerKey, Wheel};
