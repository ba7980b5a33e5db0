//! The relay: delayed delivery for any Kafka client.
//!
//! A service produces to the input topic with the headers in [`wire`](crate::wire), and the record
//! arrives on its destination at that time. What is pending lives in a compacted topic, so any
//! number of instances can share the work, and each may lose its disk.
//!
//! ```no_run
//! use tourbillon_kafka::Connection;
//! use tourbillon_kafka::relay::{Config, Relay};
//!
//! let relay = Relay::new(Config::new(Connection::new("localhost:9092"), "timebridge"))?;
//! let handle = relay.handle();
//! let running = std::thread::spawn(|| relay.run());
//! println!("{} records are pending", handle.status().pending);
//! handle.stop();
//! running.join().unwrap()?;
//! # Ok::<(), tourbillon_kafka::Error>(())
//! ```

mod config;
mod driver;
mod format;
pub(crate) mod machine;
mod pending;
mod status;
pub(crate) mod timeouts;

pub use config::{Config, CreateTopic, Guarantee, OnDelivery};
pub use driver::{Handle, Relay};
pub use pending::{Pending, read_pending};
pub use status::{Delivered, LagHistogram, Status};

/// The largest record that the relay writes: an input record of 16 MiB, and room to spare.
pub const MAX_RECORD_BYTES: usize = 17 << 20;
