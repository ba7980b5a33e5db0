//! The transaction coordinator: fencing, timeouts, and writes that count all together or not at all.

use std::collections::BTreeMap;

use tourbillon_kafka::Message;
use tourbillon_kafka::machines::relay::TRANSACTION_TIMEOUT;

use super::{Cluster, Credentials, Partition};
use crate::world::{SECOND, Time, micros};

/// How often a broker looks for transactions that have timed out.
const SWEEP_US: u64 = 10 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TransactionId(pub u64);

#[derive(Default)]
pub struct Transactions {
    pub(super) open: BTreeMap<TransactionId, Transaction>,
    begun: u64,
}

pub(super) struct Transaction {
    /// Stands for the `transactional.id`.
    owner: u64,
    since_us: u64,
    offsets: Vec<(Partition, i64)>,
    pub writes: Vec<(Partition, Message)>,
}

impl Cluster {
    /// Opens a transaction with the group's offsets in it, unless the group has moved on.
    pub fn begin(
        &mut self,
        owner: u64,
        credentials: Option<Credentials>,
        offsets: Vec<(Partition, i64)>,
        now_us: u64,
    ) -> Option<TransactionId> {
        if !offsets.is_empty() && !self.group.accepts(credentials) {
            return None;
        }
        self.transactions.begun += 1;
        let id = TransactionId(self.transactions.begun);
        let transaction = Transaction {
            owner,
            since_us: now_us,
            offsets,
            writes: Vec::new(),
        };
        self.transactions.open.insert(id, transaction);
        Some(id)
    }

    /// Commits or aborts. Returns false if a timeout or a successor has aborted it already.
    pub fn end(&mut self, id: TransactionId, commits: bool) -> bool {
        let Some(transaction) = self.transactions.open.remove(&id) else {
            return false;
        };
        for (partition, message) in transaction.writes {
            self.log_mut(partition).end_transaction(id, commits);
            if commits {
                self.publish(partition, &message);
            }
        }
        if commits {
            self.group.offsets.extend(transaction.offsets);
        }
        self.has_changed = true;
        true
    }

    /// What a producer's `init_transactions` does to those before it with the same id.
    pub fn fence(&mut self, owner: u64) {
        self.abort_where(|transaction| transaction.owner == owner);
    }

    /// Whether the group's offset is final: no open transaction holds another.
    pub fn is_offset_stable(&self, partition: Partition) -> bool {
        let mut held = self
            .transactions
            .open
            .values()
            .flat_map(|open| &open.offsets);
        held.all(|&(other, _)| other != partition)
    }

    pub(super) fn time_transactions_out(&mut self, time: &mut Time) {
        if self.transactions.open.is_empty() {
            return;
        }
        let swept_us =
            |since_us: u64| (since_us + micros(TRANSACTION_TIMEOUT)).next_multiple_of(SWEEP_US);
        self.abort_where(|transaction| time.reached(swept_us(transaction.since_us)));
    }

    fn abort_where(&mut self, mut test: impl FnMut(&Transaction) -> bool) {
        let doomed = self.transactions.open.iter().filter(|(_, open)| test(open));
        for id in doomed.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.end(id, false);
        }
    }
}
