//! The histogram, and its two text forms.

use std::fmt;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::format_ns;

/// Longer lags, of over a year, count as this one.
const LONGEST_NS: u64 = 1 << 55;
const BAR_WIDTH: u64 = 40;
const SUMMARY: [(&str, f64); 6] = [
    ("p50", 0.5),
    ("p90", 0.9),
    ("p99", 0.99),
    ("p99.9", 0.999),
    ("p99.99", 0.9999),
    ("max", 1.0),
];

/// How late things were, in nanoseconds, to three significant digits.
///
/// Recording never allocates. `Display` draws a bar chart with the main percentiles below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Counts", into = "Counts")]
pub struct Lags(Histogram<u64>);

/// The saved form: each lag that occurred, and how often.
type Counts = Vec<(u64, u64)>;

impl Lags {
    /// An empty histogram.
    pub fn new() -> Self {
        Self(Histogram::new_with_max(LONGEST_NS, 3).expect("the bounds are valid"))
    }

    /// Counts one lag.
    pub fn record_ns(&mut self, lag_ns: u64) {
        self.0.saturating_record(lag_ns);
    }

    /// Counts one lag that is known to the microsecond.
    pub fn record_us(&mut self, lag_us: u64) {
        self.record_ns(lag_us.saturating_mul(1000));
    }

    /// Counts every lag of `other` too.
    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("all have the same bounds");
    }

    /// How many lags were counted.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The lag that a share `quantile` (0 to 1) of all stayed within, or 0 if there are none.
    pub fn at_ns(&self, quantile: f64) -> u64 {
        self.0.value_at_quantile(quantile)
    }

    /// The main percentiles on one line.
    pub fn summary(&self) -> String {
        SUMMARY
            .map(|(name, quantile)| format!("{name} {}", format_ns(self.at_ns(quantile) as f64)))
            .join("   ")
    }

    /// HdrHistogram's percentile distribution format, in microseconds.
    pub fn hgrm(&self) -> String {
        let mut text = String::from("       Value     Percentile TotalCount 1/(1-Percentile)\n\n");
        let mut total = 0;
        for step in self.0.iter_quantiles(5) {
            total += step.count_since_last_iteration();
            let lag_us = step.value_iterated_to() as f64 / 1e3;
            let quantile = step.quantile_iterated_to();
            text += &format!("{lag_us:12.3} {quantile:14.12} {total:10}");
            if quantile < 1.0 {
                text += &format!(" {:14.2}", 1.0 / (1.0 - quantile));
            }
            text.push('\n');
        }
        let (mean, deviation) = (self.0.mean() / 1e3, self.0.stdev() / 1e3);
        let max = self.0.max() as f64 / 1e3;
        text += &format!("#[Mean    = {mean:12.3}, StdDeviation   = {deviation:12.3}]\n");
        text + &format!("#[Max     = {max:12.3}, Total count    = {total:12}]\n")
    }

    /// Counts under bounds of 1, 2, 5, 10, 20, … µs, from the first that has any to the last.
    fn bars(&self) -> Vec<(u64, u64)> {
        let bounds = (3..18).flat_map(|power| [1, 2, 5].map(|step| step * 10_u64.pow(power)));
        let mut bars: Vec<_> = bounds.map(|bound_ns| (bound_ns, 0)).collect();
        for step in self.0.iter_recorded() {
            let bar = bars.partition_point(|&(bound_ns, _)| bound_ns <= step.value_iterated_to());
            bars[bar].1 += step.count_at_value();
        }
        let end = bars.iter().rposition(|bar| bar.1 > 0);
        bars.truncate(end.map_or(0, |last| last + 1));
        bars.into_iter().skip_while(|bar| bar.1 == 0).collect()
    }
}

impl Default for Lags {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Display for Lags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bars = self.bars();
        let Some(tallest) = bars.iter().map(|bar| bar.1).max() else {
            return write!(f, "  nothing was delivered");
        };
        for (bound_ns, count) in bars {
            let bound = format_ns(bound_ns as f64);
            let bar = "█".repeat((count * BAR_WIDTH).div_ceil(tallest) as usize);
            let percent = 100.0 * count as f64 / self.count() as f64;
            writeln!(f, "  < {bound:>6} {count:>10} {percent:>6.2}% {bar}")?;
        }
        write!(f, "  {}", self.summary())
    }
}

impl From<Counts> for Lags {
    fn from(counts: Counts) -> Self {
        let mut lags = Self::new();
        for (lag_ns, count) in counts {
            lags.0.saturating_record_n(lag_ns, count);
        }
        lags
    }
}

impl From<Lags> for Counts {
    fn from(lags: Lags) -> Self {
        let steps = lags.0.iter_recorded();
        steps
            .map(|step| (step.value_iterated_to(), step.count_at_value()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lags_of(lags_ns: &[u64]) -> Lags {
        Lags::from(lags_ns.iter().map(|&ns| (ns, 1)).collect::<Counts>())
    }

    #[test]
    fn bars_span_the_lags_and_keep_the_gaps_between_them() {
        let bars = lags_of(&[1_500, 1_700, 7_000]).bars();
        assert_eq!(bars, [(2_000, 2), (5_000, 0), (10_000, 1)]);
    }

    #[test]
    fn the_least_and_the_greatest_lag_are_counted() {
        let bars = lags_of(&[0, u64::MAX]).bars();
        assert_eq!(bars.iter().map(|bar| bar.1).sum::<u64>(), 2);
    }

    #[test]
    fn the_saved_form_loses_nothing() {
        let lags = lags_of(&[0, 3, 3, 123_456, 9_999_999_999]);
        assert_eq!(Lags::from(Counts::from(lags.clone())), lags);
    }

    #[test]
    fn hgrm_is_in_microseconds_and_ends_at_the_maximum() {
        let hgrm = lags_of(&[1_000, 2_000]).hgrm();
        assert!(hgrm.contains("       2.000 1.000000000000          2\n"));
    }
}
