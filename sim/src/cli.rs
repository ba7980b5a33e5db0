//! The command line.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Parser, value_parser};
use indicatif::ProgressBar;

use crate::Report;
use crate::flags::Flags;
use crate::scenarios::Scenario;

/// Runs Tourbillon's own logic against a simulated clock, disk and Kafka.
#[derive(Debug, Parser)]
#[command(name = "tourbillon-sim", version, args_override_self = true)]
pub struct Cli {
    /// What happens. Without one, the scenarios are listed
    #[arg(ignore_case = true)]
    scenario: Option<Scenario>,
    /// Decides every random choice: one seed always gives one result
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// For `swarm`: how many seeds to run, from --seed on
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    seeds: u64,
    /// Writes the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Writes a plot of the lag
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

/// Runs a scenario with its flags, such as `rebalance --members 5`, and prints nothing.
///
/// # Errors
/// If there is no scenario, or the flags cannot work. A failed check is no error.
pub fn simulate(arguments: &str) -> anyhow::Result<Report> {
    let words = ["tourbillon-sim"].into_iter();
    Cli::try_parse_from(words.chain(arguments.split_whitespace()))?.simulate()
}

impl Cli {
    fn simulate(&self) -> anyhow::Result<Report> {
        let scenario = self.scenario.context("name a scenario")?;
        scenario.simulate(&self.flags, self.seed, self.seeds)
    }

    /// Runs the scenario, prints and saves its report, and fails if a check did.
    ///
    /// # Errors
    /// As [`simulate`], or if the report cannot be written.
    pub fn run(&self) -> anyhow::Result<ExitCode> {
        let Some(scenario) = self.scenario else {
            print(&Scenario::list())?;
            return Ok(ExitCode::SUCCESS);
        };
        scenario.check_seeds(self.seeds)?;
        ensure!(
            self.seeds == 1 || self.svg.is_none(),
            "--svg plots one seed: leave out --seeds"
        );
        ensure!(
            self.json.is_none() || self.json != self.svg,
            "--json and --svg name the same file"
        );
        for path in self.json.iter().chain(&self.svg) {
            // Now, so that a wrong path does not cost a long run.
            let opened = File::options().create(true).append(true).open(path);
            opened.with_context(|| format!("cannot write {path:?}"))?;
        }
        let spinner = (self.seeds == 1).then(ProgressBar::new_spinner);
        spinner
            .iter()
            .for_each(|spinner| spinner.enable_steady_tick(Duration::from_millis(200)));
        let report = self.simulate();
        spinner.inspect(ProgressBar::finish_and_clear);
        let report = report?;
        print(&report.to_string())?;
        if let Some(path) = &self.json {
            save(path, &serde_json::to_string(&report)?)?;
        }
        if let Some(path) = &self.svg {
            save(path, &report.svg())?;
        }
        let Some(failed) = report.runs.iter().find(|run| !run.has_passed()) else {
            return Ok(ExitCode::SUCCESS);
        };
        let command = replay_command(std::env::args().skip(1), failed.seed);
        print(&format!("\nFAILED. To replay it:\n  {command}\n"))?;
        Ok(ExitCode::FAILURE)
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn save(path: &Path, text: &str) -> anyhow::Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {path:?}"))
}

/// The same arguments, for one seed and with no files. What is left is numbers, names and durations.
fn replay_command(mut arguments: impl Iterator<Item = String>, seed: u64) -> String {
    let mut command = String::from("cargo run --release -p tourbillon-sim --");
    while let Some(argument) = arguments.next() {
        let name = argument.split('=').next().unwrap_or_default();
        if !["--seed", "--seeds", "--json", "--svg"].contains(&name) {
            let quote = if argument.contains(char::is_whitespace) {
                "'"
            } else {
                ""
            };
            command += &format!(" {quote}{argument}{quote}");
        } else if name == argument {
            arguments.next();
        }
    }
    format!("{command} --seed {seed}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_keeps_the_settings_and_names_the_one_seed() {
        let arguments = [
            "swarm", "--seeds", "9", "--seed=3", "--delay", "1h 30m", "--json", "a",
        ];
        assert_eq!(
            replay_command(arguments.map(String::from).into_iter(), 7),
            "cargo run --release -p tourbillon-sim -- swarm --delay '1h 30m' --seed 7"
        );
    }
}
