//! What librdkafka does between the product and the broker.

mod fetcher;
mod membership;
mod sender;

pub use fetcher::{Fetched, Fetcher};
pub use membership::{Membership, Rebalance};
pub use sender::Sender;
