//! One measured path, its peers and its goal.

use serde::{Deserialize, Serialize};
use tourbillon_lag::{format_count, format_ns};

/// What a figure counts. More is better only for [`Unit::PerSecond`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// A rate.
    PerSecond,
    /// A time: a lag, a pause, or the cost of one operation.
    Nanoseconds,
    /// A size.
    Bytes,
    /// A share, from 0 to 100.
    Percent,
    /// A number of things.
    Count,
}

impl Unit {
    /// The figure as people read it.
    pub fn format(self, figure: f64) -> String {
        let count = format_count(figure);
        match self {
            Self::PerSecond => format!("{count}/s"),
            Self::Nanoseconds => format_ns(figure),
            Self::Bytes => {
                let (digits, prefix) =
                    count.split_at(count.trim_end_matches(['k', 'M', 'G']).len());
                format!("{digits} {prefix}B")
            }
            Self::Percent => format!("{count}%"),
            Self::Count => count,
        }
    }

    /// How many times as good `figure` is as `other`.
    fn lead(self, figure: f64, other: f64) -> f64 {
        match self {
            _ if figure == other => 1.0,
            Self::PerSecond => figure / other,
            _ => other / figure,
        }
    }
}

/// What our figure has to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// This many times as good as the best peer. 2 is twice its rate or half its time, and 0.8 is
    /// 80% of its rate.
    Times(f64),
    /// This figure or a better one.
    Reach(f64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Peer {
    name: String,
    figure: f64,
}

/// A line of the table of results. With a [`Goal`] it is a target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub(crate) run: String,
    pub(crate) case: String,
    pub(crate) path: String,
    unit: Unit,
    ours: f64,
    against: Vec<Peer>,
    beside: Vec<Peer>,
    goal: Option<Goal>,
    flags: Option<String>,
}

impl Row {
    /// Our figure for `path`, which says what was measured and is unique within its case.
    pub fn new(path: impl Into<String>, unit: Unit, ours: f64) -> Self {
        Self {
            run: String::new(),
            case: String::new(),
            path: path.into(),
            unit,
            ours,
            against: Vec::new(),
            beside: Vec::new(),
            goal: None,
            flags: None,
        }
    }

    /// Adds a peer. We are judged against the best of these.
    #[must_use]
    pub fn against(mut self, name: impl Into<String>, figure: f64) -> Self {
        let name = name.into();
        self.against.push(Peer { name, figure });
        self
    }

    /// Adds a figure that is shown but not judged against.
    #[must_use]
    pub fn beside(mut self, name: impl Into<String>, figure: f64) -> Self {
        let name = name.into();
        self.beside.push(Peer { name, figure });
        self
    }

    /// Makes the row a target.
    #[must_use]
    pub fn goal(mut self, goal: Goal) -> Self {
        self.goal = Some(goal);
        self
    }

    /// Names the flags that measure it again, where picking its case does not.
    #[must_use]
    pub fn measured_with(mut self, flags: &str) -> Self {
        self.flags = Some(flags.into());
        self
    }

    /// Whether the goal is met, if there is one.
    pub fn met(&self) -> Option<bool> {
        self.goal.map(|goal| match goal {
            Goal::Times(times) => self.lead().is_some_and(|lead| lead >= times),
            Goal::Reach(figure) if self.unit == Unit::PerSecond => self.ours >= figure,
            Goal::Reach(figure) => self.ours <= figure,
        })
    }

    /// How many times as good we are as the best peer.
    fn lead(&self) -> Option<f64> {
        let leads = self.against.iter().map(|peer| self.lead_over(peer));
        leads.min_by(f64::total_cmp)
    }

    fn lead_over(&self, peer: &Peer) -> f64 {
        self.unit.lead(self.ours, peer.figure)
    }

    pub(crate) fn ours_text(&self) -> String {
        self.unit.format(self.ours)
    }

    /// The names and figures of the peers that we are judged against, best first.
    pub(crate) fn against_text(&self) -> Vec<(&str, String)> {
        let mut against: Vec<_> = self.against.iter().collect();
        against.sort_by(|a, b| self.lead_over(a).total_cmp(&self.lead_over(b)));
        against.into_iter().map(|peer| self.text(peer)).collect()
    }

    /// The names and figures of those that are only shown.
    pub(crate) fn beside_text(&self) -> Vec<(&str, String)> {
        self.beside.iter().map(|peer| self.text(peer)).collect()
    }

    /// A line for each peer, with those that are only shown last and in brackets.
    pub(crate) fn peers_text(&self) -> Vec<String> {
        let line = |(name, figure)| format!("{name} {figure}");
        let beside = self.beside_text().into_iter().map(line);
        let against = self.against_text().into_iter().map(line);
        against
            .chain(beside.map(|line| format!("({line})")))
            .collect()
    }

    fn text<'a>(&self, peer: &'a Peer) -> (&'a str, String) {
        (&peer.name, self.unit.format(peer.figure))
    }

    pub(crate) fn lead_text(&self) -> String {
        self.lead().map_or_else(String::new, times_text)
    }

    pub(crate) fn goal_text(&self) -> String {
        match self.goal {
            None => String::new(),
            Some(Goal::Times(times)) => format!("≥ {}", times_text(times)),
            Some(Goal::Reach(figure)) => {
                let sign = if self.unit == Unit::PerSecond {
                    '≥'
                } else {
                    '≤'
                };
                format!("{sign} {}", self.unit.format(figure))
            }
        }
    }

    pub(crate) fn verdict(&self) -> &'static str {
        match self.met() {
            None => "",
            Some(true) => "met",
            Some(false) => "MISSED",
        }
    }

    /// The arguments that measure this row again.
    pub(crate) fn command(&self) -> String {
        match (self.run.as_str(), &self.flags) {
            ("", _) => String::new(),
            (run, Some(flags)) => format!("{run} {flags}"),
            (run, None) => format!("{run} --only {}", self.case),
        }
    }
}

fn times_text(times: f64) -> String {
    match times {
        100.0.. => format!("{times:.0}×"),
        _ => format!("{}×", format_count(times)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(unit: Unit, ours: f64, goal: Goal) -> Row {
        let row = Row::new("path", unit, ours).goal(goal);
        row.against("a", 10.0).against("b", 20.0).beside("c", 1.0)
    }

    #[test]
    fn a_rate_is_judged_against_the_highest_peer() {
        let met = |ours| row(Unit::PerSecond, ours, Goal::Times(3.0)).met();
        assert_eq!([met(59.0), met(60.0)], [Some(false), Some(true)]);
    }

    #[test]
    fn a_time_is_judged_against_the_lowest_peer() {
        let met = |ours| row(Unit::Nanoseconds, ours, Goal::Times(2.0)).met();
        assert_eq!([met(5.1), met(5.0)], [Some(false), Some(true)]);
    }

    #[test]
    fn a_fixed_goal_is_a_floor_for_rates_and_a_ceiling_for_the_rest() {
        let met = |unit| row(unit, 49.0, Goal::Reach(48.0)).met();
        assert_eq!(met(Unit::PerSecond), Some(true));
        assert_eq!(met(Unit::Bytes), Some(false));
    }

    #[test]
    fn a_race_without_a_peer_is_not_won() {
        let row = Row::new("path", Unit::PerSecond, 1.0).goal(Goal::Times(1.0));
        assert_eq!(row.met(), Some(false));
    }
}
