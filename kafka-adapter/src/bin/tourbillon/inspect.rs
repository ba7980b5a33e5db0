//! `tourbillon inspect`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::{Result, anyhow};
use indicatif::HumanBytes;
use tourbillon::{Clock, Error, Inspection, Record, wal};

use crate::json::Line;
use crate::table;
use crate::terminal::{self, Escaped, count, preview};

#[derive(clap::Args)]
#[command(after_help = "\
Prints a summary unless a flag asks for something else. Every form checks every checksum, and none
changes DIR, which must not be in use. The relay keeps one such directory for each partition.

Examples:
  tourbillon inspect reminders
  tourbillon inspect reminders --records --json
  tourbillon inspect reminders --verify || tourbillon inspect reminders --salvage rescued")]
pub struct Args {
    /// A directory that a Scheduler, a Queue, a Producer or the relay wrote
    dir: PathBuf,
    /// List the pending records, in order of id
    #[arg(long, group = "action")]
    records: bool,
    /// Only say whether it is intact
    #[arg(long, group = "action", conflicts_with = "json")]
    verify: bool,
    /// Copy every intact record to a new directory
    #[arg(
        long,
        value_name = "NEW_DIR",
        group = "action",
        conflicts_with = "json"
    )]
    salvage: Option<PathBuf>,
    /// Print one JSON object a line, with whole payloads
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut out = terminal::stdout();
        match &self.salvage {
            Some(new_dir) => self.salvage(new_dir, &mut out)?,
            None => {
                let spinner = terminal::spinner("Reading");
                let log = tourbillon::inspect(&self.dir).map_err(|error| self.explain(error))?;
                drop(spinner);
                if self.verify {
                    let pending = count(log.usage().pending as u64, "pending record");
                    writeln!(out, "Intact, with {pending}.")?;
                } else if self.records {
                    self.records(&log, &mut out)?;
                } else {
                    self.summary(&log, &mut out)?;
                }
            }
        }
        Ok(out.flush()?)
    }

    fn summary(&self, log: &Inspection, out: &mut impl Write) -> Result<()> {
        let (usage, now_us) = (log.usage(), Clock::system().now_us());
        let (mut overdue, mut first_us, mut last_us) = (0_u64, u64::MAX, 0);
        for record in terminal::progress("Counting", usage.pending as u64).wrap_iter(log.records())
        {
            let deadline_us = record?.deadline_us();
            overdue += u64::from(deadline_us <= now_us);
            (first_us, last_us) = (first_us.min(deadline_us), last_us.max(deadline_us));
        }
        let [first, last] =
            [first_us, last_us].map(|us| (usage.pending > 0).then(|| terminal::time(us)));
        if self.json {
            let line = Line::default()
                .field("pending", usage.pending)
                .field("overdue", overdue)
                .field("first_due", first)
                .field("last_due", last)
                .field("live_bytes", usage.live_bytes)
                .field("disk_bytes", usage.disk_bytes)
                .field("segments", usage.segments);
            return Ok(line.write(out)?);
        }
        let segments = count(usage.segments as u64, "segment");
        writeln!(out, "Pending    {}", usage.pending)?;
        writeln!(out, "Overdue    {overdue}")?;
        writeln!(out, "First due  {}", first.as_deref().unwrap_or("-"))?;
        writeln!(out, "Last due   {}", last.as_deref().unwrap_or("-"))?;
        writeln!(out, "Live data  {}", HumanBytes(usage.live_bytes))?;
        writeln!(
            out,
            "On disk    {} in {segments}",
            HumanBytes(usage.disk_bytes)
        )?;
        Ok(())
    }

    fn records(&self, log: &Inspection, out: &mut impl Write) -> Result<()> {
        if self.json {
            return log
                .records()
                .try_for_each(|record| Ok(line(&record?).write(out)?));
        }
        let (mut records, mut failure) = (log.records(), None);
        let rows = iter::from_fn(|| records.next()?.map_err(|error| failure = Some(error)).ok());
        let titles = ["ID", "DUE", "ATTEMPT", "KEY", "BYTES", "PAYLOAD"];
        table::write(out, titles, rows.map(|record| row(&record)))?;
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    fn salvage(&self, new_dir: &Path, out: &mut impl Write) -> Result<()> {
        let spinner = terminal::spinner("Salvaging");
        let salvaged =
            tourbillon::salvage(&self.dir, new_dir).map_err(|error| self.explain(error))?;
        drop(spinner);
        for gap in &salvaged.gaps {
            writeln!(out, "Lost {}", Escaped(gap.to_string().as_bytes()))?;
        }
        if !salvaged.gaps.is_empty() {
            writeln!(
                out,
                "Records in those bytes are gone, and any that they removed are back."
            )?;
            if salvaged.checkpoint.is_some() {
                writeln!(
                    out,
                    "The checkpoint is left out, since it may count on them."
                )?;
            }
        }
        let records = count(salvaged.records as u64, "record");
        Ok(writeln!(out, "Copied {records} to {new_dir:?}.")?)
    }

    fn explain(&self, error: Error) -> anyhow::Error {
        let child = || {
            let children = fs::read_dir(&self.dir)
                .ok()?
                .flatten()
                .map(|entry| entry.path());
            children.filter(|path| path.is_dir()).min()
        };
        match (&error, child()) {
            _ if error.is_damage() => anyhow!("{error} (add --salvage NEW_DIR)"),
            (Error::Log(wal::Error::Locked { .. }), _) => {
                anyhow!("{error}; stop that process first")
            }
            (Error::Log(wal::Error::NoLog { .. }), Some(child)) => {
                anyhow!("{error}; try a directory inside it, such as {child:?}")
            }
            _ => error.into(),
        }
    }
}

fn row(record: &Record) -> [String; 6] {
    [
        record.id().to_string(),
        terminal::time(record.deadline_us()),
        record.attempt().to_string(),
        preview(record.key()),
        record.payload().len().to_string(),
        preview(Some(record.payload())),
    ]
}

fn line(record: &Record) -> Line {
    Line::default()
        .field("id", record.id().to_string())
        .field("at", terminal::time(record.deadline_us()))
        .field("attempt", record.attempt())
        .bytes("key", record.key())
        .bytes("payload", Some(record.payload()))
}
