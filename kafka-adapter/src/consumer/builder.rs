use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter, ptr};

use tourbillon::Scheduler;

use super::driver::{self, Hooks};
use super::group::{Group, check_range, dead_letter_settings, starts_at_end};
use super::machine::{RouteRules, Rules};
use super::shared::Shared;
use super::{Consumer, Event, GroupProtocol, Progress, Route};
use crate::{Connection, Error, Result};

/// Sets up a [`Consumer`]. Any librdkafka property with no method here goes on the [`Connection`].
#[must_use]
pub struct Builder {
    connection: Connection,
    routes: Vec<Route>,
    rules: Rules,
    group: Group,
    concurrency: Option<usize>,
    hooks: Hooks,
}

impl Builder {
    pub(super) fn new(connection: &Connection, group: &str) -> Self {
        Self {
            connection: connection.clone(),
            routes: Vec::new(),
            rules: Rules::new(group.trim(), Vec::new()),
            group: Group::default(),
            concurrency: None,
            hooks: Hooks::default(),
        }
    }

    /// Adds a topic.
    pub fn route(mut self, route: Route) -> Self {
        self.routes.push(route);
        self
    }

    /// Makes weights ranks: a route gets records only while no heavier one has any due.
    pub fn strict_priority(mut self) -> Self {
        self.rules.strict_priority = true;
        self
    }

    /// The most handlers at work at once, each on its own partition, in the `run` methods. The
    /// default is 7 more than the number of routes. One is kept free for each idle route, so any
    /// route can then use 8.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.concurrency = Some(handlers);
        self
    }

    /// Memory for records that are fetched ahead of their turn. The default is 64 MiB.
    pub fn look_ahead_bytes(mut self, bytes: usize) -> Self {
        self.rules.look_ahead_bytes = bytes;
        self
    }

    /// The longest that any wait blocks before it looks at the system clock again, and that a
    /// broker waits for [`fetch_min_bytes`](Self::fetch_min_bytes). The default is 1 s.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.group.max_wait = wait;
        self
    }

    /// How much a broker gathers before it answers a fetch. The default is 1.
    pub fn fetch_min_bytes(mut self, bytes: usize) -> Self {
        self.group.fetch_min_bytes = bytes;
        self
    }

    /// The most records in a batch. The default is 500.
    pub fn max_poll_records(mut self, records: usize) -> Self {
        self.rules.max_poll_records = records;
        self
    }

    /// How long a rebalance waits for this member. Batches are sized to take a third of it at
    /// most. The default is 5 minutes.
    pub fn max_poll_interval(mut self, interval: Duration) -> Self {
        self.rules.max_poll_interval = interval;
        self
    }

    /// How often the member tells the group that it is alive. The default is 3 s, or a third of
    /// the session timeout if that is less.
    pub fn heartbeat_interval(mut self, interval: Duration) -> Self {
        self.group.heartbeat_interval = Some(interval);
        self
    }

    /// How long the group waits for a heartbeat. The default is 45 s, or the max poll interval if
    /// that is less, but at least the 6 s that brokers demand.
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.group.session_timeout = Some(timeout);
        self
    }

    /// How the group moves partitions. The default is [`GroupProtocol::Cooperative`].
    pub fn protocol(mut self, protocol: GroupProtocol) -> Self {
        self.group.protocol = protocol;
        self
    }

    /// How often progress is committed, which bounds what a crash repeats. The default is 1 s.
    pub fn commit_interval(mut self, interval: Duration) -> Self {
        self.rules.commit_interval = interval;
        self
    }

    /// How long commits may go unconfirmed before that is reported. From then on no record is
    /// handed over while a commit awaits its answer, which bounds what comes again if this member
    /// stops in an outage or a slow rebalance. The default is 5 s.
    pub fn commit_timeout(mut self, timeout: Duration) -> Self {
        self.rules.commit_timeout = timeout;
        self
    }

    /// The longest that a shutdown takes. Handlers get seven tenths of it, and batches are sized to
    /// take half of it at most. The default is 20 s.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.rules.shutdown_timeout = timeout;
        self
    }

    /// Runs when partitions leave in a rebalance: after their handlers have returned, and before
    /// their last commit.
    pub fn on_revoke(mut self, hook: impl FnMut(&[Progress]) + Send + 'static) -> Self {
        self.hooks.revoke = Some(Box::new(hook));
        self
    }

    /// Runs once at shutdown, even if no partition was ever assigned: after the handlers have
    /// returned, and before the last commit.
    pub fn on_shutdown(mut self, hook: impl FnOnce(&[Progress]) + Send + 'static) -> Self {
        self.hooks.shutdown = Some(Box::new(hook));
        self
    }

    /// Runs for each [`Event`]. Nothing is fetched meanwhile, so keep it short.
    pub fn on_event(mut self, hook: impl FnMut(&Event) + Send + 'static) -> Self {
        self.hooks.event = Some(Box::new(hook));
        self
    }

    /// Starts joining the group, and returns without waiting for a broker.
    ///
    /// # Errors
    /// [`Error::Setting`] or [`Error::TopicName`], with the reason, for settings that cannot work.
    pub fn build(self) -> Result<Consumer> {
        let routes = self.routes.into_iter().map(Route::check);
        let (routes, schedulers): (Vec<_>, Vec<_>) = routes.collect::<Result<_>>()?;
        let rules = Rules {
            // The default has counted no route so far.
            concurrency: (self.concurrency).unwrap_or(self.rules.concurrency + routes.len()),
            starts_at_end: starts_at_end(&self.connection),
            routes,
            ..self.rules
        };
        check_routes(&rules, &schedulers)?;
        check_limits(&rules)?;
        let consuming = self.group.settings(&self.connection, &rules)?;
        let has_dead_letters = rules
            .routes
            .iter()
            .any(|route| route.dead_letter_topic.is_some());
        let producing = has_dead_letters.then(|| dead_letter_settings(&self.connection));
        let producing = producing.transpose()?;

        let shared = Arc::new(Shared::new(rules, self.group.max_wait));
        driver::start(
            &shared,
            &consuming,
            producing.as_ref(),
            schedulers,
            self.hooks,
        )?;
        Ok(Consumer { shared })
    }
}

