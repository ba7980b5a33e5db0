//! The typed group settings: which of them can work together, and what librdkafka is told.

use std::time::Duration;

use super::machine::Rules;
use crate::client::Settings;
use crate::{Connection, Error, Result};

/// A broker serves one fetch at a time, so a resumed partition waits out an idle one's.
const LONGEST_IDLE_FETCH: Duration = Duration::from_millis(50);

const FETCH_MAX_BYTES: usize = 8 << 20;

/// The least that the session timeout is by default. A stock broker refuses a shorter one.
const SHORTEST_SESSION: Duration = Duration::from_secs(6);

/// The most that the session timeout is by default.
pub const LONGEST_SESSION: Duration = Duration::from_secs(45);

/// The most that the heartbeat interval is by default.
pub const LONGEST_HEARTBEAT: Duration = Duration::from_secs(3);

/// Max-wait, unless it is set.
pub const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(1);

/// Properties that have a method, which checks them against the others.
const TYPED: [(&str, &str); 5] = [
    ("fetch.min.bytes", "fetch_min_bytes"),
    ("group.protocol", "protocol"),
    ("heartbeat.interval.ms", "heartbeat_interval"),
    ("max.poll.interval.ms", "max_poll_interval"),
    ("session.timeout.ms", "session_timeout"),
];

/// How a group moves partitions between members. All members must use the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GroupProtocol {
    /// Every member gives up all its partitions in every rebalance.
    Eager,
    /// Only the partitions that move are given up.
    #[default]
    Cooperative,
    /// The broker assigns partitions, and sets the heartbeat and session timeout. Needs Kafka 4.
    Kip848,
}

#[derive(Clone, Debug)]
pub(super) struct Group {
    pub protocol: GroupProtocol,
    pub max_wait: Duration,
    pub fetch_min_bytes: usize,
    pub heartbeat_interval: Option<Duration>,
    pub session_timeout: Option<Duration>,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            protocol: GroupProtocol::default(),
            max_wait: DEFAULT_MAX_WAIT,
            fetch_min_bytes: 1,
            heartbeat_interval: None,
            session_timeout: None,
        }
    }
}

impl Group {
    pub fn settings(&self, connection: &Connection, rules: &Rules) -> Result<Settings> {
        let mut settings = Settings::new(connection)?;
        for (property, method) in TYPED {
            settings = settings.forbid(property, &format!("the builder's `{method}` sets it"))?;
        }
        let interval = rules.max_poll_interval;
        check_range("max_poll_interval", interval, Duration::from_secs(86_400))?;
        let settings = settings
            .require("group.id", &rules.group, "the builder names the group")?
            .set("max.poll.interval.ms", interval.as_millis());
        let settings = self.membership(offsets(settings)?, interval)?;
        self.fetching(settings, interval)
    }

    fn membership(&self, settings: Settings, max_poll_interval: Duration) -> Result<Settings> {
        const STRATEGY: &str = "partition.assignment.strategy";
        let settings = match self.protocol {
            GroupProtocol::Eager => settings.default(STRATEGY, "range,roundrobin"),
            GroupProtocol::Cooperative => settings.require(
                STRATEGY,
                "cooperative-sticky",
                "other assignors need GroupProtocol::Eager",
            )?,
            GroupProtocol::Kip848 => {
                let owned = "under KIP-848 the broker decides it";
                let refused = |name| Err(Error::setting(name, format!("{owned}; leave it unset")));
                return match (self.heartbeat_interval, self.session_timeout) {
                    (Some(_), _) => refused("heartbeat_interval"),
                    (_, Some(_)) => refused("session_timeout"),
                    _ => Ok(settings
                        .forbid(STRATEGY, owned)?
                        .set("group.protocol", "consumer")),
                };
            }
        };
        let session = (self.session_timeout)
            .unwrap_or(max_poll_interval.clamp(SHORTEST_SESSION, LONGEST_SESSION));
        let heartbeat = (self.heartbeat_interval).unwrap_or((session / 3).min(LONGEST_HEARTBEAT));
        check_range("session_timeout", session, Duration::from_secs(3600))?;
        check_range("heartbeat_interval", heartbeat, Duration::from_secs(3600))?;
        if self.session_timeout > Some(max_poll_interval) {
            let reason =
                format!("it must not exceed max_poll_interval, which is {max_poll_interval:?}");
            return Err(Error::setting("session_timeout", reason));
        }
        if heartbeat.as_millis() >= session.as_millis() {
            let reason = format!(
                "the session of {session:?} would expire between heartbeats; use a third of it or less"
            );
            return Err(Error::setting("heartbeat_interval", reason));
        }
        // librdkafka wants an interval no shorter than the session. The machine keeps to its own.
        Ok(settings
            .set(
                "max.poll.interval.ms",
                max_poll_interval.max(session).as_millis(),
            )
            .set("session.timeout.ms", session.as_millis())
            .set("heartbeat.interval.ms", heartbeat.as_millis()))
    }

