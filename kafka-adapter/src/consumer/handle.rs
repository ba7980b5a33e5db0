use std::fmt;
use std::sync::Arc;

use super::Stats;
use super::route::{check_rate_limit, check_weight};
use super::shared::Shared;
use crate::{Error, Result};

/// Steers a running [`Consumer`](super::Consumer) from any thread, handler or hook.
#[derive(Clone)]
pub struct Handle {
    pub(super) shared: Arc<Shared>,
}

impl Handle {
    /// Starts the shutdown and returns at once. Polling ends, and `run` returns when it is over.
    pub fn shut_down(&self) {
        self.shared.shut_down();
    }

    /// Changes a route's [weight](super::Route::weight).
    ///
    /// # Errors
    /// [`Error::Setting`] if the topic has no route or the weight is 0.
    pub fn set_weight(&self, topic: &str, weight: u32) -> Result<()> {
        let (route, weight) = (self.route(topic)?, check_weight(weight)?);
        self.shared
            .with(|machine, _| machine.set_weight(route, weight));
        Ok(())
    }

    /// Changes a route's [rate limit](super::Route::rate_limit), or lifts it with `None`.
    ///
    /// # Errors
    /// [`Error::Setting`] if the topic has no route or the limit is 0.
    pub fn set_rate_limit(&self, topic: &str, per_second: Option<u32>) -> Result<()> {
        let (route, limit) = (self.route(topic)?, check_rate_limit(per_second)?);
        self.shared
            .with(|machine, now| machine.set_rate_limit(route, limit, now));
        Ok(())
    }

    /// Counters and gauges.
    pub fn stats(&self) -> Stats {
        self.shared.with(|machine, _| machine.stats())
    }

    fn route(&self, topic: &str) -> Result<usize> {
        let unknown =
            || Error::setting("topic", format!("this consumer has no route for {topic:?}"));
        self.shared.route_of(topic.trim()).ok_or_else(unknown)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("group", &self.shared.rules.group)
            .finish_non_exhaustive()
    }
}
