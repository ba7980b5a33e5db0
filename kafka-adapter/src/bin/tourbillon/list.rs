//! `tourbillon list`.

use std::io::Write;

use anyhow::Result;
use tourbillon::Clock;
use tourbillon_kafka::relay::Pending;
use tourbillon_kafka::wire::{self, DurationFault};

use crate::command_line::topic;
use crate::json::Line;
use crate::kafka::{ClusterArgs, RELAY_CREATES_IT, StateArgs};
use crate::table;
use crate::terminal::{self, count, preview};

#[derive(clap::Args)]
#[command(after_help = "\
Reads the state topic, so it works whether or not a relay is running. Records that the relay has
not yet taken from its input are not shown.

Examples:
  tourbillon list --to reminders --before 1h
  tourbillon list --id invoice-17 --json
  tourbillon list --before now       What is overdue")]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Show only the first records to fall due
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    topics: StateArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
struct Filter {
    /// Only records for this destination
    #[arg(long, value_name = "TOPIC", value_parser = topic)]
    to: Option<String>,
    /// Only records with this id
    #[arg(long)]
    id: Option<String>,
    /// Only records due at or after this time, or this long from now
    #[arg(long = "after", value_name = "WHEN", value_parser = moment)]
    #[arg(allow_hyphen_values = true)]
    after_us: Option<u64>,
    /// Only records due before this time, or this long from now
    #[arg(long = "before", value_name = "WHEN", value_parser = moment)]
    #[arg(allow_hyphen_values = true)]
    before_us: Option<u64>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut pending = self.read()?;
        let total = count(pending.len() as u64, "pending record");
        pending.truncate(self.limit.unwrap_or(usize::MAX));
        let mut out = terminal::stdout();
        if self.json {
            pending
                .iter()
                .try_for_each(|record| line(record).write(&mut out))?;
        } else {
            let titles = ["DUE", "TO", "PARTITION", "ID", "KEY", "BYTES"];
            table::write(&mut out, titles, pending.iter().map(row))?;
            writeln!(out, "{total}")?;
        }
        Ok(out.flush()?)
    }

    fn read(&self) -> Result<Vec<Pending>> {
        let mut cluster = self.cluster.open()?;
        let state_topic = self.topics.config(cluster.connection.clone()).state_topic;
        cluster.pending(&state_topic, RELAY_CREATES_IT, |record| {
            self.filter.keeps(record)
        })
    }
}

impl Filter {
    fn keeps(&self, record: &Pending) -> bool {
        let id = self.id.as_deref().map(|id| id.trim_ascii().as_bytes());
        self.to.as_ref().is_none_or(|to| *to == record.topic)
            && (id.is_none() || id == record.id.as_deref())
            && self
                .after_us
                .is_none_or(|after_us| record.deadline_us >= after_us)
            && self
                .before_us
                .is_none_or(|before_us| record.deadline_us < before_us)
    }
}

fn row(record: &Pending) -> [String; 6] {
    [
        terminal::time(record.deadline_us),
        terminal::Escaped(record.topic.as_bytes()).to_string(),
        record
            .partition
            .map_or("-".into(), |number| number.to_string()),
        preview(record.id.as_deref()),
        preview(record.key.as_deref()),
        record
            .value_bytes
            .map_or("null".into(), |bytes| bytes.to_string()),
    ]
}

fn line(record: &Pending) -> Line {
    Line::default()
        .field("at", terminal::time(record.deadline_us))
        .field("to", &*record.topic)
        .field("partition", record.partition)
        .bytes("id", record.id.as_deref())
        .bytes("key", record.key.as_deref())
        .field("value_bytes", record.value_bytes)
        .field("input_partition", record.input_partition)
        .field("input_offset", record.input_offset)
}

/// A time, `now`, or a duration from now.
fn moment(text: &str) -> Result<u64> {
    let now_us = Clock::system().now_us();
    let text = text.trim();
    if text.eq_ignore_ascii_case("now") {
        return Ok(now_us);
    }
    // The parser of durations reads what lies in the past as zero.
    let (length, is_past) = match text.strip_prefix('-').or(text.strip_suffix(" ago")) {
        Some(length) => (length, true),
        None => (text, false),
    };
    let length_us = match (wire::parse_time(text), wire::parse_duration(length)) {
        (Ok(time_us), _) => return Ok(time_us),
        (_, Ok(length)) => u64::try_from(length.as_micros()).unwrap_or(u64::MAX),
        (_, Err(fault @ DurationFault::Calendar(_))) => return Err(fault.into()),
        (Err(fault), _) => anyhow::bail!("{fault}; a duration such as 5m works too"),
    };
    Ok(match is_past {
        true => now_us.saturating_sub(length_us),
        false => now_us.saturating_add(length_us),
    })
}
