//! The harness for tests that need real processes or a real broker.
//!
//! `tests/kafka.sh` fetches Kafka, starts the [shared](Kafka::shared) broker and runs the tests
//! marked `#[ignore = "needs a broker: run tests/kafka.sh"]`. A test that stops a broker or signs
//! in to one starts a [`Broker`] of its own. Everything here panics on failure.

mod binary;
mod broker;
mod java;
mod kafka;
mod process;
mod wait;

pub use binary::{RelayProcess, relay_command, tourbillon};
pub use broker::{Broker, BrokerOptions, PASSWORD, USER};
pub use java::java;
pub use kafka::{Isolation, Kafka, Seen, unique};
pub use process::{Process, free_port, this_test};
pub use wait::{PATIENCE, wait_for, wait_until};

#[cfg(doctest)]
mod pages {
    include!(concat!(env!("OUT_DIR"), "/pages.rs"));
}
