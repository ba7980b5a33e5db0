//! Tourbillon for Kafka: delayed topics, priorities, retries with dead letters, and a producer
//! that outlasts outages.
//!
//! Every client starts from a [`Connection`] and carries [`Message`]s.

pub mod client;
mod connection;
pub mod consumer;
mod error;
mod failure;
pub mod machines;
mod message;
mod producer;
mod properties;
mod rate_limiter;
pub mod relay;
pub mod wire;

pub use connection::{Connection, Sasl, Tls, Token};
pub use consumer::{Consumer, Route};
pub use error::{Error, Result};
pub use message::{Header, Headers, Message};
pub use producer::{Destination, Producer, ProducerBuilder, ProducerStats, Refusal, Sends};
pub use rdkafka;
pub use tourbillon::Id;
