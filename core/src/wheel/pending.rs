//! Which timers are pending: one bit for each, by number of arrival.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;

use crate::prefetch::prefetch;

const PAGE_BITS: u64 = 4_096;

/// This many pages stay in the cache without being prefetched.
const CACHED_PAGES: usize = 512;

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

    /// Counts a pending timer out. Its bit must be [cleared](Self::clear) before the next cancel.
    #[inline]
    pub fn fire(&mut self) {
        self.len -= 1;
    }

    /// Removes a timer, and says whether it was pending.
    #[inline]
    pub fn cancel(&mut self, arrival: u64) -> bool {
        let was_pending = arrival < self.next_arrival.get() && self.clear(arrival);
        self.len -= usize::from(was_pending);
        was_pending
    }

    /// Clears a bit, and says whether it was set.
    #[inline]
    pub fn clear(&mut self, arrival: u64) -> bool {
        let (number, word, bit) = locate(arrival);
        let page = match self.window.get_mut(self.window_index(number)) {
            Some(page) => page.as_mut(),
            None => self.straggler(number),
        };
        let Some(page) = page else { return false };
        let before = page[word];
        page[word] = before & !bit;
        if before == bit && is_blank(page) {
            self.close_page(number);
        }
        before & bit != 0
    }

    /// Asks for a bit that is about to be cleared.
    #[inline]
    pub fn prefetch(&self, arrival: u64) {
        let (number, word, _) = locate(arrival);
        if self.pages > CACHED_PAGES
            && let Some(Some(page)) = self.window.get(self.window_index(number))
        {
            prefetch(&raw const page[word]);
        }
    }

    #[cold]
    fn straggler(&mut self, number: u64) -> Option<&mut Page> {
        self.stragglers.get_mut(&number)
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

#[inline(never)]
fn is_blank(page: &Page) -> bool {
    page.iter().rev().all(|&word| word == 0)
}

/// The page, the word in it and the bit in that.
#[inline]
fn locate(arrival: u64) -> (u64, usize, u64) {
    let word = (arrival % PAGE_BITS / 64) as usize;
    (arrival / PAGE_BITS, word, 1 << (arrival % 64))
}
