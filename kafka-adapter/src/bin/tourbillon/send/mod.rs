//! `tourbillon send`.

mod draft;
mod json_line;
mod source;

use std::path::PathBuf;

use anyhow::Result;
use tourbillon_kafka::Message;

use crate::Misuse;
use crate::kafka::{ClusterArgs, InputArgs, Outbox, RELAY_CREATES_IT};
use crate::terminal::{self, Escaped, count};
use draft::Draft;
use source::Source;

const MAX_LINES_REPORTED: u64 = 10;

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
    input: InputArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let Some(path) = &self.file else {
            let message = self.single()?;
            return self.deliver(1, |send| send(&message));
        };
        let mut source = Source::open(path)?;
        let records = self.check(&mut source)?;
        self.deliver(records, |send| {
            source.each_line("Sending", |number, line| {
                let changed = |cause| anyhow::anyhow!("line {number} has changed: {cause}");
                send(&self.message_of(line).map_err(changed)?)
            })
        })
    }

    fn single(&self) -> Result<Message, Misuse> {
        // A null value deletes its key from a compacted topic, so it is never the default.
        if !self.draft.has_content() {
            let remedy = "give --value or --null, or a file of JSON Lines (- for standard input)";
            return Err(Misuse(format!("there is nothing to send: {remedy}")));
        }
        self.draft.message().map_err(Misuse)
    }

    fn message_of(&self, line: &[u8]) -> Result<Message, String> {
        json_line::parse(line, &self.draft)?.message()
    }

    /// Half a file sent could not be sent again without duplicates, so all of it is checked first.
    fn check(&self, source: &mut Source) -> Result<u64> {
        let (mut records, mut bad, mut faults) = (0, 0, Vec::new());
        source.each_line("Checking", |number, line| {
            records += 1;
            if let Err(cause) = self.message_of(line) {
                bad += 1;
                if bad <= MAX_LINES_REPORTED {
                    faults.push(format!("line {number}: {}", Escaped(cause.as_bytes())));
                }
            }
            Ok(())
        })?;
        faults.iter().for_each(terminal::note);
        match bad {
            0 => Ok(records),
            _ => {
                let summary = format!("found {} among {records}", count(bad, "bad line"));
                Err(Misuse(format!("{summary}, so nothing was sent")).into())
            }
        }
    }

    fn deliver(
        &self,
        records: u64,
        produce: impl FnOnce(&mut dyn FnMut(&Message) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let topic = &self.input.kafka_topic;
        if self.dry_run {
            let records = count(records, "record");
            return terminal::print(format_args!("Would send {records} to {topic}."));
        }
        let mut cluster = self.cluster.open()?;
        let mut outbox = Outbox::new(&cluster)?;
        cluster.partitions(topic, RELAY_CREATES_IT)?;
        let produced = produce(&mut |message| outbox.send(topic, None, message));
        let sent = count(outbox.flush()?, "record");
        produced.map_err(|error| error.context(format!("stopped after {sent}")))?;
        terminal::print(format_args!("Sent {sent} to {topic}."))
    }
}
