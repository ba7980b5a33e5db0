//! Picks the cases to run, and collects, prints and saves what they find.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tourbillon_lag::Plot;

use super::{Machine, Results, Row};

/// The flags that every run takes.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Options of every run")]
pub struct Options {
    /// Fail if a target is missed
    #[arg(long, global = true)]
    check: bool,
    /// Run only these cases; `lag` also picks `lag/spin`
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Use small sizes and one round, to see that everything runs
    #[arg(long, global = true)]
    quick: bool,
    /// Measure each rival this often and take the median [default: 3]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Save the results as JSON
    #[arg(long, global = true, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Put temporary data here [default: beside this program, as /tmp may be in memory]
    #[arg(long, global = true, value_name = "DIR")]
    dir: Option<PathBuf>,
}

/// What a run is given: it says which cases to run and how large, and takes their results.
#[derive(Debug)]
pub struct Suite {
    options: Options,
    results: Results,
    run: String,
    /// Every case met so far, run or not. The last is the current one.
    cases: Vec<String>,
}

impl Options {
    fn judge(&self, results: &Results) -> Result<()> {
        let missed = results.missed();
        ensure!(!self.check || missed == 0, "targets missed: {missed}");
        Ok(())
    }
}

impl Suite {
    pub(crate) fn new(options: Options) -> Self {
        let results = Results {
            machines: vec![Machine::this()],
            quick: options.quick,
            ..Results::default()
        };
        Self {
            options,
            results,
            run: String::new(),
            cases: Vec::new(),
        }
    }

    /// Does the run of the subcommand `name`.
    pub(crate) fn run(
        &mut self,
        name: &str,
        run: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        name.clone_into(&mut self.run);
        run(self)
    }

    /// Calls `measure`, unless `--only` leaves the case out. Names are like `lag` or `lag/spin`.
    ///
    /// # Errors
    /// The one that `measure` gives.
    pub fn case(
        &mut self,
        name: &str,
        measure: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.cases.push(name.to_owned());
        let only = &self.options.only;
        if !only.is_empty() && !only.iter().any(|wanted| picks(wanted, name)) {
            return Ok(());
        }
        if !self.run.is_empty() {
            writeln!(io::stderr(), "{} {name}", self.run)?;
        }
        measure(self).with_context(|| format!("the case {name} failed"))
    }

    /// `full`, or `quick` under `--quick`.
    pub fn size<T>(&self, full: T, quick: T) -> T {
        if self.options.quick { quick } else { full }
    }

    /// How often to measure each rival.
    pub fn rounds(&self) -> usize {
        self.options.rounds.map_or(self.size(3, 1), usize::from)
    }

    /// An empty directory on a real disk, which is removed when it is dropped.
    ///
    /// # Errors
    /// If it cannot be made.
    pub fn scratch(&self) -> Result<TempDir> {
        let parent = match &self.options.dir {
            Some(dir) => dir.clone(),
            None => env::current_exe()?.with_file_name(""),
        };
        TempDir::with_prefix_in("bench-data-", &parent).with_context(|| {
            format!(
                "cannot write in {}; name another place with --dir",
                parent.display()
            )
        })
    }

    /// States a result of the current case.
    pub fn add(&mut self, mut row: Row) {
        row.run.clone_from(&self.run);
        row.case = self.cases.last().cloned().unwrap_or_default();
        let peers = row.peers_text().join(", ");
        // Long runs show each row as it comes.
        if !self.run.is_empty() {
            // If nobody is reading, the next case finds that out.
            let _ = writeln!(io::stderr(), "  {}: {}  {peers}", row.path, row.ours_text());
        }
        self.results.rows.push(row);
    }

    /// Keeps a plot for the report. Its title must be unique.
    pub fn plot(&mut self, plot: Plot) {
        self.results.plots.push(plot);
    }

    pub(crate) fn results(&self) -> &Results {
        &self.results
    }

    /// Applies `--check` to results that an earlier run saved.
    pub(crate) fn judge(&self, saved: &Results) -> Result<()> {
        self.options.judge(saved)
    }

    /// Prints and saves the results, also those before a failure.
    pub(crate) fn finish(self, outcome: Result<()>) -> Result<()> {
        let Self {
            options,
            results,
            cases,
            ..
        } = self;
        if !results.rows.is_empty() {
            let shown = writeln!(
                io::stdout(),
                "{}\n{}",
                results.terminal_table(),
                results.summary()
            );
            if let Some(path) = &options.json {
                write(path, &serde_json::to_string(&results)?)?;
            }
            shown?;
        }
        outcome?;
        for wanted in &options.only {
            let known = cases.iter().any(|name| picks(wanted, name));
            ensure!(
                known,
                "no case is called {wanted:?}; there are: {}",
                cases.join(", ")
            );
        }
        options.judge(&results)
    }
}

/// Writes a file that a flag asked for.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

fn picks(wanted: &str, name: &str) -> bool {
    let wanted = wanted.trim().trim_end_matches('/').to_lowercase();
    let rest = name.to_lowercase();
    let rest = rest.strip_prefix(&wanted);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{Goal, Unit};

    /// Runs a case that meets its target and one that misses it.
    fn finish(check: bool, only: &[&str]) -> Result<()> {
        let only = only.iter().map(|&name| name.to_owned()).collect();
        let mut suite = Suite::new(Options {
            check,
            only,
            ..Options::default()
        });
        for (name, ours) in [("good/one", 1.0), ("goodish", 3.0)] {
            suite.case(name, |suite| {
                suite.add(Row::new("path", Unit::Count, ours).goal(Goal::Reach(2.0)));
                Ok(())
            })?;
        }
        suite.finish(Ok(()))
    }

    #[test]
    fn a_miss_fails_only_under_check() {
        assert!(finish(false, &[]).is_ok());
        assert!(finish(true, &[]).is_err());
    }

    #[test]
    fn only_picks_whole_parts_of_a_name() {
        assert!(finish(true, &[" Good"]).is_ok());
    }

    #[test]
    fn an_unknown_case_is_refused_with_the_known_ones() {
        let error = finish(false, &["god"]).unwrap_err().to_string();
        assert!(error.contains("good/one, goodish"), "{error}");
    }
}
