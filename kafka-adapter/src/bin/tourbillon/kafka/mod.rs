//! How the commands reach Kafka.

mod cluster;
mod connection;
mod outbox;
mod topics;

pub use cluster::{Cluster, ClusterArgs};
pub use connection::ConnectionArgs;
pub use outbox::{MAX_RECORD_BYTES, Outbox};
pub use topics::{DEFAULT_INPUT, InputArgs, RELAY_CREATES_IT, StateArgs, TopicArgs};
