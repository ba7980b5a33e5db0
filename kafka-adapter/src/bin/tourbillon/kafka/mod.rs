//! How the commands reach Kafka.

mod cluster;
mod connection;
mod outbox;
mod topics;

pub use cluster::{Cluster, ClusterArgs};
pub use connection::ConnectionArgs;
pub use outbox::Outbox;
pub use topics::{DEFAULT_INPUT, InputArgs, RELAY_CREATES_IT, StateArgs, TopicArgs};
