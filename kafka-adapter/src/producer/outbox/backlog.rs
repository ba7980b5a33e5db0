use std::collections::VecDeque;

use tourbillon::Id;

/// Room that an empty backlog keeps. What an outage took beyond it is given back.
const KEPT_CAPACITY: usize = 1 << 14;

/// A record that is due. Its bytes stay in the log.
#[derive(Clone, Copy, Debug)]
pub(super) struct Due {
    pub id: Id,
    pub since_us: u64,
    pub is_timed: bool,
}

impl Due {
    /// Whether the clock has stepped back to before its deadline.
    pub fn is_premature(&self, now_us: u64) -> bool {
        self.is_timed && self.since_us > now_us
    }
}

/// The due records of one topic that are not with the broker, in the order to send them.
#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// Taken out before and put back, so ahead of the rest.
    returned: VecDeque<Due>,
    /// In the order of their calls, which is not that of their times after a clock step.
    immediate: VecDeque<Due>,
    timed: VecDeque<Due>,
}

impl Backlog {
    pub fn push(&mut self, due: Due) {
        if due.is_timed {
            &mut self.timed
        } else {
            &mut self.immediate
        }
        .push_back(due);
    }

    pub fn put_back(&mut self, due: Due) {
        self.returned.push_front(due);
    }

    pub fn pop(&mut self) -> Option<Due> {
        let order = |due: &Due| (due.since_us, due.id);
        let next = match (self.immediate.front(), self.timed.front()) {
            _ if !self.returned.is_empty() => &mut self.returned,
            (Some(immediate), Some(timed)) if order(timed) < order(immediate) => &mut self.timed,
            (Some(_), _) => &mut self.immediate,
            (None, _) => &mut self.timed,
        };
        let due = next.pop_front();
        if next.is_empty() {
            next.shrink_to(KEPT_CAPACITY);
        }
        due
    }

    pub fn remove_premature(&mut self, now_us: u64, mut removed: impl FnMut(Due)) {
        for line in [&mut self.returned, &mut self.timed] {
            line.retain(|due| {
                let is_premature = due.is_premature(now_us);
                if is_premature {
                    removed(*due);
                }
                !is_premature
            });
        }
    }

    pub fn len(&self) -> usize {
        self.returned.len() + self.immediate.len() + self.timed.len()
    }

    /// The records that could be next.
    pub fn heads(&self) -> impl Iterator<Item = &Due> {
        [&self.returned, &self.immediate, &self.timed]
            .into_iter()
            .filter_map(VecDeque::front)
    }
}
