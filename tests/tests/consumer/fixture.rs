use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use rdkafka::producer::{BaseRecord, Producer, ThreadedProducer};
use rdkafka::util::millis_to_epoch;
use tourbillon::RetryPolicy;
use tourbillon_kafka::consumer::{Builder, Event, Handle, HandlerResult, Progress, Record};
use tourbillon_kafka::{Consumer, Message, Result, Route};
use tourbillon_tests::{Kafka, PATIENCE, wait_for, wait_until};

pub const HOUR: Duration = Duration::from_secs(3600);

/// A list that threads append to and a test waits on.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

/// A consumer that runs a handler on another thread, and everything that it was told.
pub struct Member {
    pub handle: Handle,
    /// Each record that the handler got, and when.
    pub seen: Log<(Record, SystemTime)>,
    pub events: Log<Event>,
    pub revoked: Log<Progress>,
    pub shutdowns: Log<Vec<Progress>>,
    thread: JoinHandle<Result<()>>,
}

impl<T: Clone> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn at_least(&self, count: usize) -> Vec<T> {
        wait_until(&format!("{count} entries"), || self.len() >= count);
        self.all()
    }

    #[track_caller]
    pub fn find<U>(&self, pick: impl Fn(&T) -> Option<U>) -> U {
        wait_for("an entry that fits", || self.all().iter().find_map(&pick))
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl Member {
    pub fn start(builder: Builder) -> Self {
        Self::handling(builder, |_| Ok(()))
    }

    pub fn handling(
        builder: Builder,
        handler: impl Fn(&Record) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        let (seen, events, revoked, shutdowns) = (Log::new(), Log::new(), Log::new(), Log::new());
        let logs = (
            seen.clone(),
            events.clone(),
            revoked.clone(),
            shutdowns.clone(),
        );
        let consumer = builder
            .on_event(move |event| logs.1.push(event.clone()))
            .on_revoke(move |progress| progress.iter().for_each(|one| logs.2.push(one.clone())))
            .on_shutdown(move |progress| logs.3.push(progress.to_vec()))
            .build()
            .unwrap();
        let handle = consumer.handle();
        let thread = thread::spawn(move || {
            consumer.run(move |record| {
                logs.0.push((record.clone(), SystemTime::now()));
                handler(record)
            })
        });
        Self {
            handle,
            seen,
            events,
            revoked,
            shutdowns,
            thread,
        }
    }

    /// Waits until the handler was called `count` times, and returns the records.
    #[track_caller]
    pub fn records(&self, count: usize) -> Vec<Record> {
        let seen = self.seen.at_least(count).into_iter();
        seen.map(|(record, _)| record).collect()
    }

    #[track_caller]
    pub fn wait_to_own(&self, partitions: usize) {
        wait_until("partitions", || {
            self.handle.stats().partitions == partitions
        });
    }

    /// Waits for a shutdown that something else starts.
    pub fn join(self) -> Result<()> {
        wait_until("the consumer to end", || self.thread.is_finished());
        self.thread.join().unwrap()
    }

    pub fn stop(self) -> Result<()> {
        self.handle.shut_down();
        self.join()
    }
}

/// A member that notices rebalances and commits quickly.
pub fn builder(kafka: &Kafka, group: &str, route: Route) -> Builder {
    untimed_builder(kafka, group, route).heartbeat_interval(Duration::from_millis(100))
}

pub fn untimed_builder(kafka: &Kafka, group: &str, route: Route) -> Builder {
    Consumer::builder(&kafka.connection(), group)
        .route(route)
        .commit_interval(Duration::from_millis(50))
}

pub fn quick_retries(attempts: u32) -> RetryPolicy {
    RetryPolicy::ladder([Duration::from_millis(20)]).max_attempts(attempts)
}

/// Messages whose value is their number.
pub fn numbered(numbers: Range<i64>) -> impl Iterator<Item = Message> {
    numbers.map(|number| Message::new(number.to_string()))
}

/// Gives each partition the same numbers.
pub fn fill(kafka: &Kafka, topic: &str, partitions: i32, numbers: Range<i64>) {
    produce_with(kafka, |send| {
        for partition in 0..partitions {
            for number in numbers.clone() {
                send(
                    BaseRecord::to(topic)
                        .partition(partition)
                        .payload(&number.to_string()),
                );
            }
        }
    });
}

/// One record for each timestamp, on partition 0.
pub fn produce_stamped(kafka: &Kafka, topic: &str, stamps: &[SystemTime]) {
    produce_with(kafka, |send| {
        for &stamp in stamps {
            send(
                BaseRecord::to(topic)
                    .partition(0)
                    .timestamp(millis_to_epoch(stamp)),
            );
        }
    });
}

fn produce_with(kafka: &Kafka, records: impl FnOnce(&dyn Fn(BaseRecord<'_, (), String>))) {
    let producer: ThreadedProducer<_> = rdkafka::ClientConfig::new()
        .set("bootstrap.servers", kafka.address())
        .set("enable.idempotence", "true")
        .set("queue.buffering.max.messages", "0")
        .create()
        .unwrap();
    records(&|record| producer.send(record).unwrap());
    producer.flush(PATIENCE).unwrap();
}

pub fn offsets(records: &[Record]) -> Vec<i64> {
    records.iter().map(Record::offset).collect()
}

/// Each partition's offsets are `0..count`, once each and in order.
#[track_caller]
pub fn assert_once_in_order(records: &[Record], partitions: i32, count: i64) {
    for partition in 0..partitions {
        let of_partition = records
            .iter()
            .filter(|record| record.partition() == partition);
        let offsets: Vec<_> = of_partition.map(Record::offset).collect();
        assert!(
            offsets.iter().copied().eq(0..count),
            "partition {partition}: {offsets:?}"
        );
    }
}

#[track_caller]
pub fn wait_for_commit(kafka: &Kafka, group: &str, topic: &str, offset: i64) {
    wait_until("the commit", || {
        kafka.committed(group, topic, 0) == Some(offset)
    });
}