/// Refuses what [`Builder::build`] would refuse of these settings.
///
/// # Errors
/// [`Error::Setting`], with the reason.
pub fn check_group(
    rules: &Rules,
    max_wait: Duration,
    fetch_min_bytes: usize,
    session_timeout: Duration,
) -> Result<()> {
    let group = Group {
        max_wait,
        fetch_min_bytes,
        session_timeout: Some(session_timeout),
        ..Group::default()
    };
    check_limits(rules)?;
    group
        .settings(&Connection::new("localhost"), rules)
        .map(drop)
}

fn check_routes(rules: &Rules, schedulers: &[Option<Scheduler>]) -> Result<()> {
    if rules.routes.is_empty() {
        return Err(Error::setting(
            "route",
            "there is none; add one for each topic",
        ));
    }
    let mut topics: Vec<_> = rules.routes.iter().map(|route| &route.topic).collect();
    topics.sort_unstable();
    if let Some([topic, _]) = topics.array_windows().find(|[a, b]| a == b) {
        return Err(Error::setting(
            "route",
            format!("{topic:?} has two; put its options on one"),
        ));
    }
    if let Some(route) = (rules.routes.iter()).find(|route| is_on_a_loop(route, &rules.routes)) {
        let reason = format!(
            "a failed record of {:?} would come straight back, for ever; name another topic",
            route.topic
        );
        return Err(Error::setting("dead_letters_to", reason));
    }
    let mut queues: Vec<_> = (schedulers.iter().flatten())
        .map(|scheduler| ptr::from_ref(scheduler.queue()))
        .collect();
    queues.sort_unstable();
    if queues.array_windows().any(|[a, b]| a == b) {
        return Err(Error::setting(
            "park_in",
            "two routes share a scheduler; give each its own",
        ));
    }
    Ok(())
}

/// Whether dead letters lead back to `start` with no delay on the way.
fn is_on_a_loop(start: &RouteRules, routes: &[RouteRules]) -> bool {
    let next = |route: &&RouteRules| {
        let topic = route.dead_letter_topic.as_ref()?;
        (routes.iter()).find(|next| next.topic == *topic && next.delay.is_zero())
    };
    let mut path = iter::successors(next(&start), next).take(routes.len());
    path.any(|route| route.topic == start.topic)
}

fn check_limits(rules: &Rules) -> Result<()> {
    if rules.group.is_empty() {
        return Err(Error::setting(
            "group",
            "it is empty; name the consumer group",
        ));
    }
    for (name, value, most) in [
        (
            "max_poll_records",
            rules.max_poll_records,
            i32::MAX as usize,
        ),
        ("concurrency", rules.concurrency, 10_000),
        ("look_ahead_bytes", rules.look_ahead_bytes, usize::MAX),
    ] {
        if !(1..=most).contains(&value) {
            return Err(Error::setting(
                name,
                format!("{value} is not from 1 to {most}"),
            ));
        }
    }
    let day = Duration::from_secs(86_400);
    check_range("commit_interval", rules.commit_interval, day)?;
    check_range("commit_timeout", rules.commit_timeout, day)?;
    check_range("shutdown_timeout", rules.shutdown_timeout, day)
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("group", &self.rules.group)
            .field("routes", &self.routes)
            .finish_non_exhaustive()
    }
}
