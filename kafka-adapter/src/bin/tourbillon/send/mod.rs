//! `tourbillon send`.

mod draft;
mod json_line;
mod source;

use std::path::PathBuf;

use anyhow::Result;
use tourbillon_kafka::relay::Config;
use tourbillon_kafka::relay::MAX_RECORD_BYTES;
use tourbillon_kafka::{Connection, Message};

use crate::Misuse;
use crate::kafka::{Cluster, ClusterArgs, Outbox, RELAY_CREATES_IT, TopicArgs};
use crate::terminal::{self, Escaped, count};
use draft::Draft;
use source::Source;

const MAX_LINES_REPORTED: u64 = 10;

/// librdkafka's default `batch.size`.
const USUAL_BATCH_BYTES: usize = 1_000_000;

#[derive(clap::Args)]
#[command(
    after_help = r#"Each line of FILE is a JSON object with any of: to, at, after, key, value, id, partition, headers,
key_base64, value_base64. Flags fill in what a line leaves out. Every line is checked before the
first is sent.

Examples:
  tourbillon send --to reminders --after 5m --value 'stand up'
  tourbillon send --to invoices --at 2030-01-31T09:00:00Z --key customer-4 --id invoice-17 \
      --value '{"total": 12}' --header content-type=application/json
  echo '{"after": "1h 30m", "value": {"user": 4}}' | tourbillon send --to reminders -"#
)]
pub struct Args {
    /// JSON Lines to send, or - for standard input
    file: Option<PathBuf>,
    #[command(flatten)]
    draft: Draft,
    /// Check the records and send nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    topics: TopicArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Turns flags and lines into records that the relay and Kafka will take.
struct Composer<'a> {
    flags: &'a Draft,
    relay: Config,
    max_bytes: usize,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut composer = Composer {
            flags: &self.draft,
            relay: self.topics.config(Connection::default()),
            max_bytes: MAX_RECORD_BYTES,
        };
        let topic = &composer.relay.topic.clone();
        let Some(path) = &self.file else {
            let message = composer.single()?;
            return self.deliver(topic, 1, |cluster| {
                let mut outbox = Outbox::new(cluster)?;
                outbox.send(topic, None, &message)?;
                outbox.flush()
            });
        };
        let mut source = Source::open(path)?;
        let (records, largest_bytes) = composer.check(&mut source)?;
        self.deliver(topic, records, |cluster| {
            composer.max_bytes = fit_to(topic, cluster);
            if largest_bytes > composer.max_bytes {
                composer.check(&mut source)?;
            }
            composer.send(&mut source, Outbox::new(cluster)?)
        })
    }

    /// `send` returns how many records Kafka has confirmed.
    fn deliver(
        &self,
        topic: &str,
        records: u64,
        send: impl FnOnce(&mut Cluster) -> Result<u64>,
    ) -> Result<()> {
        if self.dry_run {
            let records = count(records, "record");
            return terminal::print(format_args!("Would send {records} to {topic}."));
        }
        let mut cluster = self.cluster.open()?;
        cluster.partitions(topic, RELAY_CREATES_IT)?;
        let sent = count(send(&mut cluster)?, "record");
        terminal::print(format_args!("Sent {sent} to {topic}."))
    }
}

impl Composer<'_> {
    fn single(&self) -> Result<Message, Misuse> {
        // A null value deletes its key from a compacted topic, so it is never the default.
        if !self.flags.has_content() {
            let remedy = "give --value or --null, or a file of JSON Lines (- for standard input)";
            return Err(Misuse(format!("there is nothing to send: {remedy}")));
        }
        self.flags.message(&self.relay).map_err(Misuse)
    }

    fn message_of(&self, line: &[u8]) -> Result<Message, String> {
        let message = json_line::parse(line, self.flags)?.message(&self.relay)?;
        match (batch_bytes(&message), self.max_bytes) {
            (bytes, most) if bytes > most => Err(format!(
                "the record takes {bytes} bytes, and {} takes {most} at most",
                self.relay.topic
            )),
            _ => Ok(message),
        }
    }

    /// Half a file sent could not be sent again without duplicates, so all of it is checked first.
    /// Returns the number of records, and the size of the largest.
    fn check(&self, source: &mut Source) -> Result<(u64, usize)> {
        let (mut records, mut largest_bytes, mut bad, mut faults) = (0, 0, 0, Vec::new());
        source.each_line("Checking", |number, line| {
            records += 1;
            match self.message_of(line) {
                Ok(message) => largest_bytes = batch_bytes(&message).max(largest_bytes),
                Err(cause) => {
                    bad += 1;
                    if bad <= MAX_LINES_REPORTED {
                        faults.push(format!("line {number}: {}", Escaped(cause.as_bytes())));
                    }
                }
            }
            Ok(())
        })?;
        faults.iter().for_each(terminal::note);
        match bad {
            0 => Ok((records, largest_bytes)),
            _ => {
                let summary = format!("found {} among {records}", count(bad, "bad line"));
                Err(Misuse(format!("{summary}, so nothing was sent")).into())
            }
        }
    }

    fn send(&self, source: &mut Source, mut outbox: Outbox) -> Result<u64> {
        let produced = source.each_line("Sending", |number, line| {
            let changed = |cause| anyhow::anyhow!("line {number} has changed: {cause}");
            let message = self.message_of(line).map_err(changed)?;
            outbox.at_line(number);
            outbox.send(&self.relay.topic, None, &message)
        });
        let sent = outbox.flush()?;
        let stopped = || format!("stopped after {}", count(sent, "record"));
        produced.map_err(|error| error.context(stopped()))?;
        Ok(sent)
    }
}

/// Keeps batches within the topic's limit, and returns the size of the largest record that can go.
fn fit_to(topic: &str, cluster: &mut Cluster) -> usize {
    let topic_bytes = cluster.max_message_bytes(topic).unwrap_or(usize::MAX);
    let settings = cluster.settings.clone();
    let given = |name| settings.get(name).and_then(|bytes| bytes.parse().ok());
    let client_bytes = given("message.max.bytes").unwrap_or(MAX_RECORD_BYTES);
    let codec = settings.get("compression.type");
    // The topic's limit applies after compression.
    let compresses = codec.is_some_and(|codec| !codec.eq_ignore_ascii_case("none"));
    cluster.settings = settings.default("batch.size", topic_bytes.min(USUAL_BATCH_BYTES));
    match compresses {
        true => client_bytes,
        false => client_bytes.min(topic_bytes),
    }
}

/// The size of a batch that holds only `message`, or a few bytes more.
fn batch_bytes(message: &Message) -> usize {
    message.encoded().len() + 2 * message.headers().count() + 80
}
