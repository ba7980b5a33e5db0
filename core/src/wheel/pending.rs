//! Which timers are pending: one bit for each, by number of arrival.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::num::NonZeroU64;

const PAGE_BITS: u64 = 4_096;

/// The bits of fired timers are cleared this many at a time, so that their cache misses overlap.
const FIRED_BATCH: usize = 128;

/// The window may be this many times as long as there are pages. That is an eighth of their size.
const WINDOW_SLACK: usize = 8;

/// A page starts with every bit set, so that adding a timer does not have to touch it.
type Page = Box<[u64; PAGE_BITS as usize / 64]>;

/// Numbers are never reused. Their bits are kept in pages, and a page goes with its last timer,
/// so an old timer keeps one page alive and nothing else.
pub(super) struct Pending {
    /// The recent pages, from number `window_start` on.
    window: VecDeque<Option<Page>>,
    window_start: u64,
    /// Older pages, which would otherwise stretch the window without end.
    stragglers: BTreeMap<u64, Page>,
    pages: usize,
    /// Timers that have fired, and whose bits are still set.
    fired: Vec<NonZeroU64>,
    next_arrival: NonZeroU64,
    len: usize,
}

impl Pending {
    pub fn new() -> Self {
        Self {
            window: VecDeque::new(),
            window_start: 1,
            stragglers: BTreeMap::new(),
            pages: 0,
            fired: Vec::new(),
            next_arrival: const { NonZeroU64::new(PAGE_BITS).unwrap() },
            len: 0,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Numbers a new timer. At a billion a second, the numbers reach 2^63 after 292 years.
    #[inline]
    pub fn add(&mut self) -> NonZeroU64 {
        let arrival = self.next_arrival;
        if arrival.get().is_multiple_of(PAGE_BITS) {
            self.open_page();
        }
        self.next_arrival = arrival.saturating_add(1);
        self.len += 1;
        arrival
    }

    /// Whether a timer that has not fired is still pending.
    #[inline]
    pub fn has(&self, arrival: NonZeroU64) -> bool {
        let (number, word, bit) = locate(arrival.get());
        let page = match self.window.get(self.window_index(number)) {
            Some(page) => page.as_ref(),
            None => self.stragglers.get(&number),
        };
        page.is_some_and(|page| page[word] & bit != 0)
    }

    /// Removes a timer that is known to be pending.
    #[inline]
    pub fn fire(&mut self, arrival: NonZeroU64) {
        self.len -= 1;
        self.fired.push(arrival);
        if self.fired.len() == FIRED_BATCH {
            self.clear_fired();
        }
    }

    /// Removes a timer, and says whether it was pending.
    #[inline]
    pub fn cancel(&mut self, arrival: u64) -> bool {
        if !self.fired.is_empty() {
            self.clear_fired();
        }
        let was_pending = arrival < self.next_arrival.get() && self.clear(arrival);
        self.len -= usize::from(was_pending);
        was_pending
    }

    #[inline(never)]
    fn clear_fired(&mut self) {
        let mut fired = mem::take(&mut self.fired);
        for arrival in fired.drain(..) {
            self.clear(arrival.get());
        }
        self.fired = fired;
    }

    /// Clears a bit, and says whether it was set.
    #[inline]
    fn clear(&mut self, arrival: u64) -> bool {
        let (number, word, bit) = locate(arrival);
        let page = match self.window.get_mut(self.window_index(number)) {
            Some(page) => page.as_mut(),
            None => self.stragglers.get_mut(&number),
        };
        let Some(page) = page else { return false };
        let was_set = page[word] & bit != 0;
        page[word] &= !bit;
        if page[word] == 0 && page.iter().rev().all(|&word| word == 0) {
            self.close_page(number);
        }
        was_set
    }

    /// Where a page is in the window. One before the window gets an index far past its end.
    #[inline]
    fn window_index(&self, number: u64) -> usize {
        usize::try_from(number.wrapping_sub(self.window_start)).unwrap_or(usize::MAX)
    }

    #[cold]
    fn open_page(&mut self) {
        self.window.push_back(Some(Box::new([u64::MAX; _])));
        self.pages += 1;
    }

    #[cold]
    fn close_page(&mut self, number: u64) {
        match self.window.get_mut(self.window_index(number)) {
            Some(page) => *page = None,
            None => drop(self.stragglers.remove(&number)),
        }
        self.pages -= 1;
        let longest = WINDOW_SLACK * (self.pages + 1);
        while self.window.len() > longest || self.window.front().is_some_and(Option::is_none) {
            if let Some(page) = self.window.pop_front().flatten() {
                self.stragglers.insert(self.window_start, page);
            }
            self.window_start += 1;
        }
        if self.window.capacity() > 4 * longest {
            self.window.shrink_to(2 * longest);
        }
    }
}

/// The page, the word in it and the bit in that.
#[inline]
fn locate(arrival: u64) -> (u64, usize, u64) {
    let word = (arrival % PAGE_BITS / 64) as usize;
    (arrival / PAGE_BITS, word, 1 << (arrival % 64))
}
