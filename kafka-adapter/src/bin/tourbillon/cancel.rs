//! `tourbillon cancel`.

use anyhow::Result;
use tourbillon_kafka::{Message, wire};

use crate::command_line::id;
use crate::kafka::{ClusterArgs, InputArgs, Outbox, RELAY_CREATES_IT};
use crate::terminal::{self, count};

#[derive(clap::Args)]
#[command(after_help = "\
A cancel is a record on each partition of the input topic. This command ends once Kafka has them,
and cannot tell whether the id was pending.

Examples:
  tourbillon cancel order-17 order-18
  tourbillon cancel order-17 --key customer-4")]
pub struct Args {
    /// The ids to cancel
    #[arg(value_name = "ID", required_unless_present = "id", value_parser = id)]
    ids: Vec<String>,
    /// The same, as `send` spells it
    #[arg(long, value_parser = id)]
    id: Vec<String>,
    /// The records' key, to write to its partition alone
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let topic = &self.input.kafka_topic;
        let mut cluster = self.cluster.open()?;
        let mut outbox = Outbox::new(&cluster)?;
        let partitions = cluster.partitions(topic, RELAY_CREATES_IT)?;
        let ids = [self.ids, self.id].concat();
        for id in &ids {
            let key = self.key.as_deref().map(str::as_bytes);
            let cancel = Message::from_parts(key, None, []).with_header(wire::CANCEL, id);
            if key.is_some() {
                outbox.send(topic, None, &cancel)?;
                continue;
            }
            // The relay's own copy could lose to the deadline, and is ordered only by timestamp.
            let cancel = cancel.with_header(wire::CANCEL_COPY, wire::EVERY_PARTITION);
            for partition in 0..partitions {
                outbox.send(topic, Some(partition), &cancel)?;
            }
        }
        outbox.flush()?;
        let sent = count(ids.len() as u64, "cancel");
        terminal::print(format_args!("Sent {sent} to {topic}."))
    }
}
