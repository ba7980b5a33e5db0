use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use tourbillon::RetryPolicy;

/// What the machine needs to know of a consumer's settings. The builder's methods explain each.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The group's id, which dead letters carry.
    pub group: String,
    /// One per topic. A route is named by its index here.
    pub routes: Vec<RouteRules>,
    /// Most records in a handout.
    pub max_poll_records: usize,
    /// How long the group waits for this member in a rebalance.
    pub max_poll_interval: Duration,
    /// How often progress is committed.
    pub commit_interval: Duration,
    /// How long commits may go unconfirmed before that is reported, and handouts wait for them.
    pub commit_timeout: Duration,
    /// Whether a partition with no committed offset is read from its end.
    pub starts_at_end: bool,
    /// How long a shutdown may take.
    pub shutdown_timeout: Duration,
    /// Memory for fetched records. Each partition may overshoot by one `Fetch`.
    pub look_ahead_bytes: usize,
    /// Most handouts out at once, apart from mixed ones.
    pub concurrency: usize,
    /// Whether a heavier route always goes first.
    pub strict_priority: bool,
}

/// What the machine needs to know of a route.
#[derive(Clone, Debug)]
pub struct RouteRules {
    /// The topic.
    pub topic: Arc<str>,
    /// Added to each record's timestamp. With zero, timestamps are ignored.
    pub delay: Duration,
    /// How far ahead of the clock a timestamp is believed.
    pub max_clock_skew: Duration,
    /// Its share under backlog, from 1.
    pub weight: u32,
    /// Most records a second.
    pub rate_limit: Option<NonZeroU32>,
    /// When a failed record is tried again, and how often.
    pub retry: RetryPolicy,
    /// Whether failed records wait on disk rather than in their partition.
    pub parks: bool,
    /// Where records go after their last attempt.
    pub dead_letter_topic: Option<Arc<str>>,
    /// Whether a record that the dead-letter topic refuses is replaced by a pointer to it.
    pub allows_pointers: bool,
    /// Whether only `Record::mark_handled` lets a record be committed.
    pub manual_marks: bool,
}

impl Rules {
    /// The defaults.
    pub fn new(group: impl Into<String>, routes: Vec<RouteRules>) -> Self {
        Self {
            group: group.into(),
            // One is kept for each route, and a backlog on one of them can use eight.
            concurrency: routes.len() + 7,
            routes,
            max_poll_records: 500,
            max_poll_interval: Duration::from_secs(300),
            commit_interval: Duration::from_secs(1),
            commit_timeout: Duration::from_secs(5),
            starts_at_end: false,
            shutdown_timeout: Duration::from_secs(20),
            look_ahead_bytes: 64 << 20,
            strict_priority: false,
        }
    }
}

impl RouteRules {
    /// The defaults.
    pub fn new(topic: &str) -> Self {
        Self {
            topic: topic.into(),
            delay: Duration::ZERO,
            max_clock_skew: Duration::from_secs(3600),
            weight: 1,
            rate_limit: None,
            retry: RetryPolicy::default(),
            parks: false,
            dead_letter_topic: None,
            allows_pointers: false,
            manual_marks: false,
        }
    }
}

/// Rounds up, so that nothing comes early, and saturates.
pub(in crate::consumer) fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos().div_ceil(1000)).unwrap_or(u64::MAX)
}
