//! Line plots of lag as SVG. The viewer draws the text, so no font is needed here.

use std::error::Error;
use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Lags, format_ns};

const SIZE: (u32, u32) = (800, 440);
const FONT: &str = "sans-serif";
/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
/// A logarithmic axis has no zero, so shorter lags are drawn at this one.
const SHORTEST_NS: f64 = 100.0;
const POINTS_PER_NINE: u32 = 20;
/// Longer labels would run into each other.
const MOST_NINES: u32 = 6;

/// Named curves of lag, on logarithmic axes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plot {
    title: String,
    across: Axis,
    curves: Vec<Curve>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Axis {
    /// `x` is 1 / (1 - quantile).
    Percentile,
    /// `x` is in nanoseconds.
    MaxWait,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Curve {
    name: String,
    /// `x`, and a lag in nanoseconds.
    points: Vec<(f64, f64)>,
}

impl Plot {
    /// Lag by percentile. Each curve goes as far into the tail as its count supports, up
    /// to 99.9999%.
    pub fn percentiles(
        title: impl Into<String>,
        curves: impl IntoIterator<Item = (impl Into<String>, Lags)>,
    ) -> Self {
        let curves = curves.into_iter().map(|(name, lags)| (name, tail(&lags)));
        Self::new(title, Axis::Percentile, curves)
    }

    /// Lag against max-wait. A point is `(max_wait_ns, lag_ns)`.
    pub fn against_max_wait(
        title: impl Into<String>,
        curves: impl IntoIterator<Item = (impl Into<String>, Vec<(f64, f64)>)>,
    ) -> Self {
        Self::new(title, Axis::MaxWait, curves)
    }

    fn new(
        title: impl Into<String>,
        across: Axis,
        curves: impl IntoIterator<Item = (impl Into<String>, Vec<(f64, f64)>)>,
    ) -> Self {
        let curves = curves.into_iter().map(|(name, points)| Curve {
            name: name.into(),
            points,
        });
        Self {
            title: title.into(),
            across,
            curves: curves.collect(),
        }
    }

    /// The heading.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// An `<svg>` element, fit for a file or a page. Text in it is escaped.
    pub fn svg(&self) -> String {
        let mut svg = String::new();
        self.draw(&mut svg).expect("a string takes any drawing");
        svg
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn Error>> {
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        // An opaque ground keeps the plot legible on a dark page.
        area.fill(&WHITE)?;
        let points = || self.curves.iter().flat_map(Curve::logarithms);
        let across = decades(points().map(|point| point.0));
        let mut up = decades(points().map(|point| point.1));
        // Headroom, where the legend hides no curve.
        up.end += (up.end - up.start) * 0.1 * self.curves.len() as f64;
        let mut chart = ChartBuilder::on(&area)
            .caption(&self.title, (FONT, 24))
            .margin(14)
            .margin_right(44)
            .x_label_area_size(52)
            .y_label_area_size(92)
            .build_cartesian_2d(Powers(across.into()), Powers(up.into()))?;
        chart
            .configure_mesh()
            .bold_line_style(BLACK.mix(0.12))
            .light_line_style(TRANSPARENT)
            .label_style((FONT, 20))
            .x_desc(self.across.name())
            .y_desc("extra lag")
            .x_label_formatter(&|&power| self.across.label(power))
            .y_label_formatter(&|&power| format_ns(10_f64.powf(power)))
            .draw()?;
        for (index, curve) in self.curves.iter().enumerate() {
            // The first is wider, so that it shows where another lies on it.
            let width = if index == 0 { 5 } else { 2 };
            let stroke = COLOURS[index % COLOURS.len()].stroke_width(width);
            chart
                .draw_series(LineSeries::new(curve.logarithms(), stroke))?
                .label(&curve.name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], stroke));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperLeft)
            .label_font((FONT, 20))
            .draw()?;
        Ok(area.present()?)
    }
}

impl Axis {
    fn name(self) -> &'static str {
        match self {
            Self::Percentile => "percentile",
            Self::MaxWait => "max-wait",
        }
    }

    fn label(self, power: f64) -> String {
        match self {
            Self::Percentile => {
                let decimals = (power as usize).saturating_sub(2);
                format!("{:.decimals$}%", 100.0 - 100.0 / 10_f64.powf(power))
            }
            Self::MaxWait => format_ns(10_f64.powf(power)),
        }
    }
}

impl Curve {
    fn logarithms(&self) -> impl Iterator<Item = (f64, f64)> {
        let points = self.points.iter();
        points.map(|&(x, lag_ns)| (x.max(1.0).log10(), lag_ns.max(SHORTEST_NS).log10()))
    }
}

fn tail(lags: &Lags) -> Vec<(f64, f64)> {
    (0..=MOST_NINES * POINTS_PER_NINE)
        .map(|step| 10_f64.powf(f64::from(step) / f64::from(POINTS_PER_NINE)))
        .take_while(|&one_in| one_in <= lags.count() as f64)
        .map(|one_in| (one_in, lags.at_ns(1.0 - 1.0 / one_in) as f64))
        .collect()
}

/// The whole powers of ten, at least one apart, that enclose all of `powers`.
fn decades(powers: impl Iterator<Item = f64>) -> Range<f64> {
    let span = powers.map(|power| (power, power));
    let span = span.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (least, greatest) = span.unwrap_or_default();
    least.floor()..greatest.ceil().max(least.floor() + 1.0)
}

/// An axis with a grid line at each whole number.
struct Powers(RangedCoordf64);

impl Ranged for Powers {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, power: &f64, limit: (i32, i32)) -> i32 {
        self.0.map(power, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        let Range { start, end } = self.range();
        (start as i32..=end as i32).map(f64::from).collect()
    }

    fn range(&self) -> Range<f64> {
        self.0.range()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_even_with_nothing_to_draw() {
        let svg = Plot::percentiles("<b>", [("<script>", Lags::new())]).svg();
        assert!(svg.contains("&lt;b&gt;") && svg.contains("&lt;script&gt;"));
        assert!(!svg.contains("<script>"));
    }

    #[test]
    fn the_percentile_axis_counts_nines() {
        let labels = [0.0, 1.0, 2.0, 4.0].map(|power| Axis::Percentile.label(power));
        assert_eq!(labels, ["0%", "90%", "99%", "99.99%"]);
    }
}
