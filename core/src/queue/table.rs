//! A map from ids to small values that is as dense as an array and regrows only a page at a time.
//!
//! Ids are given out in order, so a page of neighbouring ids starts as a plain array. Once half of
//! it is gone it is packed, and its survivors are found by binary search. Memory thus follows the
//! live records, also when a few old ones stay for years.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use crate::Id;
use crate::prefetch::prefetch_all;

const PAGE_BITS: u32 = 12;
/// Packing a page this short gains nothing.
const SHORTEST_PACKED: usize = 8;
/// How far from its guess a place is looked for first: a cache line either way.
const NEAR: usize = 32;

#[derive(Debug)]
pub(super) struct Table<V> {
    pages: HashMap<u64, Page<V>, FixedState>,
    /// The pages' numbers, for going through them in order.
    numbers: BTreeSet<u64>,
    len: usize,
}

#[derive(Debug)]
struct Page<V> {
    values: Vec<Option<V>>,
    /// Each value's place in the page, ascending. Empty while they run on from `first` with no gap.
    places: Vec<u16>,
    first: u16,
    live: u16,
}

fn split(id: Id) -> (u64, u16) {
    (id.0 >> PAGE_BITS, (id.0 & ((1 << PAGE_BITS) - 1)) as u16)
}

fn join(page: u64, place: u16) -> Id {
    Id(page << PAGE_BITS | u64::from(place))
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self {
            pages: HashMap::default(),
            numbers: BTreeSet::new(),
            len: 0,
        }
    }
}

impl<V> Table<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, id: Id) -> Option<&V> {
        let (number, place) = split(id);
        let page = self.pages.get(&number)?;
        page.values[page.find(place).ok()?].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, id: Id) -> Option<&mut V> {
        let (number, place) = split(id);
        let page = self.pages.get_mut(&number)?;
        let index = page.find(place).ok()?;
        page.values[index].as_mut()
    }

    /// Has the processor fetch what it takes to find the value of `id`.
    #[inline]
    pub fn prefetch_place(&self, id: Id) {
        let (number, place) = split(id);
        if let Some(page) = self.pages.get(&number)
            && !page.places.is_empty()
        {
            prefetch_all(&page.places[page.near(place)]);
        }
    }

    /// Has the processor fetch the value of `id`.
    #[inline]
    pub fn prefetch(&self, id: Id) {
        let (number, place) = split(id);
        if let Some(page) = self.pages.get(&number)
            && let Ok(index) = page.find(place)
        {
            prefetch_all(&page.values[index..=index]);
        }
    }

    /// Returns the value that was there before.
    #[inline]
    pub fn insert(&mut self, id: Id, value: V) -> Option<V> {
        let (number, place) = split(id);
        let page = self.pages.entry(number).or_insert_with(|| {
            self.numbers.insert(number);
            Page::at(place)
        });
        let before = page.insert(place, value);
        self.len += usize::from(before.is_none());
        before
    }

    #[inline]
    pub fn remove_if(&mut self, id: Id, wanted: impl FnOnce(&V) -> bool) -> Option<V> {
        let (number, place) = split(id);
        let page = self.pages.get_mut(&number)?;
        let index = page.find(place).ok()?;
        let value = page.values[index].take_if(|value| wanted(value))?;
        self.len -= 1;
        page.live -= 1;
        if page.live == 0 {
            self.pages.remove(&number);
            self.numbers.remove(&number);
        } else if page.values.len() >= SHORTEST_PACKED.max(2 * usize::from(page.live)) {
            page.pack();
        }
        Some(value)
    }

    /// The entries from `start` on, by id.
    pub fn iter_from(&self, start: Id) -> impl Iterator<Item = (Id, &V)> {
        let (start_page, start_place) = split(start);
        self.numbers.range(start_page..).flat_map(move |&number| {
            let page = &self.pages[&number];
            let place = if number == start_page { start_place } else { 0 };
            let skipped = page.find(place).unwrap_or_else(|index| index);
            (skipped..page.values.len())
                .filter_map(move |i| Some((join(number, page.place(i)), page.values[i].as_ref()?)))
        })
    }

    /// Visits every entry, by id.
    pub fn for_each_mut(&mut self, mut visit: impl FnMut(Id, &mut V)) {
        for &number in &self.numbers {
            let page = self.pages.get_mut(&number).expect("it is listed");
            for index in 0..page.values.len() {
                let id = join(number, page.place(index));
                if let Some(value) = &mut page.values[index] {
                    visit(id, value);
                }
            }
        }
    }
}

