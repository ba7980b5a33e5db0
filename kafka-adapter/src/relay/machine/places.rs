//! Finds, during a restore, the cached record that a state record replaces or erases.

use std::collections::BTreeMap;
use std::mem;

use tourbillon::{Id, Queue};

use crate::Result;
use crate::relay::format::{Entry, Origin, TopicId};

/// Where the record from one origin is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Nowhere,
    /// In a batch that has not been written, so it has no id yet.
    Staged,
    Cached(Id),
}

#[derive(Debug, Default)]
pub(super) struct Places(BTreeMap<TopicId, ByOffset>);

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
            let origin = Entry::decode(record.payload())?.origin;
            let topic = all.0.entry(origin.topic_id).or_default();
            (topic.places).push((origin.offset, Place::Cached(record.id())));
        }
        for topic in all.0.values_mut() {
            topic.places.sort_by_key(|&(offset, _)| offset);
        }
        Ok(all)
    }

    /// Notes where the record from `origin` is now, and returns where it was.
    pub fn replace(&mut self, origin: Origin, place: Place) -> Place {
        let topic = self.0.entry(origin.topic_id).or_default();
        topic.replace(origin.offset, place)
    }
}

impl ByOffset {
    fn replace(&mut self, offset: i64, place: Place) -> Place {
        let found = match self.places.last() {
            Some(&(last, _)) if last < offset => Err(self.places.len()),
            _ => self.places.binary_search_by_key(&offset, |&(at, _)| at),
        };
        let was = match found {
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
