//! The librdkafka properties of each of the relay's clients.

use crate::client::Settings;
use crate::relay::machine::Rules;
use crate::relay::timeouts::TRANSACTION_TIMEOUT;
use crate::relay::{Config, Guarantee, MAX_RECORD_BYTES};
use crate::{Connection, Result};

#[derive(Clone, Debug)]
pub(super) struct Clients {
    pub member: Settings,
    pub input: Settings,
    pub state: Settings,
    pub inspector: Settings,
    pub writer: Settings,
}

impl Clients {
    pub fn new(config: &Config) -> Result<Self> {
        let (connection, group) = (&config.client, &*config.group_id);
        Ok(Self {
            member: member_settings(connection, group)?,
            // A new partition is fetched only once the fetch in flight has waited this out.
            input: reader_settings(connection, group, 100)?,
            state: reader_settings(connection, group, 10)?,
            inspector: shared_settings(connection)?.set("isolation.level", "read_uncommitted"),
            writer: writer_settings(connection, config.guarantee)?,
        })
    }

    /// The producer's `batch.size`. A topic's size limit applies to whole batches.
    pub fn batch_bytes(&self) -> usize {
        let given = self.writer.get("batch.size").map(str::parse);
        given
            .and_then(Result::ok)
            .unwrap_or(Rules::USUAL_BATCH_BYTES)
    }

    /// Tells the machine how the producer builds its batches.
    pub fn describe_writer(&self, rules: &mut Rules) {
        rules.batch_bytes = self.batch_bytes();
        let codec = self.writer.get("compression.type");
        rules.compresses = codec.is_some_and(|codec| !codec.eq_ignore_ascii_case("none"));
    }
}

/// For a consumer that is told its partitions and offsets.
pub(in crate::relay) fn reader_settings(
    connection: &Connection,
    group: &str,
    fetch_wait_ms: u32,
) -> Result<Settings> {
    Ok(consumer_settings(connection, group)?
        .remove("group.instance.id")
        .remove("message.max.bytes")
        .set("auto.offset.reset", "error")
        .default("fetch.wait.max.ms", fetch_wait_ms)
        .default("fetch.error.backoff.ms", 100)
        .default("fetch.queue.backoff.ms", 2)
        .default("fetch.max.bytes", 4 << 20)
        .default("queued.min.messages", 20_000)
        .default("queued.max.messages.kbytes", 8 << 10))
}

fn shared_settings(connection: &Connection) -> Result<Settings> {
    let creation = "a mistyped destination must fail, not become a topic";
    Ok(Settings::new(connection)?
        .forbid("group.id", "the group has a setting of its own")?
        .forbid("transactional.id", "each instance makes its own")?
        .forbid("auto.offset.reset", "the relay decides where to read")?
        .require(
            "isolation.level",
            "read_committed",
            "aborted records must not be read",
        )?
        .require("allow.auto.create.topics", false, creation)?
        // New input partitions are noticed this often.
        .default("topic.metadata.refresh.interval.ms", 5_000)
        .default("metadata.max.age.ms", 60_000)
        .default("reconnect.backoff.max.ms", 1_000))
}

fn consumer_settings(connection: &Connection, group: &str) -> Result<Settings> {
    let commits = "offsets are committed with the state";
    Ok(shared_settings(connection)?
        .require("enable.auto.commit", false, commits)?
        .require("group.protocol", "classic", "the relay's fencing needs it")?
        .set("enable.auto.offset.store", false)
        .set("enable.partition.eof", false)
        .set("group.id", group))
}

fn member_settings(connection: &Connection, group: &str) -> Result<Settings> {
    let apart = "it keeps the relay from sharing its input with kafka-timebridge";
    let settings = consumer_settings(connection, group)?;
    let session_ms = settings
        .get("session.timeout.ms")
        .and_then(|ms| ms.parse().ok());
    let session_ms = session_ms.unwrap_or(8_000);
    Ok(settings
        .require("partition.assignment.strategy", "cooperative-sticky", apart)?
        .default("session.timeout.ms", session_ms)
        // A request to join that gets no answer is repeated only after this long.
        .default("max.poll.interval.ms", u32::max(30_000, session_ms))
        .default("heartbeat.interval.ms", 1_000))
}

fn writer_settings(connection: &Connection, guarantee: Guarantee) -> Result<Settings> {
    let settings = shared_settings(connection)?;
    let given = |name| settings.get(name).and_then(|value| value.parse().ok());
    let max_bytes = given("message.max.bytes").unwrap_or(0);
    let transaction_ms =
        given("transaction.timeout.ms").unwrap_or(TRANSACTION_TIMEOUT.as_millis() as usize);
    let settings = settings
        .require(
            "enable.idempotence",
            true,
            "a retry must not repeat or reorder",
        )?
        .require("acks", "all", "a write must survive the loss of a broker")?
        .require("delivery.report.only.error", false, "each write is awaited")?
        .set("message.max.bytes", MAX_RECORD_BYTES.max(max_bytes))
        // The size of a round is what limits the queue.
        .set("queue.buffering.max.messages", 0)
        .set("queue.buffering.max.kbytes", i32::MAX)
        .default("message.timeout.ms", transaction_ms * 4 / 5)
        // A transaction that follows another at once is told to retry. The wait doubles from here.
        .default("retry.backoff.ms", 1);
    Ok(match guarantee {
        // Each round is flushed when it is whole. Sent sooner, its first few records would hold
        // the rest back, and librdkafka spins while it waits for their answer.
        Guarantee::ExactlyOnce => settings
            .set("transaction.timeout.ms", transaction_ms)
            .default("linger.ms", 50),
        Guarantee::AtLeastOnce => settings.default("linger.ms", 0),
    })
}
