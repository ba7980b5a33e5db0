//! `tourbillon replay`.

mod backlog;
mod origin;
mod successors;

use std::io::Write as _;
use std::iter;

use anyhow::{Result, bail};
use tourbillon_kafka::Connection;

use crate::command_line::topic;
use crate::kafka::{Cluster, ClusterArgs, DEFAULT_INPUT, InputArgs, Outbox, StateArgs};
use crate::table;
use crate::terminal::{self, Escaped, count, preview};
use backlog::{Backlog, Record};
use origin::Return;
use successors::Successors;

/// The most records that are sent twice if a replay is cut off and run again.
const RECORDS_PER_SAVE: u64 = 10_000;

#[derive(clap::Args)]
#[command(after_help = "\
A record of the relay's error topic goes back to the relay's input. A dead letter goes back to its
original topic and partition. The replay stops at the end it saw when it started, and the next one
carries on from there. A record is skipped if it would replace one that is pending.

Examples:
  tourbillon replay timebridge-errors --dry-run
  tourbillon replay orders-dlt
  tourbillon replay orders-dlt --all --to orders-recheck")]
pub struct Args {
    /// The error or dead-letter topic
    #[arg(value_parser = topic)]
    topic: String,
    /// Show what would be sent where, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Send every record here instead
    #[arg(long, value_name = "TOPIC", value_parser = topic)]
    to: Option<String>,
    /// Include what earlier replays have sent
    #[arg(long)]
    all: bool,
    /// The consumer group that remembers how far replays have come
    #[arg(long, default_value = "tourbillon-replay")]
    group: String,
    /// The relay's input topic [default: TOPIC without -errors, or else timebridge]
    #[arg(long, env, value_name = "TOPIC", value_parser = topic)]
    kafka_topic: Option<String>,
    /// The relay's state topic [default: the input's name + -state]
    #[arg(long, env, value_name = "TOPIC", value_parser = topic)]
    kafka_state_topic: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Default)]
struct Tally {
    returned: u64,
    skipped: u64,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut cluster = self.cluster.open()?;
        let mut backlog = Backlog::open(&mut cluster, &self.topic, &self.group, self.all)?;
        let (verb, tally) = match self.dry_run {
            true => ("Would replay", self.rehearse(&mut cluster, &mut backlog)?),
            false => ("Replayed", self.replay(&mut cluster, &mut backlog)?),
        };
        let returned = count(tally.returned, "record");
        terminal::print(format_args!("{verb} {returned} from {}.", self.topic))?;
        if tally.skipped > 0 {
            bail!("{} cannot be replayed", count(tally.skipped, "record"));
        }
        Ok(())
    }

    fn rehearse(&self, cluster: &mut Cluster, backlog: &mut Backlog) -> Result<Tally> {
        let (mut tally, mut failure) = (Tally::default(), None);
        let mut successors = self.successors();
        let rows = iter::from_fn(|| {
            let record = backlog
                .next()
                .map_err(|error| failure = Some(error))
                .ok()??;
            backlog.settle(&record);
            let way = self.way_back(&record, cluster, &mut successors);
            let (to, cause) = match way.map_err(|error| failure = Some(error)).ok()? {
                Ok(way) => {
                    tally.returned += 1;
                    let cause = Escaped(way.cause.unwrap_or(b"-")).to_string();
                    (self.destination(&way).to_owned(), cause)
                }
                Err(reason) => {
                    tally.skipped += 1;
                    ("-".into(), format!("skipped: {reason}"))
                }
            };
            let key = preview(record.message.key());
            Some([
                record.partition.to_string(),
                record.offset.to_string(),
                key,
                to,
                cause,
            ])
        });
        let mut out = terminal::stdout();
        table::write(
            &mut out,
            ["PARTITION", "OFFSET", "KEY", "TO", "CAUSE"],
            rows,
        )?;
        out.flush()?;
        failure.map_or(Ok(tally), Err)
    }

    fn replay(&self, cluster: &mut Cluster, backlog: &mut Backlog) -> Result<Tally> {
        let mut outbox = Outbox::new(cluster)?;
        let mut tally = Tally::default();
        let outcome = self.send_all(cluster, backlog, &mut outbox, &mut tally);
        // Also after a failure: what was sent before it should not be sent again.
        let sent = count(outbox.flush()?, "record");
        backlog.save()?;
        outcome.map_err(|error| error.context(format!("stopped after {sent}")))?;
        Ok(tally)
    }

    fn send_all(
        &self,
        cluster: &mut Cluster,
        backlog: &mut Backlog,
        outbox: &mut Outbox,
        tally: &mut Tally,
    ) -> Result<()> {
        let progress = terminal::progress("Replaying", backlog.offsets_left());
        let mut successors = self.successors();
        while let Some(record) = backlog.next()? {
            let Record {
                partition, offset, ..
            } = record;
            match self.way_back(&record, cluster, &mut successors)? {
                Ok(way) => {
                    let topic = self.destination(&way);
                    let partitions = cluster.partitions(topic, "create it, or use --to")?;
                    let exists =
                        |partition: &i32| self.to.is_none() && (0..partitions).contains(partition);
                    outbox.send(topic, way.partition.filter(exists), &way.message)?;
                    tally.returned += 1;
                }
                Err(reason) => {
                    let note = format!("skipped partition {partition}, offset {offset}: {reason}");
                    progress.suspend(|| terminal::note(note));
                    tally.skipped += 1;
                }
            }
            backlog.settle(&record);
            progress.inc(1);
            if (tally.returned + tally.skipped).is_multiple_of(RECORDS_PER_SAVE) {
                outbox.flush()?;
                backlog.save()?;
            }
        }
        Ok(())
    }

    /// The inner error says why the record is skipped.
    fn way_back<'a>(
        &self,
        record: &'a Record,
        cluster: &mut Cluster,
        successors: &mut Successors,
    ) -> Result<Result<Return<'a>, &'static str>> {
        Ok(match origin::trace(&record.message) {
            Ok(way) if self.destination(&way) == successors.state_topic() => {
                Err("it would go to the relay's state topic")
            }
            Ok(way)
                if self.destination(&way) == self.input()
                    && successors.has_one(&way.message, cluster)? =>
            {
                Err("it would replace the pending record with its id and key")
            }
            way => way,
        })
    }

    fn successors(&self) -> Successors {
        let topics = StateArgs {
            input: InputArgs {
                kafka_topic: self.input().into(),
            },
            kafka_state_topic: self.kafka_state_topic.clone(),
        };
        Successors::new(topics.config(Connection::default()).state_topic)
    }

    fn destination<'a>(&'a self, way: &Return<'a>) -> &'a str {
        self.to.as_deref().or(way.topic).unwrap_or(self.input())
    }

    fn input(&self) -> &str {
        let named = self.kafka_topic.as_deref();
        named
            .or(self.topic.strip_suffix("-errors"))
            .unwrap_or(DEFAULT_INPUT)
    }
}
