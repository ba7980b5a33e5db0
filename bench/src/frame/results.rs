//! Everything that was measured, and its saved form.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tourbillon_lag::Plot;

use super::table::printable;
use super::{Machine, Row};

/// The rows and plots of one or more runs.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub(crate) machines: Vec<Machine>,
    /// Whether any figure comes from the small sizes of `--quick`.
    pub(crate) quick: bool,
    pub(crate) rows: Vec<Row>,
    pub(crate) plots: Vec<Plot>,
}

impl Results {
    /// Reads files that `--json` wrote. A later file's case or plot replaces an earlier one's.
    ///
    /// # Errors
    /// If a file cannot be read or holds something else.
    pub fn load(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut all = Self::default();
        for path in paths.iter().map(AsRef::as_ref) {
            let name = path.display();
            let json = fs::read(path).with_context(|| format!("cannot read {name}"))?;
            let saved = serde_json::from_slice(&json)
                .with_context(|| format!("{name} is not a file that --json wrote"))?;
            all.merge(saved);
        }
        Ok(all)
    }

    fn merge(&mut self, later: Self) {
        self.quick |= later.quick;
        put(&mut self.machines, later.machines, Machine::eq);
        let same_case = |a: &Row, b: &Row| (&a.run, &a.case) == (&b.run, &b.case);
        for case in later.rows.chunk_by(same_case) {
            let is_earlier = |row: &Row| same_case(row, &case[0]);
            let place = self
                .rows
                .iter()
                .position(is_earlier)
                .unwrap_or(self.rows.len());
            self.rows.retain(|row| !is_earlier(row));
            self.rows.splice(place..place, case.iter().cloned());
        }
        put(&mut self.plots, later.plots, |a, b| a.title() == b.title());
    }

    /// How many targets are missed.
    pub(crate) fn missed(&self) -> usize {
        let verdicts = self.rows.iter().filter_map(Row::met);
        verdicts.filter(|met| !met).count()
    }

    /// A sentence on the targets, if there are any, and one on the machine.
    pub(crate) fn summary(&self) -> String {
        let targets = self.rows.iter().filter_map(Row::met).count();
        let mut summary = match targets {
            0 => String::new(),
            _ => format!("{} of {targets} targets met. ", targets - self.missed()),
        };
        let machines: Vec<_> = self.machines.iter().map(Machine::to_string).collect();
        summary += &format!("Measured on {}.", printable(&machines.join(" and on ")));
        if self.quick {
            summary += " The sizes of --quick are too small to judge by.";
        }
        summary
    }
}

/// Adds each of `later` to `items`, in the place of one that is the `same`.
fn put<T>(items: &mut Vec<T>, later: Vec<T>, same: impl Fn(&T, &T) -> bool) {
    for item in later {
        match items.iter_mut().find(|earlier| same(earlier, &item)) {
            Some(earlier) => *earlier = item,
            None => items.push(item),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::Unit;

    fn results(rows: &[(&str, &str)]) -> Results {
        let rows = rows.iter().map(|&(case, path)| {
            let mut row = Row::new(path, Unit::Count, 1.0);
            row.case = case.into();
            row
        });
        Results {
            rows: rows.collect(),
            ..Results::default()
        }
    }

    #[test]
    fn a_later_case_takes_the_place_of_all_its_earlier_rows() {
        let mut all = results(&[("a", "old"), ("a", "older"), ("b", "kept")]);
        all.merge(results(&[("c", "added"), ("a", "new")]));
        assert_eq!(all, results(&[("a", "new"), ("b", "kept"), ("c", "added")]));
    }
}
