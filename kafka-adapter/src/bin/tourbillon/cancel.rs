//! `tourbillon cancel`.

use anyhow::Result;
use tourbillon_kafka::{Header, Message, wire};

use crate::kafka::{ClusterArgs, InputArgs, Outbox, RELAY_CREATES_IT};
use crate::terminal::{self, count};

#[derive(clap::Args)]
#[command(after_help = "\
A cancel is a record on the input topic. This command ends once Kafka has it, and cannot tell
whether the id was pending.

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
    /// The records' key, which spares the relay from telling every partition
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
        cluster.partitions(topic, RELAY_CREATES_IT)?;
        let key = self.key.as_deref().map(str::as_bytes);
        for id in self.ids.iter().chain(&self.id) {
            let header = Header {
                name: wire::CANCEL.as_bytes(),
                value: Some(id.as_bytes()),
            };
            outbox.send(topic, None, &Message::from_parts(key, None, [header]))?;
        }
        let sent = count(outbox.flush()?, "cancel");
        terminal::print(format_args!("Sent {sent} to {topic}."))
    }
}

fn id(text: &str) -> Result<String, String> {
    let id = text.trim_ascii();
    match id.len() {
        1..=wire::MAX_ID_BYTES => Ok(id.to_owned()),
        _ => Err(format!("an id has 1 to {} bytes", wire::MAX_ID_BYTES)),
    }
}
