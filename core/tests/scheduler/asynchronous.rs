use std::assert_matches;
use std::time::{Duration, SystemTime};

use futures::{FutureExt, StreamExt};
use tokio::time::timeout;
use tourbillon::{Batch, Error, Found, Scheduler};

use crate::{HOUR, MICROSECOND, PATIENCE, Rig, start, unaided};

#[test]
fn every_change_has_an_async_form_that_needs_no_runtime() {
    futures::executor::block_on(async {
        let dir = tempfile::tempdir().unwrap();
        let scheduler = Scheduler::builder().open_async(&dir).await?;
        let later = SystemTime::now() + HOUR;
        let cancelled = scheduler.schedule_at_async(later, "cancelled").await?;
        let moved = scheduler.schedule_after_async(HOUR, "moved").await?;
        let ids = scheduler.schedule_batch_async([(later, "removed")]).await?;
        scheduler
            .schedule_keyed_async("key", later, "keyed")
            .await?;

        assert!(scheduler.cancel_async(cancelled).await?);
        assert_eq!(scheduler.remove_async(ids[0]).await?, Found::Pending);
        assert_eq!(scheduler.cancel_key_async("key").await?, Found::Pending);
        assert_eq!(
            scheduler.reschedule_async(moved, SystemTime::now()).await?,
            Found::Pending
        );
        scheduler.recv_async().await?.ack()?;
        scheduler.sync_async().await?;
        scheduler.close_async().await?;

        let mut batch = Batch::new();
        batch.schedule(later, "refused");
        assert_matches!(scheduler.commit_async(&mut batch).await, Err(Error::Closed));
        assert_eq!((batch.len(), Scheduler::open(&dir)?.len()), (1, 0));
        Ok::<_, Error>(())
    })
    .unwrap();
}

#[tokio::test]
async fn a_receive_that_loses_a_select_loses_no_record() {
    let scheduler = unaided().open("").unwrap();
    let now = SystemTime::now();
    let ids = scheduler
        .schedule_batch((0..300).map(|n| (now + n * 50 * MICROSECOND, [])))
        .unwrap();
    let (mut stream, mut seen) = (scheduler.stream(), Vec::new());
    while seen.len() < ids.len() {
        let delivery = tokio::select! {
            delivery = stream.next() => delivery.unwrap(),
            delivery = scheduler.recv_async() => delivery,
            () = tokio::task::yield_now() => continue,
        };
        let delivery = delivery.unwrap();
        assert!(delivery.attempt() == 1 && delivery.deadline() <= SystemTime::now());
        seen.push(delivery.id());
        delivery.ack().unwrap();
    }
    assert_eq!(seen, ids);
}

#[tokio::test]
async fn a_stream_that_is_no_longer_polled_keeps_no_record_from_other_tasks() {
    let Rig {
        dir: _dir,
        clock,
        scheduler,
    } = Rig::new();
    scheduler.schedule_at(start() + HOUR, "x").unwrap();
    let mut forgotten = scheduler.stream();
    assert!(forgotten.next().now_or_never().is_none());
    let task = tokio::spawn(async move { scheduler.recv_batch_async(5).await.unwrap().len() });
    tokio::task::yield_now().await;
    clock.advance(HOUR);
    assert_eq!(timeout(PATIENCE, task).await.unwrap().unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn streams_share_the_records_and_end_on_close() {
    let scheduler = unaided().open("").unwrap();
    let (acked, mut acks) = futures::channel::mpsc::unbounded();
    let tasks = [(); 4].map(|()| {
        let acked = acked.clone();
        tokio::spawn(scheduler.stream().for_each(move |delivery| {
            delivery.unwrap().ack().unwrap();
            acked.unbounded_send(()).unwrap();
            async {}
        }))
    });
    for n in 0..200 {
        scheduler
            .schedule_after_async(n * MICROSECOND, "x")
            .await
            .unwrap();
        timeout(PATIENCE, acks.next()).await.unwrap();
    }
    scheduler.close_async().await.unwrap();
    for task in tasks {
        timeout(PATIENCE, task).await.unwrap().unwrap();
    }
    assert!(scheduler.is_empty());
}

#[tokio::test]
async fn a_backlog_lets_other_tasks_run() {
    let scheduler = unaided().open("").unwrap();
    scheduler
        .schedule_batch((0..5_000).map(|_| (SystemTime::now() - Duration::from_secs(1), [])))
        .unwrap();
    let observer = scheduler.clone();
    let left = tokio::spawn(async move { observer.len() });
    let deliveries = scheduler.stream().take(5_000);
    deliveries
        .for_each(async |delivery| delivery.unwrap().ack().unwrap())
        .await;
    assert!(left.await.unwrap() > 0);
}

#[tokio::test]
async fn a_loop_over_a_backlog_lets_other_tasks_run() {
    let scheduler = unaided().open("").unwrap();
    for max in [None, Some(100)] {
        let overdue = (SystemTime::UNIX_EPOCH, []);
        scheduler.schedule_batch([overdue; 5_000]).unwrap();
        let observer = scheduler.clone();
        let left = tokio::spawn(async move { observer.len() });
        while !scheduler.is_empty() {
            let deliveries = match max {
                None => vec![scheduler.recv_async().await.unwrap()],
                Some(max) => scheduler.recv_batch_async(max).await.unwrap(),
            };
            deliveries.into_iter().for_each(|due| due.ack().unwrap());
        }
        assert!(left.await.unwrap() > 0);
    }
}

#[tokio::test]
async fn a_change_whose_future_was_dropped_never_undoes_a_later_one() {
    let scheduler = unaided().open("").unwrap();
    // Too large to be committed in place.
    let large = vec![0; 100_000];
    for round in 0..20 {
        let earlier = scheduler.schedule_keyed_async("key", SystemTime::now(), &large);
        futures::FutureExt::now_or_never(earlier);
        match round % 2 {
            0 => scheduler.cancel_key_async("key").await.unwrap(),
            _ => scheduler.cancel_key("key").unwrap(),
        };
        scheduler.sync_async().await.unwrap();
        assert!(scheduler.is_empty());
    }
}
