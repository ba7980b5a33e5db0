use std::num::NonZeroU32;
use std::time::Duration;

use tourbillon::{RetryPolicy, Scheduler};

use super::machine::RouteRules;
use crate::client::check_topic;
use crate::{Error, Result};

/// A topic, and how its records are handed over. The options combine freely.
///
/// ```
/// use std::time::Duration;
/// use tourbillon::RetryPolicy;
/// use tourbillon_kafka::Route;
///
/// let route = Route::new("payments")
///     .delay(Duration::from_secs(10))
///     .weight(6)
///     .retry(RetryPolicy::default().max_attempts(5))
///     .dead_letters();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Route {
    rules: RouteRules,
    rate_limit: Option<u32>,
    scheduler: Option<Scheduler>,
}

impl Route {
    /// Hands over the topic's records as they come, and retries a failed one until it succeeds.
    pub fn new(topic: impl AsRef<str>) -> Self {
        Self {
            rules: RouteRules::new(topic.as_ref().trim()),
            rate_limit: None,
            scheduler: None,
        }
    }

    /// Hands each record over no earlier than its timestamp plus `delay`, in partition order.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.rules.delay = delay;
        self
    }

    /// How far ahead of this machine's clock a timestamp is believed. The default is an hour.
    ///
    /// A record stamped later than that, or not at all, is delayed from when it was fetched, and
    /// [reported](super::Event::BadTimestamp).
    pub fn max_clock_skew(mut self, skew: Duration) -> Self {
        self.rules.max_clock_skew = skew;
        self
    }

    /// Its share of records under backlog, against the other routes' weights. The default is 1.
    pub fn weight(mut self, weight: u32) -> Self {
        self.rules.weight = weight;
        self
    }

    /// The most records that this member hands over in a second, retries included.
    pub fn rate_limit(mut self, per_second: u32) -> Self {
        self.rate_limit = Some(per_second);
        self
    }

    /// When a failed record is tried again, and how often.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.rules.retry = policy;
        self
    }

    /// Lets a failed record wait in `scheduler` while its partition moves on, out of order.
    ///
    /// The scheduler must serve this route alone, and its directory must outlive the process.
    pub fn park_in(mut self, scheduler: Scheduler) -> Self {
        self.rules.parks = true;
        self.scheduler = Some(scheduler);
        self
    }

    /// Sends a record to `<topic>-dlt` after its last attempt or a permanent error.
    pub fn dead_letters(self) -> Self {
        let topic = format!("{}-dlt", self.rules.topic);
        self.dead_letters_to(topic)
    }

    /// Sends a record to `topic` after its last attempt or a permanent error.
    pub fn dead_letters_to(mut self, topic: impl AsRef<str>) -> Self {
        self.rules.dead_letter_topic = Some(topic.as_ref().trim().into());
        self
    }

    /// Lets the partition move on when the dead-letter topic refuses a record for its size or
    /// content, by writing a letter that only says where the record is. The record itself is gone
    /// when its topic's retention ends. By default the partition waits until the letter fits.
    pub fn allow_pointers(mut self) -> Self {
        self.rules.allows_pointers = true;
        self
    }

    /// Commits only as far as [`Record::mark_handled`](super::Record::mark_handled) says, for
    /// handlers that buffer records and write them out later.
    pub fn manual_marks(mut self) -> Self {
        self.rules.manual_marks = true;
        self
    }

    pub(super) fn check(self) -> Result<(RouteRules, Option<Scheduler>)> {
        let mut rules = self.rules;
        check_topic(&rules.topic)?;
        check_weight(rules.weight)?;
        rules.rate_limit = check_rate_limit(self.rate_limit)?;
        if let Some(topic) = &rules.dead_letter_topic {
            check_topic(topic)?;
        }
        Ok((rules, self.scheduler))
    }
}

pub(super) fn check_weight(weight: u32) -> Result<u32> {
    match weight {
        0 => Err(Error::setting(
            "weight",
            "the route would starve; use 1 or more",
        )),
        _ => Ok(weight),
    }
}

pub(super) fn check_rate_limit(per_second: Option<u32>) -> Result<Option<NonZeroU32>> {
    let refused = || Error::setting("rate_limit", "no record would ever pass; use 1 or more");
    per_second
        .map(|rate| NonZeroU32::new(rate).ok_or_else(refused))
        .transpose()
}
