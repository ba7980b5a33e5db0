//! The relay's status as Prometheus metrics.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tourbillon_kafka::relay::Status;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn render(status: Status) -> String {
    let mut registry = Registry::with_prefix("tourbillon");
    registry.register_collector(Box::new(Snapshot(status)));
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("writing to a string cannot fail");
    page
}

#[derive(Debug)]
struct Snapshot(Status);

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, value, help) in counters(&self.0) {
            encoder
                .encode_descriptor(name, help, None, MetricType::Counter)?
                .encode_counter::<NoLabelSet, _, u64>(&value, None)?;
        }
        for (name, value, help) in gauges(&self.0) {
            encoder
                .encode_descriptor(name, help, None, MetricType::Gauge)?
                .encode_gauge(&value)?;
        }
        let help = "How long the most overdue record has been due.";
        encoder
            .encode_descriptor("oldest_overdue_seconds", help, None, MetricType::Gauge)?
            .encode_gauge(&self.0.oldest_overdue.as_secs_f64())?;

        let lag = &self.0.lag;
        let buckets = lag
            .buckets()
            .map(|(bound_us, count)| (seconds(bound_us), count));
        let buckets: Vec<_> = buckets.collect();
        let help = "Time from a record's deadline to its delivery.";
        encoder
            .encode_descriptor("lag_seconds", help, None, MetricType::Histogram)?
            .encode_histogram::<NoLabelSet>(seconds(lag.sum_us()), lag.count(), &buckets, None)
    }
}

fn seconds(micros: u64) -> f64 {
    match micros {
        u64::MAX => f64::INFINITY,
        _ => micros as f64 / 1e6,
    }
}

type Metric = (&'static str, u64, &'static str);

#[rustfmt::skip]
fn counters(status: &Status) -> [Metric; 9] {
    [
        ("accepted", status.accepted, "Records taken from the input."),
        ("delivered", status.delivered, "Records written to their destination."),
        ("failed", status.failed, "Records written to the error topic."),
        ("cancelled", status.cancelled, "Pending records that were cancelled."),
        ("tied_cancels", status.tied_cancels, "Cancelled records that may have followed their cancel."),
        ("replaced", status.replaced, "Pending records that a later one replaced."),
        ("expired_input", status.expired_input, "Input offsets that expired unread."),
        ("aborted_transactions", status.aborted, "Transactions that were aborted."),
        ("restored", status.restored, "State records read while taking partitions over."),
    ]
}

#[rustfmt::skip]
fn gauges(status: &Status) -> [Metric; 8] {
    [
        ("ready", status.ready.into(), "1 when in the group with nothing left to restore."),
        ("pending", status.pending, "Records that wait for their deadline."),
        ("input_lag", status.input_lag, "Input offsets that are yet to be accepted."),
        ("partitions", status.partitions as u64, "Input partitions that this instance owns."),
        ("restoring_partitions", status.restoring as u64, "Owned partitions being restored."),
        ("restore_remaining", status.restore_remaining, "State offsets left to read."),
        ("parked_destinations", status.parked_destinations as u64, "Destinations being waited for."),
        ("disk_bytes", status.disk_bytes, "Size of the cache in the data directory."),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_metric() {
        let manual = include_str!("../../../../../docs/metrics.md");
        let (manual, _) = manual.split_once("## What to alert on").unwrap();
        let page = render(Status::default());
        let types = page.lines().filter_map(|line| line.strip_prefix("# TYPE "));
        let names: Vec<_> = types.filter_map(|line| line.split(' ').next()).collect();
        assert_eq!(names.len(), manual.matches("\n| `tourbillon_").count());
        for name in names {
            assert!(manual.contains(&format!("| `{name}")), "{name}");
        }
    }
}
