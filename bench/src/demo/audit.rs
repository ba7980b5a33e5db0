//! Holds what came back against what was sent.

use std::hash::BuildHasher;

use anyhow::{Result, bail, ensure};
use foldhash::quality::FixedState;

/// A record, as its sender or its receiver saw it.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub id: u64,
    pub deadline_us: u64,
    pub digest: u64,
    /// When its scheduling was confirmed, or when it was received.
    pub at_ns: u64,
}

pub fn digest(payload: &[u8]) -> u64 {
    FixedState::default().hash_one(payload)
}

/// Checks that each record came back once, intact, never early and in order.
///
/// `sent` is in order of arrival, in which ids grow. `received` is from a single receiver.
pub fn check(sent: &[Sighting], received: &[Sighting]) -> Result<()> {
    let mut came = vec![false; sent.len()];
    let mut order = Order::default();
    for record in received {
        let id = record.id;
        let Ok(index) = sent.binary_search_by_key(&id, |sent| sent.id) else {
            bail!("record {id} was never scheduled");
        };
        let original = &sent[index];
        ensure!(!came[index], "record {id} came twice");
        came[index] = true;
        let intact = (record.deadline_us, record.digest) == (original.deadline_us, original.digest);
        ensure!(intact, "record {id} came back changed");
        ensure!(
            record.at_ns >= record.deadline_us * 1000,
            "record {id} came early"
        );
        order.check(record, original.at_ns)?;
    }
    let lost = sent.len() - received.len();
    ensure!(
        lost == 0,
        "{lost} of {} records never came back",
        sent.len()
    );
    Ok(())
}

/// Order is promised among records that are pending together: one that is scheduled late may
/// follow records with later deadlines.
#[derive(Default)]
struct Order {
    /// Deliveries that nothing greater has followed: (deadline, id), and when it was still pending.
    peaks: Vec<((u64, u64), u64)>,
    last_received_ns: u64,
}

impl Order {
    fn check(&mut self, record: &Sighting, confirmed_ns: u64) -> Result<()> {
        let place = (record.deadline_us, record.id);
        while self.peaks.pop_if(|(earlier, _)| *earlier < place).is_some() {}
        // The latest of the greater deliveries was pending the longest, so it alone needs a look.
        if let Some(&((_, ahead), pending_ns)) = self.peaks.last() {
            let id = record.id;
            ensure!(
                confirmed_ns >= pending_ns,
                "record {id} came out of order, after {ahead}"
            );
        }
        let pending_ns = self.last_received_ns.max(record.deadline_us * 1000);
        self.peaks.push((place, pending_ns));
        self.last_received_ns = record.at_ns;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sighting(id: u64, deadline_us: u64, at_us: u64) -> Sighting {
        let digest = digest(&id.to_le_bytes());
        Sighting {
            id,
            deadline_us,
            digest,
            at_ns: at_us * 1000,
        }
    }

    /// What the audit says once `spoil` has had a faultless run's deliveries.
    fn verdict(spoil: impl FnOnce(&mut Vec<Sighting>)) -> String {
        let sent = [sighting(1, 20, 0), sighting(2, 10, 0), sighting(3, 20, 0)];
        let mut received = vec![
            sighting(2, 10, 30),
            sighting(1, 20, 30),
            sighting(3, 20, 30),
        ];
        spoil(&mut received);
        check(&sent, &received).map_or_else(|error| error.to_string(), |()| "passed".into())
    }

    #[test]
    fn a_faultless_run_passes() {
        assert_eq!(verdict(|_| ()), "passed");
    }

    #[test]
    fn a_lost_doubled_or_invented_record_fails() {
        assert_eq!(
            verdict(|all| all.truncate(2)),
            "1 of 3 records never came back"
        );
        assert_eq!(verdict(|all| all[2] = all[1]), "record 1 came twice");
        assert_eq!(verdict(|all| all[2].id = 9), "record 9 was never scheduled");
    }

    #[test]
    fn a_changed_payload_or_deadline_fails() {
        assert_eq!(
            verdict(|all| all[0].digest = digest(b"x")),
            "record 2 came back changed"
        );
        assert_eq!(
            verdict(|all| all[0].deadline_us -= 1),
            "record 2 came back changed"
        );
    }

    #[test]
    fn a_nanosecond_early_fails() {
        assert_eq!(verdict(|all| all[0].at_ns = 9_999), "record 2 came early");
        assert_eq!(verdict(|all| all[0].at_ns = 10_000), "passed");
    }

    #[test]
    fn overtaking_by_deadline_or_by_arrival_fails() {
        assert_eq!(
            verdict(|all| all.swap(0, 1)),
            "record 2 came out of order, after 1"
        );
        assert_eq!(
            verdict(|all| all.swap(1, 2)),
            "record 1 came out of order, after 3"
        );
    }

    #[test]
    fn a_record_scheduled_late_may_follow_later_deadlines() {
        let sent = [sighting(1, 20, 0), sighting(2, 10, 25)];
        check(&sent, &[sighting(1, 20, 21), sighting(2, 10, 26)]).unwrap();
    }
}
