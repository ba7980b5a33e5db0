//! The producer with the broker up, from the first send until the last is confirmed.

use anyhow::{Result, ensure};
use tourbillon_kafka::Producer;

use super::PATIENCE;
use super::shape::{BareProducer, Shape, connection};
use crate::cluster::{Cluster, TIMEOUT};
use crate::frame::{Goal, Row, Suite, Unit, interleave, per_second};

/// A batch ends at whichever of these comes first.
const BATCH_RECORDS: usize = 10_000;
const BATCH_BYTES: usize = 8 << 20;

pub fn run(suite: &mut Suite, cluster: &Cluster, name: &str, shape: Shape) -> Result<()> {
    // It opens the connections and gets the producer ids.
    let warm_up = Shape {
        records: shape.partitions as u64,
        ..shape
    };
    let topic = shape.empty_topic(cluster)?;
    let rates = interleave(suite.rounds(), &[false, true], |&is_ours| {
        let count = shape.records as usize;
        let rate = if is_ours {
            let dir = suite.scratch()?;
            let producer = Producer::open(&dir, &connection(cluster))?;
            fill(&producer, &topic, warm_up)?;
            per_second(count, || fill(&producer, &topic, shape))?
        } else {
            let mut producer = BareProducer::new(cluster)?;
            producer.fill(&topic, warm_up)?;
            per_second(count, || producer.fill(&topic, shape))?
        };
        Ok([rate])
    })?;
    for partition in 0..shape.partitions {
        let (_, end) = (cluster.admin.inner()).fetch_watermarks(&topic, partition, TIMEOUT)?;
        let sent = 2 * suite.rounds() as u64 * (shape.records_in(partition) + 1);
        ensure!(end as u64 == sent, "records were lost or repeated");
    }
    let row = Row::new(
        format!("`Producer`, batched, {name}"),
        Unit::PerSecond,
        rates[1][0],
    );
    suite.add(
        row.against("bare idempotent producer", rates[0][0])
            .goal(Goal::Times(0.6)),
    );
    Ok(())
}

fn fill(producer: &Producer, topic: &str, shape: Shape) -> Result<()> {
    let (message, mut sends) = (shape.message(), producer.batch());
    let batch_records = BATCH_RECORDS.min(BATCH_BYTES / shape.value_bytes.max(1)) as u64;
    for number in 0..shape.records {
        sends.send((topic, shape.partition_of(number)), &message)?;
        if (number + 1) % batch_records == 0 {
            sends.commit()?;
        }
    }
    sends.commit()?;
    Ok(producer.flush(PATIENCE)?)
}