    fn fetching(&self, settings: Settings, max_poll_interval: Duration) -> Result<Settings> {
        check_range("max_wait", self.max_wait, Duration::from_secs(300))?;
        if self.max_wait >= max_poll_interval {
            let reason = format!(
                "one wait would use up max_poll_interval, which is {max_poll_interval:?}; shorten it"
            );
            return Err(Error::setting("max_wait", reason));
        }
        let fetch_max_bytes = settings
            .get("fetch.max.bytes")
            .and_then(|bytes| bytes.parse().ok());
        let fetch_max_bytes = fetch_max_bytes.unwrap_or(FETCH_MAX_BYTES);
        if !(1..=fetch_max_bytes).contains(&self.fetch_min_bytes) {
            let reason =
                format!("it must be from 1 to fetch.max.bytes, which is {fetch_max_bytes}");
            return Err(Error::setting("fetch_min_bytes", reason));
        }
        let fetch_wait = fetch_wait(self.max_wait, self.fetch_min_bytes);
        // librdkafka refuses a fetch limit below the limit for producing, which means nothing to
        // a consumer. A broker returns a larger record regardless.
        Ok(settings
            .set("message.max.bytes", fetch_max_bytes.clamp(1_000, 1_000_000))
            .set("fetch.min.bytes", self.fetch_min_bytes)
            .default("fetch.wait.max.ms", fetch_wait.as_millis())
            .default("fetch.max.bytes", FETCH_MAX_BYTES)
            // librdkafka's queue is drained at once, so it can be short and must not idle for long.
            .default("queued.min.messages", 100_000)
            .default("queued.max.messages.kbytes", 16 << 10)
            .default("fetch.queue.backoff.ms", 1)
            // How soon a new topic or partition is noticed.
            .default("topic.metadata.refresh.interval.ms", 30_000))
    }
}

/// The consumer's `fetch.wait.max.ms`.
pub fn fetch_wait(max_wait: Duration, fetch_min_bytes: usize) -> Duration {
    match fetch_min_bytes {
        1 => max_wait.min(LONGEST_IDLE_FETCH),
        _ => max_wait,
    }
}

fn offsets(settings: Settings) -> Result<Settings> {
    let early = "it would commit records that are fetched but not handled";
    let settings = settings
        .require("enable.auto.commit", false, early)?
        .require("enable.auto.offset.store", false, early)?
        .require(
            "enable.partition.eof",
            false,
            "the consumer has no use for it",
        )?
        .default("auto.offset.reset", "earliest");
    match settings.get("auto.offset.reset") {
        Some(reset) if reset.eq_ignore_ascii_case("error") => Err(Error::setting(
            "auto.offset.reset",
            "a partition would stop for good; expired offsets are reported as Event::Expired",
        )),
        _ => Ok(settings),
    }
}

pub(super) fn starts_at_end(connection: &Connection) -> bool {
    let reset = connection.get("auto.offset.reset").unwrap_or_default();
    (["latest", "largest", "end"].iter()).any(|name| name.eq_ignore_ascii_case(reset))
}

/// The settings of the producer that writes dead letters.
pub(super) fn dead_letter_settings(connection: &Connection) -> Result<Settings> {
    Ok(Settings::new(connection)?
        .require(
            "acks",
            "all",
            "a record is committed once its dead letter is confirmed",
        )?
        .remove("transactional.id")
        .set("linger.ms", 0)
        // Kafka refuses whole batches, and a letter must be refused only for its own size.
        .set("batch.num.messages", 1)
        // The broker decides what fits, after compression.
        .set("message.max.bytes", 100_000_000)
        // The strongest codec, since a record may have fitted its source topic only compressed.
        .default("compression.type", "zstd")
        .default("message.timeout.ms", 30_000)
        .default("topic.metadata.propagation.max.ms", 3_000))
}

pub(super) fn check_range(name: &str, value: Duration, longest: Duration) -> Result<()> {
    if (Duration::from_millis(1)..=longest).contains(&value) {
        return Ok(());
    }
    Err(Error::setting(
        name,
        format!("{value:?} is not from 1ms to {longest:?}"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_max_poll_interval_leaves_a_session_that_a_stock_broker_accepts() {
        let mut rules = Rules::new("group", Vec::new());
        rules.max_poll_interval = Duration::from_secs(2);
        let settings = Group::default().settings(&Connection::new("broker.invalid"), &rules);
        let settings = settings.unwrap();
        assert_eq!(settings.get("session.timeout.ms"), Some("6000"));
        assert_eq!(settings.get("max.poll.interval.ms"), Some("6000"));
    }
}
