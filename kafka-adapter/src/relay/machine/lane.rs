//! A destination's due records, least first.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::mem;

/// A priority queue for items that come in long rising runs, as each cache's due records do. The
/// heap holds the runs, so a pop sifts through a few of them and not through every item.
#[derive(Debug)]
pub(super) struct Lane<T> {
    /// None is empty, and they compare by their first items.
    runs: BinaryHeap<Reverse<VecDeque<T>>>,
    growing: VecDeque<T>,
    len: usize,
}

impl<T: Ord> Lane<T> {
    pub fn new() -> Self {
        Self {
            runs: BinaryHeap::new(),
            growing: VecDeque::new(),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn push(&mut self, item: T) {
        if self.growing.back().is_some_and(|last| *last > item) {
            self.runs.push(Reverse(mem::take(&mut self.growing)));
        }
        self.growing.push_back(item);
        self.len += 1;
    }

    pub fn peek(&self) -> Option<&T> {
        let in_runs = self.runs.peek().and_then(|Reverse(run)| run.front());
        in_runs.into_iter().chain(self.growing.front()).min()
    }

    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        match self.runs.peek_mut() {
            Some(mut run) if self.growing.front().is_none_or(|item| *item > run.0[0]) => {
                match run.0.len() {
                    1 => PeekMut::pop(run).0.pop_front(),
                    _ => run.0.pop_front(),
                }
            }
            _ => self.growing.pop_front(),
        }
    }

    /// Empties it, and gives its memory back.
    pub fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        let Self { runs, growing, .. } = mem::replace(self, Self::new());
        runs.into_iter().flat_map(|Reverse(run)| run).chain(growing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_heap() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut lane, mut model) = (Lane::new(), BinaryHeap::new());
        for step in 0..20_000 {
            if random.u8(..5) < 2 + u8::from(step % 1000 < 400) {
                let item = step - random.i32(0..4).pow(3);
                lane.push(item);
                model.push(Reverse(item));
            } else {
                assert_eq!(lane.pop().map(Reverse), model.pop());
            }
            assert_eq!(lane.peek(), model.peek().map(|Reverse(item)| item));
            assert_eq!(lane.len(), model.len());
        }
    }
}
