use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use futures::executor::block_on;
use tourbillon_kafka::consumer::{HandlerError, HandlerResult, Record};
use tourbillon_kafka::{Consumer, Result, Route};
use tourbillon_tests::{Kafka, unique, wait_until};

use crate::fixture::*;

type Handler = Arc<dyn Fn(&[Record]) -> HandlerResult + Send + Sync>;

/// Offset 70 of partition 1 panics for good, whatever it is batched with.
fn check_form(run: fn(Consumer, Handler) -> Result<()>) {
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let (topic, letters) = (kafka.topic("forms", 3), kafka.topic("letters", 1));
    fill(&kafka, &topic, 3, 0..200);
    let route = Route::new(&topic)
        .retry(quick_retries(2))
        .dead_letters_to(&letters);
    let consumer = builder(&kafka, &group, route)
        .max_poll_records(50)
        .build()
        .unwrap();
    let (handle, handled) = (consumer.handle(), Log::new());
    let log = handled.clone();
    let handler: Handler = Arc::new(move |records| {
        assert!(records.len() <= 50);
        if records
            .iter()
            .any(|record| (record.partition(), record.offset()) == (1, 70))
        {
            std::panic::resume_unwind(Box::new("poison"));
        }
        records.iter().for_each(|record| log.push(record.clone()));
        Ok(())
    });
    let running = thread::spawn(move || run(consumer, handler));
    handled.at_least(599);
    handle.shut_down();
    running.join().unwrap().unwrap();

    for partition in 0..3 {
        let mut records = handled.all();
        records.retain(|record| record.partition() == partition);
        let wanted: Vec<_> = (0..200)
            .filter(|&offset| (partition, offset) != (1, 70))
            .collect();
        assert_eq!(offsets(&records), wanted);
        assert_eq!(kafka.committed(&group, &topic, partition), Some(200));
    }
    assert_eq!(
        kafka
            .read(&letters, 1)
            .iter()
            .map(|seen| seen.text())
            .collect::<Vec<_>>(),
        ["70"]
    );
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_poll_loop_handles_all_but_the_poison_once_and_in_order() {
    check_form(|consumer, handler| {
        while let Some(batch) = consumer.recv()? {
            batch.each(|record| handler(std::slice::from_ref(record)));
        }
        consumer.close()
    });
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_batch_handler_handles_all_but_the_poison_once_and_in_order() {
    check_form(|consumer, handler| consumer.run_batches(move |records| handler(records)));
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn async_handlers_handle_all_but_the_poison_once_and_in_order() {
    fn sendable<F: Future + Send>(future: F) -> F {
        future
    }
    check_form(|consumer, handler| {
        block_on(sendable(
            consumer.run_async(|record| async { handler(&[record]) }),
        ))
    });
    check_form(|consumer, handler| {
        let handler = &handler;
        block_on(sendable(
            consumer.run_batches_async(|records| async move { handler(&records) }),
        ))
    });
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn handlers_run_side_by_side_up_to_the_limit_and_stuck_ones_stall_no_other_route() {
    let kafka = Kafka::shared();
    let (slow, fast) = (kafka.topic("slow", 6), kafka.topic("fast", 1));
    fill(&kafka, &slow, 6, 0..2);
    let builder = builder(&kafka, &unique("group"), Route::new(&slow))
        .route(Route::new(&fast))
        .concurrency(4);
    let (gate, entered) = (Arc::new(Mutex::new(())), Arc::new(AtomicUsize::new(0)));
    let closed = gate.lock().unwrap();
    let shared = (Arc::clone(&gate), Arc::clone(&entered));
    let member = Member::handling(builder, move |record| {
        if record.topic() == slow {
            shared.1.fetch_add(1, SeqCst);
            drop(
                shared
                    .0
                    .lock()
                    .map_err(|_| HandlerError::permanent("the test failed"))?,
            );
        }
        Ok(())
    });
    wait_until("three stuck handlers", || entered.load(SeqCst) == 3);
    fill(&kafka, &fast, 1, 0..100);
    wait_until("the other route", || member.handle.stats().handled == 100);
    assert_eq!(entered.load(SeqCst), 3);
    drop(closed);
    member.records(112);
    member.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_manual_route_commits_what_the_shutdown_hook_marks() {
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let topic = kafka.topic("manual", 1);
    fill(&kafka, &topic, 1, 0..10);
    let buffer: Log<Record> = Log::new();
    let flushed = buffer.clone();
    let consumer = builder(&kafka, &group, Route::new(&topic).manual_marks())
        .on_shutdown(move |_| flushed.all()[6].mark_handled())
        .build()
        .unwrap();
    while buffer.len() < 10 {
        let batch = consumer.recv().unwrap().unwrap();
        batch
            .records()
            .iter()
            .for_each(|record| buffer.push(record.clone()));
        batch.ack();
    }
    buffer.all()[2].mark_handled();
    wait_for_commit(&kafka, &group, &topic, 3);
    consumer.close().unwrap();
    assert_eq!(kafka.committed(&group, &topic, 0), Some(7));
}
