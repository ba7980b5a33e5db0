use std::fmt;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Delivered;
use super::machine::{Rules, objection};
use crate::client::check_topic;
use crate::{Connection, Error, Result};

/// How often a reader of the destination sees a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guarantee {
    /// Once, if it reads with `isolation.level=read_committed`. The relay uses transactions.
    #[default]
    ExactlyOnce,
    /// Once, or more often after a crash or a rebalance. This has the lowest lag.
    AtLeastOnce,
}

/// Creates a topic with this name and number of partitions, unless it exists.
pub type CreateTopic = Arc<dyn Fn(&str, i32) + Send + Sync>;

/// Is told of each record once the broker has it. The relay waits for it to return.
pub type OnDelivery = Arc<dyn Fn(&Delivered<'_>) + Send + Sync>;

/// The settings of a [`Relay`](super::Relay).
#[derive(Clone)]
pub struct Config {
    /// The brokers, security and librdkafka properties.
    pub client: Connection,
    /// The input topic.
    pub topic: String,
    /// The consumer group through which instances share the input.
    pub group_id: String,
    /// The compacted topic that holds what is pending.
    pub state_topic: String,
    /// Where records go that cannot be delivered.
    pub error_topic: String,
    /// This instance's cache of the state topic. Losing it loses no record.
    pub data_dir: PathBuf,
    /// Exactly once, or at least once.
    pub guarantee: Guarantee,
    /// The destinations that are allowed, where `*` matches any run of characters. Empty allows all.
    pub allow_topics: Vec<String>,
    /// The longest wait before the system clock is read again. It adds no lag.
    pub max_wait: Duration,
    /// The most records delivered in one transaction.
    pub max_batch_records: usize,
    /// The most records that this instance delivers in a second.
    pub max_rate: Option<NonZeroU32>,
    /// How many partitions the input topic gets, if the relay creates it.
    pub partitions: NonZeroU16,
    /// For a mock broker, which has no admin requests. It creates the relay's topics and missing
    /// destinations, and the settings of topics go unchecked.
    pub create_topic: Option<CreateTopic>,
    /// Called for each record written to a destination or to the error topic.
    pub on_delivery: Option<OnDelivery>,
}

impl Config {
    /// The default of [`max_batch_records`](Self::max_batch_records).
    pub const DEFAULT_MAX_BATCH_RECORDS: usize = 50_000;

    /// The default group, which is also kafka-timebridge's.
    pub const DEFAULT_GROUP_ID: &str = "timebridge";

    /// The defaults for a relay that reads `topic`.
    pub fn new(client: Connection, topic: impl Into<String>) -> Self {
        let topic = topic.into();
        Self {
            client,
            group_id: Self::DEFAULT_GROUP_ID.into(),
            state_topic: format!("{topic}-state"),
            error_topic: format!("{topic}-errors"),
            topic,
            data_dir: "tourbillon-data".into(),
            guarantee: Guarantee::default(),
            allow_topics: Vec::new(),
            max_wait: Duration::from_secs(5),
            max_batch_records: Self::DEFAULT_MAX_BATCH_RECORDS,
            max_rate: None,
            partitions: const { NonZeroU16::new(6).unwrap() },
            create_topic: None,
            on_delivery: None,
        }
    }

    /// Why the relay will never deliver to `topic`, if it will not.
    pub fn objection_to(&self, topic: &str) -> Option<String> {
        objection(topic, &Rules::new(self, 0))
    }

    pub(super) fn check(&self) -> Result<()> {
        let [input, state, errors] = [&self.topic, &self.state_topic, &self.error_topic];
        for topic in [input, state, errors] {
            check_topic(topic)?;
        }
        if input == state || input == errors || state == errors {
            let reason = format!(
                "the input, state and error topics must differ, and are {input:?}, {state:?} and {errors:?}"
            );
            return Err(Error::setting("topic", reason));
        }
        if self.group_id.trim().is_empty() {
            return Err(Error::setting("group_id", "name a consumer group"));
        }
        if self.max_batch_records == 0 {
            return Err(Error::setting("max_batch_records", "use 1 or more"));
        }
        self.allow_topics.iter().try_for_each(|pattern| {
            check_topic(&pattern.replace('*', "x")).map_err(|_| {
                let reason = format!("{pattern:?} matches no topic; use a name, or * for any part");
                Error::setting("allow_topics", reason)
            })
        })
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("client", &self.client)
            .field("topic", &self.topic)
            .field("group_id", &self.group_id)
            .field("guarantee", &self.guarantee)
            .finish_non_exhaustive()
    }
}
