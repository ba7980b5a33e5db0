//! What a scenario prints and saves.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use tourbillon_lag::{Lags, Plot, format_ns};

use crate::checks::{Fate, NEVER_EARLY};
use crate::world::{SECOND, World};

/// A longer timeline is printed without its middle. JSON has all of it.
const MOST_EVENTS: usize = 60;

const DAY_US: u64 = 86_400 * SECOND;

/// The result of a scenario.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The runs that are shown one by one.
    pub runs: Vec<Run>,
    /// What the scenario makes of all its runs.
    pub summary: Vec<String>,
    /// For many seeds of the swarm, the counts of each part of the product.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub totals: BTreeMap<&'static str, Counts>,
    /// Its plot, if that is not lag by percentile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plot: Option<Plot>,
    /// Whether runs that passed are left out of the text.
    #[serde(skip)]
    pub is_terse: bool,
}

/// One simulated world, from start to end.
#[derive(Debug, Serialize)]
pub struct Run {
    /// What it is about.
    pub title: String,
    /// What decided every random choice.
    pub seed: u64,
    /// Its inputs, in words.
    pub settings: String,
    /// What happened, by microseconds from the start.
    pub timeline: Vec<(u64, String)>,
    /// What became of the records.
    pub counts: Counts,
    /// The extra lag of each kind of record.
    pub lags: Vec<(String, Lags)>,
    /// One for each check.
    pub verdicts: Vec<Verdict>,
}

/// What became of a run's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// All that the workload tried to send.
    pub produced: u64,
    /// Those that came at least once, as dead letters and error records too.
    pub delivered: u64,
    /// Those that did not come because they were cancelled, replaced, refused or expired.
    pub withdrawn: u64,
    /// Deliveries after a record's first.
    pub duplicated: u64,
    /// Records that a handler was at work on when its process ended. They are handed over again.
    pub cut_short: u64,
    /// Those that were owed and never came.
    pub lost: u64,
    /// Hand-overs before the deadline.
    pub early: u64,
}

/// What one check found.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// The promise.
    pub check: &'static str,
    /// False if the run had nothing of the kind, as a scheduler has no commits.
    pub applies: bool,
    /// How often it was broken.
    pub violations: u64,
    /// When and how, the first time.
    pub first: Option<String>,
}

/// Microseconds, for people.
pub struct Span(pub u64);

/// A count of them, for people.
pub struct Partitions(pub usize);

impl Report {
    /// Whether every check of every run passed.
    pub fn has_passed(&self) -> bool {
        self.runs.iter().all(Run::has_passed)
    }

    /// The plot, as SVG.
    pub fn svg(&self) -> String {
        let curves = self.runs.iter().flat_map(|run| {
            let named = |(kind, lags): &(_, Lags)| (format!("{}: {kind}", run.title), lags.clone());
            run.lags.iter().map(named)
        });
        let by_percentile = || Plot::percentiles("Simulated extra lag", curves);
        self.plot.clone().unwrap_or_else(by_percentile).svg()
    }
}

impl From<Vec<Run>> for Report {
    fn from(runs: Vec<Run>) -> Self {
        Self {
            runs,
            ..Self::default()
        }
    }
}

impl Run {
    pub(crate) fn of(title: &str, world: World) -> Self {
        let ledger = &world.audit.ledger;
        let mut lags: Vec<_> = ledger
            .kinds
            .iter()
            .map(|kind| (kind.clone(), Lags::new()))
            .collect();
        for entry in &ledger.entries {
            entry
                .lag_us()
                .inspect(|&lag_us| lags[entry.kind].1.record_us(lag_us));
        }
        Self {
            title: title.to_owned(),
            seed: world.settings.seed,
            counts: Counts::of(&world),
            lags,
            verdicts: world.audit.verdicts(),
            settings: world.inputs,
            timeline: world.timeline,
        }
    }

