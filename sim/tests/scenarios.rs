//! Each scenario passes its checks, and brings about what it is there to show.

use tourbillon_sim::{Report, Run};

const MS: u64 = 1_000_000;

#[track_caller]
fn passing(arguments: &str) -> Report {
    let report = tourbillon_sim::simulate(arguments).unwrap();
    assert!(report.has_passed(), "{arguments}\n{report}");
    report
}

/// For each run, whether any record came twice.
fn repeats(report: &Report) -> Vec<bool> {
    let runs = report.runs.iter();
    runs.map(|run| run.counts.duplicated > 0).collect()
}

fn tells_of(run: &Run, event: &str) -> bool {
    run.timeline.iter().any(|(_, text)| text.contains(event))
}

fn lag_ns(run: &Run, kind: usize, quantile: f64) -> u64 {
    run.lags[kind].1.at_ns(quantile)
}

#[test]
fn only_members_that_die_cause_repeats_under_either_protocol() {
    for protocol in ["eager", "cooperative"] {
        let report = passing(&format!("rebalance --protocol {protocol} --duration 60s"));
        assert_eq!(repeats(&report), [false, true]);
        let is_awkward = |(_, text): &(_, String)| {
            text.contains("must give up") && !text.contains("(0 paused") && !text.contains(" 0 rec")
        };
        assert!(report.runs[0].timeline.iter().any(is_awkward), "{report}");
    }
}

#[test]
fn a_shutdown_causes_repeats_only_with_the_broker_down() {
    assert_eq!(repeats(&passing("shutdown")), [false, false, false, true]);
}

#[test]
fn retries_that_hold_a_partition_up_for_hours_do_not_count_as_stuck() {
    let report = passing("shutdown --rate 130000 --duration 1s --partitions 1 --handler-time 0s");
    assert!(lag_ns(&report.runs[2], 0, 1.0) > 4 * 3_600_000 * MS);
}

#[test]
fn a_slow_handler_causes_repeats_only_if_it_outlasts_a_rebalance() {
    let report = passing("slow-handler");
    assert_eq!(repeats(&report), [false, true]);
    assert!(!tells_of(&report.runs[0], "has lost"));
}

#[test]
fn a_producer_repeats_nothing_in_an_outage_that_costs_a_consumer_its_session() {
    let report = passing("outage --rate 10");
    assert_eq!(report.runs[0].counts.duplicated, 0);
    assert!(tells_of(&report.runs[1], "has lost"));
}

#[test]
fn a_scheduler_outlives_all_that_happens_to_its_disk() {
    let report = passing("power-loss --rate 50");
    for event in ["loses power at the disk", "input/output error", "flips"] {
        assert!(tells_of(&report.runs[0], event), "{event}\n{report}");
    }
}

#[test]
fn a_step_of_the_clock_shows_as_lag_and_nothing_is_early() {
    let report = passing("clock-step --rate 20");
    assert!(lag_ns(&report.runs[0], 0, 1.0) > 3_600_000 * MS);
}

#[test]
fn a_backlog_is_shared_by_weight_or_by_rank() {
    let report = passing("priority --rate 500");
    let percent = |line: &String| {
        let word = line.split(' ').find_map(|word| word.strip_suffix('%'));
        word.unwrap().parse::<f64>().unwrap()
    };
    let shares: Vec<_> = report.summary.iter().map(percent).collect();
    assert!(
        (shares[0] - 90.0).abs() < 1.0 && shares[1] > 99.0,
        "{shares:?}"
    );
}

#[test]
fn a_long_max_wait_delays_the_pollers_and_not_tourbillon() {
    let report = passing("max-wait --max-wait 5s --duration 60s");
    let [ours, sleeping, pausing, tuned, polling] = report.runs.as_chunks::<2>().0 else {
        panic!("{report}");
    };
    assert!(lag_ns(&ours[0], 0, 1.0) < MS && lag_ns(&ours[1], 1, 0.99) < MS);
    assert!(lag_ns(&sleeping[1], 1, 0.5) > 1000 * MS);
    assert!(lag_ns(&pausing[0], 0, 0.5) > 1000 * MS);
    assert!(lag_ns(&tuned[0], 0, 0.5) > 1000 * MS);
    assert!(lag_ns(&polling[0], 0, 0.5) > 1000 * MS);
}

#[test]
fn the_relay_delivers_exactly_once_unless_it_is_told_otherwise() {
    let report = passing("relay --rate 20");
    assert_eq!(repeats(&report), [false, true]);
    assert!(report.runs[0].counts.withdrawn > 0);
}

#[test]
fn a_delay_of_a_week_adds_no_lag() {
    let report = passing("shutdown --delay 7d --rate 5");
    assert!(lag_ns(&report.runs[0], 0, 0.5) < MS);
    passing("power-loss --delay 7d --rate 5");
    passing("relay --delay 7d --rate 1");
}

#[test]
fn faults_strike_again_when_a_long_delay_is_over() {
    let report = passing("rebalance --delay 1h --rate 50");
    assert_eq!(repeats(&report), [false, true]);
}

#[test]
fn a_handler_that_outlasts_a_shutdown_is_counted_as_cut_short() {
    let report = passing("shutdown --handler-time 1m --rate 1");
    assert!(report.runs[1].counts.cut_short > 0);
}

#[test]
fn the_first_seeds_of_the_swarm_pass() {
    passing("swarm --seeds 200");
}
