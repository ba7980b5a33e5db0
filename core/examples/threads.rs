//! Worker threads that share one scheduler, and retry what fails.
//!
//! `cargo run -p tourbillon --example threads`

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use tourbillon::{Error, Retry, RetryPolicy, Scheduler};

const JOBS: u64 = 6;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let scheduler = Scheduler::open(&dir)?;
    let now = SystemTime::now();
    scheduler.schedule_batch(
        (1..=JOBS).map(|n| (now + Duration::from_millis(100 * n), format!("job {n}"))),
    )?;

    let (done, finished) = mpsc::channel();
    let workers = [1, 2].map(|worker| {
        let (scheduler, done) = (scheduler.clone(), done.clone());
        thread::spawn(move || work(worker, &scheduler, &done))
    });
    drop(done);
    finished.iter().take(JOBS as usize).for_each(drop);
    println!("{:?}", scheduler.stats().lag);

    scheduler.close()?;
    for worker in workers {
        worker.join().expect("a worker panicked")?;
    }
    Ok(())
}

fn work(worker: u32, scheduler: &Scheduler, done: &mpsc::Sender<()>) -> Result<(), Error> {
    let policy = RetryPolicy::default();
    loop {
        let delivery = match scheduler.recv() {
            Err(Error::Closed) => return Ok(()),
            delivery => delivery?,
        };
        let job = String::from_utf8_lossy(delivery.payload()).into_owned();
        println!(
            "worker {worker}: {job}, attempt {}, {:?} late",
            delivery.attempt(),
            delivery.lag()
        );

        let has_failed = job == "job 3" && delivery.attempt() < 3;
        if !has_failed {
            delivery.ack()?;
        } else if let Retry::Exhausted(delivery) = delivery.retry(&policy)? {
            println!("giving up on {job}");
            delivery.ack()?;
        } else {
            continue;
        }
        done.send(()).expect("the main thread is listening");
    }
}
