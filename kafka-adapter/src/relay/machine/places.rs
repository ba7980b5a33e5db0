//! Finds, during a restore, the cached bundle that a state record replaces or erases.

use std::collections::BTreeMap;
use std::mem;

use tourbillon::{Id, Queue};

use super::bundles::Grave;
use crate::Result;
use crate::relay::format::{Bundle, Entry, TopicId};

/// Where a bundle is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Nowhere,
    /// In a batch that has not been written, so it has no id yet.
    Staged,
    /// With the id of its first record.
    Cached(Id),
}

/// By input topic and length.
#[derive(Debug, Default)]
pub(super) struct Places(BTreeMap<(TopicId, u8), ByOffset>);

/// Sorted. Offsets nearly always come in rising order, so this appends where a hash table would
/// miss the processor's cache.
#[derive(Debug, Default)]
struct ByOffset {
    places: Vec<(i64, Place)>,
    vacant: usize,
}

impl Places {
    pub fn of(cache: &Queue) -> Result<Self> {
        let mut all = Self::default();
        for record in cache.records() {
            let record = record?;
            let entry = Entry::decode(record.payload())?;
            let first = Grave::new(record.id(), &entry).first_id();
            let place = (entry.bundle.first.offset, Place::Cached(first));
            let places = &mut all.like(entry.bundle).places;
            places.extend((places.last() != Some(&place)).then_some(place));
        }
        for like in all.0.values_mut() {
            like.places.sort_by_key(|&(offset, _)| offset);
        }
        Ok(all)
    }

    /// Notes where a bundle is now, and returns where it was.
    pub fn replace(&mut self, bundle: Bundle, place: Place) -> Place {
        self.like(bundle).replace(bundle.first.offset, place)
    }

    pub fn get(&mut self, bundle: Bundle) -> Place {
        let like = self.like(bundle);
        let found = like.search(bundle.first.offset);
        found.map_or(Place::Nowhere, |index| like.places[index].1)
    }

    fn like(&mut self, bundle: Bundle) -> &mut ByOffset {
        let kind = (bundle.first.topic_id, bundle.len);
        self.0.entry(kind).or_default()
    }
}

impl ByOffset {
    fn search(&self, offset: i64) -> Result<usize, usize> {
        match self.places.last() {
            Some(&(last, _)) if last < offset => Err(self.places.len()),
            _ => self.places.binary_search_by_key(&offset, |&(at, _)| at),
        }
    }

    fn replace(&mut self, offset: i64, place: Place) -> Place {
        let was = match self.search(offset) {
            Ok(index) => mem::replace(&mut self.places[index].1, place),
            Err(_) if place == Place::Nowhere => return place,
            Err(index) => {
                self.places.insert(index, (offset, place));
                return Place::Nowhere;
            }
        };
        self.vacant += usize::from(place == Place::Nowhere);
        self.vacant -= usize::from(was == Place::Nowhere);
        if self.vacant > self.places.len() / 2 {
            self.places.retain(|&(_, place)| place != Place::Nowhere);
            self.vacant = 0;
        }
        was
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_map_and_holds_at_most_twice_as_much() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut ours, mut model) = (ByOffset::default(), BTreeMap::new());
        for step in 0..20_000 {
            let offset = step / 4 - random.i64(0..50);
            let (place, was) = match random.u8(..3) {
                0 => {
                    let place = Place::Cached(Id::from_u64(random.u64(..)));
                    (place, model.insert(offset, place))
                }
                _ => (Place::Nowhere, model.remove(&offset)),
            };
            assert_eq!(ours.replace(offset, place), was.unwrap_or(Place::Nowhere));
            assert!(ours.places.len() <= 2 * model.len());
        }
    }
}
