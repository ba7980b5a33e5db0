//! The default run: records go through the real log on the real clock, and each is accounted for.

mod audit;
mod bars;
mod settings;
mod traffic;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use settings::Settings;
use traffic::Traffic;

use crate::frame::{Lags, Plot, Row, Suite, Unit, format_count, format_ns, write};
use crate::ours;
use crate::workload::Payloads;

pub fn run(suite: &mut Suite, settings: &Settings) -> Result<()> {
    suite.case("default", |suite| measure(suite, settings))
}

fn measure(suite: &mut Suite, settings: &Settings) -> Result<()> {
    let count = settings.count.unwrap_or(suite.size(2_000_000, 20_000)) as usize;
    let span_us = settings.delays_us(Duration::from_millis(suite.size(5_000, 200)))?;
    let [shortest, longest] = [span_us.start, span_us.end].map(|us| format_ns(us as f64 * 1e3));
    let load = describe(settings, count);
    writeln!(
        io::stdout(),
        "Scheduling {load}, each due {shortest} to {longest} later."
    )?;

    let dir = suite.scratch()?;
    let scheduler = settings.open(dir.path())?;
    let traffic = Traffic {
        per_second: settings.rate.into(),
        delays_us: settings.delays.of(count, span_us).collect(),
        payloads: Payloads::new(settings.payload as usize),
    };
    let (sent, received) = traffic.through(&scheduler)?;
    audit::check(&sent.records, &received).context("the scheduler broke a promise")?;
    ensure!(
        scheduler.is_empty(),
        "acknowledged records are still pending"
    );
    writeln!(
        io::stdout(),
        "Every record came back once, intact, in order and never early.\n"
    )?;

    let mut lags = Lags::new();
    for record in &received {
        lags.record_ns(record.at_ns - record.deadline_us * 1000);
    }
    writeln!(
        io::stdout(),
        "Extra lag, from each deadline to its delivery:\n{lags}\n"
    )?;
    let rate = |time: Duration| count as f64 / time.as_secs_f64();
    for row in [
        Row::new(
            format!("Throughput: {load}"),
            Unit::PerSecond,
            rate(sent.elapsed),
        ),
        Row::new(
            "Throughput while in schedule_batch",
            Unit::PerSecond,
            rate(sent.busy),
        ),
        Row::new("Extra lag, p50", Unit::Nanoseconds, lags.at_ns(0.5) as f64),
        Row::new("Extra lag, p99", Unit::Nanoseconds, lags.at_ns(0.99) as f64),
    ] {
        suite.add(row);
    }
    if let Some(path) = &settings.hgrm {
        write(path, &lags.hgrm())?;
    }
    let plot = Plot::percentiles(format!("Extra lag: {load}"), [(ours::NAME, lags)]);
    if let Some(path) = &settings.svg {
        write(path, &plot.svg())?;
    }
    suite.plot(plot);
    Ok(())
}

fn describe(settings: &Settings, count: usize) -> String {
    let [count, rate] = [count as f64, settings.rate.into()].map(format_count);
    let modes = format!("{:?}, {:?}", settings.durability, settings.wait).to_lowercase();
    format!(
        "{count} records of {} B at {rate}/s ({modes})",
        settings.payload
    )
}