impl<V> Page<V> {
    fn at(first: u16) -> Self {
        Self {
            values: Vec::new(),
            places: Vec::new(),
            first,
            live: 0,
        }
    }

    /// The index of `place`, or else the index that it would get.
    #[inline]
    fn find(&self, place: u16) -> Result<usize, usize> {
        if !self.places.is_empty() {
            let near = self.near(place);
            if let Ok(index) = self.places[near.clone()].binary_search(&place) {
                return Ok(near.start + index);
            }
            return self.places.binary_search(&place);
        }
        match place.checked_sub(self.first).map(usize::from) {
            Some(index) if index < self.values.len() => Ok(index),
            Some(_) => Err(self.values.len()),
            None => Err(0),
        }
    }

    /// Where a packed page probably lists `place`. Survivors are usually spread evenly.
    #[inline]
    fn near(&self, place: u16) -> Range<usize> {
        let guess = (usize::from(place) * self.places.len()) >> PAGE_BITS;
        guess.saturating_sub(NEAR)..(guess + NEAR).min(self.places.len())
    }

    #[inline]
    fn place(&self, index: usize) -> u16 {
        let listed = self.places.get(index).copied();
        listed.unwrap_or(self.first + index as u16)
    }

    #[inline]
    fn insert(&mut self, place: u16, value: V) -> Option<V> {
        let len = self.values.len();
        let before = match self.find(place) {
            Ok(index) => self.values[index].replace(value),
            Err(_) if self.places.is_empty() && place == self.first + len as u16 => {
                self.values.push(Some(value));
                None
            }
            Err(index) => {
                if self.places.is_empty() {
                    self.places.extend(self.first..self.first + len as u16);
                }
                self.places.insert(index, place);
                self.values.insert(index, Some(value));
                None
            }
        };
        self.live += u16::from(before.is_none());
        before
    }

    #[cold]
    fn pack(&mut self) {
        let mut packed = Self::at(0);
        packed.values.reserve_exact(self.live.into());
        packed.places.reserve_exact(self.live.into());
        packed.live = self.live;
        for index in 0..self.values.len() {
            if let Some(value) = self.values[index].take() {
                packed.places.push(self.place(index));
                packed.values.push(Some(value));
            }
        }
        *self = packed;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_an_ordered_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut model) = (Table::default(), BTreeMap::new());
        let mut next = 1;
        for step in 0..120_000 {
            let old = Id(random.u64(..next + 9));
            let is_growing = step / 20_000 % 2 == 0;
            match random.u8(..100) {
                0 if step > 60_000 => assert_eq!(table.insert(old, step), model.insert(old, step)),
                1..70 if is_growing => {
                    next += 1 + u64::from(random.u16(..5_000) == 0);
                    assert_eq!(table.insert(Id(next), step), model.insert(Id(next), step));
                }
                70..75 => {
                    let expected = model.range(old..).map(|(id, value)| (*id, value));
                    assert!(table.iter_from(old).take(3).eq(expected.take(3)));
                }
                _ => assert_eq!(table.remove_if(old, |_| true), model.remove(&old)),
            }
            assert_eq!(
                (table.get(old), table.len()),
                (model.get(&old), model.len())
            );
        }
        assert!(table.pages.values().any(|page| !page.places.is_empty()));
    }

    #[test]
    fn a_few_survivors_do_not_pin_their_pages() {
        let mut table = Table::default();
        (0..100_000).for_each(|id| assert_eq!(table.insert(Id(id), id), None));
        for id in (0..100_000).filter(|id| id % 100 != 0) {
            table.remove_if(Id(id), |_| true);
        }
        let slots: usize = table
            .pages
            .values()
            .map(|page| page.values.capacity())
            .sum();
        assert!(slots <= 2 * table.len(), "{slots} slots");
    }
}
