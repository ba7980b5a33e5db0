//! Sweeps max-wait, for Tourbillon and for three usual ways to delay a topic.

use anyhow::{Result, ensure};
use tourbillon_lag::{Lags, Plot, format_ns};

use super::{consume, play, route};
use crate::flags::Flags;
use crate::report::{Report, Run, Span};
use crate::rigs::{Approach, Handling, RivalRig};
use crate::settings::Settings;
use crate::world::{MS, SECOND};

const MAX_WAITS_US: [u64; 6] = [10 * MS, 50 * MS, 100 * MS, 500 * MS, SECOND, 5 * SECOND];
const QUANTILES: [f64; 4] = [0.5, 0.9, 0.99, 1.0];
const APPROACHES: [(&str, Option<Approach>); 5] = [
    ("Tourbillon", None),
    ("sleep in the consumer", Some(Approach::Sleep)),
    ("pause until the next poll", Some(Approach::Pause)),
    ("pause, tuned", Some(Approach::TunedPause)),
    ("poll a table", Some(Approach::Table)),
];

pub fn simulate(flags: &Flags, base: Settings) -> Result<Report> {
    let base = Settings {
        partitions: 1,
        rate: 10,
        duration_us: 300 * SECOND,
        handler_us: 0,
        ..base
    };
    let settings = flags.apply(base)?;
    ensure!(
        settings.members == 1 && settings.handler_us == 0,
        "the usual approaches are modelled as one member whose handler takes no time"
    );
    let max_waits_us = flags
        .max_wait
        .map_or(MAX_WAITS_US.into(), |only_us| vec![only_us]);
    let mut report = Report {
        is_terse: true,
        ..Report::default()
    };
    let columns = format!("{:>9}{:>9}{:>9}{:>9}", "p50", "p90", "p99", "max");
    report.summary = vec![
        [settings.traffic(), settings.assumptions()].join("\n"),
        format!(
            "\n{:36}{:^36}{:^36}{:^18}",
            "", "extra lag", "as a share of max-wait", "undelayed topic"
        ),
        format!(
            "{:27}{:>9}{columns}{columns}{:>9}{:>9}",
            "", "max-wait", "p50", "p99"
        ),
    ];
    let mut curves = Vec::new();
    for (name, approach) in APPROACHES {
        let (mut points, mut undelayed) = (Vec::new(), Vec::new());
        for &max_wait_us in &max_waits_us {
            let settings = Settings {
                max_wait_us,
                ..settings.clone()
            };
            // Apart, because other traffic makes polls return, which hides the cost of max-wait.
            let [quiet, shared] = [1, 2].map(|topics| measure(name, approach, &settings, topics));
            report
                .summary
                .push(row(name, max_wait_us, &quiet.lags[0].1, &shared.lags[1].1));
            let point = |lags: &Lags| (max_wait_us as f64 * 1e3, lags.at_ns(0.99) as f64);
            points.push(point(&quiet.lags[0].1));
            undelayed.push(point(&shared.lags[1].1));
            report.runs.extend([quiet, shared]);
        }
        curves.push((name, points));
        if matches!(approach, Some(Approach::Sleep)) {
            curves.push(("an undelayed topic of the sleeping consumer", undelayed));
        }
    }
    report.plot = Some(Plot::against_max_wait("Simulated extra lag at p99", curves));
    report
        .summary
        .push("\nThe undelayed topic is read by the same consumer, in a second run.".into());
    if settings.delay_us >= settings.max_poll_interval_us {
        let caveat = "A real group would throw out a consumer that sleeps for this long.";
        report.summary.push(caveat.into());
    }
    if report.has_passed() {
        report.summary.push(format!(
            "Every check passed in all {} runs.",
            report.runs.len()
        ));
    }
    Ok(report)
}

fn measure(name: &str, approach: Option<Approach>, settings: &Settings, topics: usize) -> Run {
    let routes = &[route("delayed", settings.delay_us), route("undelayed", 0)][..topics];
    let beside = if topics > 1 {
        ", beside an undelayed topic"
    } else {
        ""
    };
    let title = format!("{name}, max-wait {}{beside}", Span(settings.max_wait_us));
    match approach {
        None => consume(
            &title,
            settings,
            settings.rules(routes.into()),
            Handling::default(),
            Vec::new(),
        ),
        Some(approach) => Run::of(
            &title,
            play(
                settings,
                |world| RivalRig::new(world, approach, routes),
                Vec::new(),
            ),
        ),
    }
}

fn row(name: &str, max_wait_us: u64, delayed: &Lags, undelayed: &Lags) -> String {
    let time = |lags: &Lags, quantile| format!("{:>9}", format_ns(lags.at_ns(quantile) as f64));
    let share = |quantile| match delayed.at_ns(quantile) as f64 / 10.0 / max_wait_us as f64 {
        percent @ 10.0.. => format!("{percent:>8.0}%"),
        percent => format!("{percent:>8.4}%"),
    };
    format!(
        "{name:27}{:>9}{}{}{}{}",
        Span(max_wait_us),
        QUANTILES.map(|quantile| time(delayed, quantile)).concat(),
        QUANTILES.map(share).concat(),
        time(undelayed, 0.5),
        time(undelayed, 0.99),
    )
}
