//! A member's process: the test itself, run again with these variables.

use std::assert_matches;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, io, slice, thread};

use tourbillon_kafka::consumer::{Handle, HandlerResult, Record};
use tourbillon_kafka::{Connection, Error};

use crate::journal::{Deed, Journal};
use crate::setup::{DELAY, HANDLER_TIME, Setup};

pub const BROKERS: &str = "TWIN_BROKERS";
pub const TOPIC: &str = "TWIN_TOPIC";
pub const JOURNAL: &str = "TWIN_JOURNAL";
/// Optional: the number of a record whose first attempt fails.
pub const FAILS: &str = "TWIN_FAILS";

/// In a member's process, consumes until standard input closes and then returns true.
pub fn serve(setup: Setup) -> bool {
    let [Ok(brokers), Ok(topic), Ok(journal)] = [BROKERS, TOPIC, JOURNAL].map(env::var) else {
        return false;
    };
    let journal = Arc::new(Journal::open(journal));
    let consumer = setup.consumer(&Connection::new(brokers), &topic);
    let consumer = consumer.build().unwrap();
    let (stopper, watched, notes) = (consumer.handle(), consumer.handle(), journal.clone());
    thread::spawn(move || watch(&watched, &notes));
    thread::spawn(move || {
        io::stdin().lines().next();
        stopper.shut_down();
    });
    let closed = match setup.has_batch_handler {
        true => consumer.run_batches(move |records| handle(records, &journal)),
        false => consumer.run(move |record| handle(slice::from_ref(record), &journal)),
    };
    // What was left uncommitted shows in the outcome.
    assert_matches!(closed, Ok(()) | Err(Error::Uncommitted(_)));
    true
}

fn handle(records: &[Record], journal: &Journal) -> HandlerResult {
    let now = SystemTime::now();
    for record in records {
        let text = str::from_utf8(record.value().unwrap()).unwrap();
        let number = text.parse().unwrap();
        if now < record.timestamp().unwrap() + DELAY {
            journal.note(Deed::GotEarly, number);
        }
        thread::sleep(HANDLER_TIME);
        if record.attempt() == 1 && env::var(FAILS).is_ok_and(|fails| fails == text) {
            journal.note(Deed::Failed, number);
            return Err("not yet".into());
        }
        journal.note(Deed::Handled, number);
    }
    Ok(())
}

fn watch(consumer: &Handle, journal: &Journal) {
    let mut noted = [(Deed::Owns, 0), (Deed::Pauses, 0)];
    loop {
        let stats = consumer.stats();
        for ((deed, last), count) in noted.iter_mut().zip([stats.partitions, stats.paused]) {
            if std::mem::replace(last, count) != count {
                journal.note(*deed, count);
            }
        }
        thread::sleep(Duration::from_millis(10));
    }
}
