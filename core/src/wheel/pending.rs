//! Which timers are pending: one bit for each, by number of arrival.

use std::num::NonZeroU64;

use hashbrown::HashTable;

const PAGE_BITS: u64 = 4_096;

/// Numbers are never reused. Their bits are kept in pages, and a page goes with its last timer,
/// so an old timer keeps one page alive and nothing else.
pub(super) struct Pending {
    pages: HashTable<Page>,
    next_arrival: NonZeroU64,
    len: usize,
}

/// A page starts with every bit set, so that adding a timer does not have to touch it.
struct Page {
    number: u64,
    set_bits: u64,
    words: Box<[u64; PAGE_BITS as usize / 64]>,
}

impl Pending {
    pub fn new() -> Self {
        Self {
            pages: HashTable::new(),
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
            self.open_page(arrival.get() / PAGE_BITS);
        }
        self.next_arrival = arrival.saturating_add(1);
        self.len += 1;
        arrival
    }

    #[inline]
    pub fn has(&self, arrival: NonZeroU64) -> bool {
        let (number, word, bit) = locate(arrival.get());
        let page = self.pages.find(hash(number), |page| page.number == number);
        page.is_some_and(|page| page.words[word] & bit != 0)
    }

    /// Removes a timer, and says whether it was pending.
    #[inline]
    pub fn remove(&mut self, arrival: u64) -> bool {
        let (number, word, bit) = locate(arrival);
        let Some(page) = self.pages.find_mut(hash(number), |p| p.number == number) else {
            return false;
        };
        if page.words[word] & bit == 0 || arrival >= self.next_arrival.get() {
            return false;
        }
        page.words[word] &= !bit;
        page.set_bits -= 1;
        if page.set_bits == 0 {
            self.close_page(number);
        }
        self.len -= 1;
        true
    }

    #[cold]
    fn open_page(&mut self, number: u64) {
        let page = Page {
            number,
            set_bits: PAGE_BITS,
            words: Box::new([u64::MAX; _]),
        };
        self.pages
            .insert_unique(hash(number), page, |page| hash(page.number));
    }

    #[cold]
    fn close_page(&mut self, number: u64) {
        if let Ok(page) = self.pages.find_entry(hash(number), |p| p.number == number) {
            page.remove();
        }
        let roomy = 2 * self.pages.len() + 4;
        if self.pages.capacity() > 4 * roomy {
            self.pages.shrink_to(roomy, |page| hash(page.number));
        }
    }
}

/// The page, the word in it and the bit in that.
#[inline]
fn locate(arrival: u64) -> (u64, usize, u64) {
    let word = (arrival % PAGE_BITS / 64) as usize;
    (arrival / PAGE_BITS, word, 1 << (arrival % 64))
}

/// Multiplying by an odd number gives consecutive pages places of their own in the table.
#[inline]
fn hash(page_number: u64) -> u64 {
    page_number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
