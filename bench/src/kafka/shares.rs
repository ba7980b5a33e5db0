//! Weights 6:3:1 under backlog, with a handler that is faster than the network. The lightest topic
//! has the most partitions, so fetching alone would give it the most.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tourbillon_kafka::Route;
use tourbillon_kafka::consumer::Record;

use super::shape::Shape;
use super::{consume, member};
use crate::cluster::{Cluster, Topic};
use crate::frame::{Goal, Row, Suite, Unit, interleave};

/// Weight and partitions.
const TOPICS: [(u32, i32); 3] = [(6, 1), (3, 4), (1, 12)];
const WINDOW: usize = 10_000;

pub fn run(suite: &mut Suite, cluster: &Cluster) -> Result<()> {
    let count = suite.size(1_000_000, 30_000);
    // More than its share, so that none runs dry.
    let topic = |&(weight, partitions)| {
        Shape::new(partitions, 100, count * u64::from(weight + 3) / 10).full_topic(cluster)
    };
    let topics = TOPICS.iter().map(topic).collect::<Result<Vec<_>>>()?;
    let errors = interleave(suite.rounds(), &[false, true], |&has_threads| {
        let order = handling_order(cluster, &topics, count as usize, has_threads)?;
        Ok([worst_error_points(&order)])
    })?;
    for (name, [points]) in ["poll loop", "`run`"].iter().zip(errors) {
        let path = format!("Weights 6:3:1, worst share error in any 10,000 records: {name}");
        suite.add(Row::new(path, Unit::Percent, points).goal(Goal::Reach(2.0)));
    }
    Ok(())
}

/// The index of each handled record's topic.
fn handling_order(
    cluster: &Cluster,
    topics: &[Topic],
    count: usize,
    has_threads: bool,
) -> Result<Vec<usize>> {
    let names: Vec<String> = topics.iter().map(|topic| topic.to_string()).collect();
    let routes = names
        .iter()
        .zip(TOPICS)
        .map(|(name, (weight, _))| Route::new(name).weight(weight));
    let consumer = routes
        .fold(member(cluster), |builder, route| builder.route(route))
        .build()?;
    let order = Arc::new(Mutex::new(Vec::with_capacity(2 * count)));
    let (log, handle) = (Arc::clone(&order), consumer.handle());
    let handler = move |record: &Record| {
        let mut log = log.lock();
        log.extend(names.iter().position(|name| name == record.topic()));
        if log.len() == count {
            handle.shut_down();
        }
    };
    if has_threads {
        consumer.run(move |record| {
            handler(record);
            Ok(())
        })?;
    } else {
        consume(&consumer, count as u64, handler)?;
    }
    Ok(std::mem::take(&mut *order.lock()))
}

/// Over every window, sliding by one record.
fn worst_error_points(order: &[usize]) -> f64 {
    let (mut counts, mut worst) = ([0_usize; TOPICS.len()], 0);
    for (index, &topic) in order.iter().enumerate() {
        counts[topic] += 1;
        if let Some(start) = (index + 1).checked_sub(WINDOW) {
            for (count, (weight, _)) in counts.iter().zip(TOPICS) {
                worst = worst.max(count.abs_diff(WINDOW * weight as usize / 10));
            }
            counts[order[start]] -= 1;
        }
    }
    100.0 * worst as f64 / WINDOW as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unfair_stretch_shows_in_the_worst_window() {
        let mut order = [0, 0, 0, 0, 0, 0, 1, 1, 1, 2].repeat(3000);
        assert_eq!(worst_error_points(&order), 0.0);
        order[15_000..16_000].fill(2);
        assert_eq!(worst_error_points(&order), 9.0);
    }
}