    /// Whether every check passed.
    pub fn has_passed(&self) -> bool {
        self.verdicts.iter().all(|verdict| verdict.violations == 0)
    }
}

impl Counts {
    pub(crate) fn of(world: &World) -> Self {
        let mut counts = Self {
            cut_short: world.audit.ledger.cut_short,
            ..Self::default()
        };
        for entry in &world.audit.ledger.entries {
            counts.produced += 1;
            counts.duplicated += u64::from(entry.deliveries().saturating_sub(1));
            match (entry.deliveries(), entry.fate()) {
                (1.., _) => counts.delivered += 1,
                (0, Fate::Owed) => counts.lost += 1,
                (0, _) => counts.withdrawn += 1,
            }
        }
        let early = world
            .audit
            .verdicts()
            .into_iter()
            .find(|v| v.check == NEVER_EARLY);
        counts.early = early.map_or(0, |verdict| verdict.violations);
        counts
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.produced += other.produced;
        self.delivered += other.delivered;
        self.withdrawn += other.withdrawn;
        self.duplicated += other.duplicated;
        self.cut_short += other.cut_short;
        self.lost += other.lost;
        self.early += other.early;
    }
}

impl Verdict {
    pub(crate) fn passed(check: &'static str) -> Self {
        Self {
            check,
            applies: false,
            violations: 0,
            first: None,
        }
    }

    #[cold]
    pub(crate) fn fail(&mut self, now_us: u64, what: &str) {
        self.violations += 1;
        self.first
            .get_or_insert_with(|| format!("at {} s, {what}", seconds(now_us)));
    }
}

fn seconds(at_us: u64) -> String {
    format!("{}.{:06}", at_us / SECOND, at_us % SECOND)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Simulated: every time below follows from the stated inputs, and none is measured."
        )?;
        for run in self
            .runs
            .iter()
            .filter(|run| !(self.is_terse && run.has_passed()))
        {
            write!(f, "\n{run}")?;
        }
        if !self.summary.is_empty() {
            writeln!(f, "\n{}", self.summary.join("\n"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "== {}, seed {}\n{}\n",
            self.title, self.seed, self.settings
        )?;
        let cut = MOST_EVENTS / 2..self.timeline.len().saturating_sub(MOST_EVENTS / 2);
        for (index, (at_us, what)) in self.timeline.iter().enumerate() {
            if !cut.contains(&index) {
                writeln!(f, "{:>14} s  {what}", seconds(*at_us))?;
            } else if index == cut.start {
                writeln!(f, "{:>16}  {} more events", "…", cut.len())?;
            }
        }
        writeln!(f, "\n{}", self.counts)?;
        for (kind, lags) in &self.lags {
            writeln!(f, "\nextra lag: {kind}\n{lags}")?;
        }
        writeln!(f)?;
        self.verdicts
            .iter()
            .try_for_each(|verdict| writeln!(f, "{verdict}"))
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            produced,
            delivered,
            withdrawn,
            duplicated,
            cut_short,
            lost,
            early,
        } = self;
        write!(
            f,
            "produced {produced}, delivered {delivered}, withdrawn {withdrawn}, "
        )?;
        write!(
            f,
            "duplicated {duplicated}, cut short {cut_short}, lost {lost}, early {early}"
        )
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.first {
            None if !self.applies => write!(f, "  n/a     {}", self.check),
            None => write!(f, "  ok      {}", self.check),
            Some(first) => write!(
                f,
                "  FAILED  {}: {first} ({} in all)",
                self.check, self.violations
            ),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.0 {
            0 => "0 s".into(),
            span_us if span_us.is_multiple_of(DAY_US) => format!("{} d", span_us / DAY_US),
            span_us => format_ns(span_us as f64 * 1e3),
        })
    }
}

impl fmt::Display for Partitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.0 == 1 { "" } else { "s" };
        write!(f, "{} partition{plural}", self.0)
    }
}
