//! Decides what goes into a round.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::arrival::stub;
use super::bundles::{Grave, Pack, bury, pack};
use super::destination::{Destination, Fit, Load, Parcel};
use super::ids::Print;
use super::intake::Intake;
use super::ownership::Slot;
use super::partition::{Chores, Partition};
use super::round::{Body, Change, Dispatch, Round};
use super::{Capacity, Machine, Room, Rules, Tenure};
use crate::Result;
use crate::relay::format::{Bundle, Entry, Part, Task};

/// The most input that one round accepts. It bounds how long a burst can hold up a due record.
const INTAKE: Room = Room {
    records: 20_000,
    bytes: 4 << 20,
};

/// What the machine remembers of a round until its outcome is known.
#[derive(Debug, Default)]
pub(super) struct Books {
    pub planned_us: u64,
    pub is_trial: bool,
    /// The earliest deadline among its cached records.
    pub oldest_us: Option<u64>,
    /// The input partitions that it touches.
    pub shares: BTreeMap<i32, Share>,
    pub loads: BTreeMap<Arc<str>, Load>,
}

#[derive(Debug)]
pub(super) struct Share {
    pub tenure: Tenure,
    pub chores: Option<Chores>,
}

#[derive(Debug, Default)]
struct Draft {
    books: Books,
    room: Room,
    /// How many more records the rate allows.
    permits: usize,
    dispatches: Vec<Dispatch>,
    changes: Vec<(i32, Change)>,
    graves: BTreeMap<i32, Vec<Grave>>,
    offsets: BTreeMap<i32, i64>,
    /// Failures of caches, which are dealt with once the round is whole.
    troubles: BTreeMap<i32, crate::Error>,
}

impl Draft {
    fn load(&self, topic: &str) -> Load {
        self.books.loads.get(topic).copied().unwrap_or_default()
    }

    /// How many more records may go to `topic`.
    fn vacancies(&self, topic: &str, rules: &Rules) -> usize {
        match self.room.is_spent() {
            true => 0,
            false if rules.is_metered(topic) => self.room.records.min(self.permits),
            false => self.room.records,
        }
    }

    /// Returns what the round now carries to `topic`.
    fn add(&mut self, dispatch: Dispatch, topic: &Arc<str>, bytes: usize, rules: &Rules) -> Load {
        self.permits -= usize::from(rules.is_metered(topic));
        let writes = dispatch.fan_out.max(1) as usize;
        self.room.spend(writes, bytes * writes);
        let load = self.books.loads.entry(topic.clone()).or_default();
        load.records += 1;
        load.bytes += bytes;
        self.dispatches.push(dispatch);
        *load
    }

    fn share(&mut self, tenure: Tenure) -> &mut Share {
        let share = self.books.shares.entry(tenure.partition);
        share.or_insert(Share {
            tenure,
            chores: None,
        })
    }
}

impl Machine {
    /// The next round, if there is anything to write.
    pub(super) fn plan(&mut self, room: Room, permits: usize) -> Result<Option<Round>> {
        let mut draft = Draft {
            room,
            permits,
            ..Draft::default()
        };
        // Trials and shared rounds take turns, so that neither starves the other.
        let steps: [fn(&mut Self, &mut Draft); 2] = match self.last_was_trial {
            true => [Self::plan_shared, Self::plan_trial],
            false => [Self::plan_trial, Self::plan_shared],
        };
        // A partition's first write goes without deliveries, in case it fails.
        self.plan_bookkeeping(&mut draft, |partition| !partition.is_claimed);
        for step in steps {
            if draft.books.shares.is_empty() {
                step(self, &mut draft);
            }
        }
        if let Some(limiter) = &mut self.limiter {
            limiter.take(permits - draft.permits);
        }
        self.seal(draft)
    }

    /// A round with nothing but what earlier rounds left to write to the state topic.
    pub(super) fn plan_closing(&mut self) -> Result<Option<Round>> {
        let mut draft = Draft::default();
        self.plan_bookkeeping(&mut draft, Partition::is_in_arrears);
        self.seal(draft)
    }

    fn plan_bookkeeping(&mut self, draft: &mut Draft, needs_it: fn(&Partition) -> bool) {
        let needy = self.partitions().filter(|(_, running)| needs_it(running));
        let needy = needy.map(|(tenure, running)| (tenure, running.held_back));
        for (tenure, records) in needy.collect::<Vec<_>>() {
            let bytes = usize::MAX;
            self.plan_chores(draft, tenure, Room { records, bytes });
        }
    }

    fn plan_trial(&mut self, draft: &mut Draft) {
        let steady_us = self.time.steady_us;
        let has_room = |topic: &&Destination| draft.vacancies(&topic.name, &self.rules) > 0;
        let ready = self
            .destinations
            .busy()
            .filter(has_room)
            .filter_map(|topic| {
                let trial = topic.on_trial(steady_us)?;
                Some((topic.oldest_us()?, topic.name.clone(), trial))
            });
        if let Some((_, topic, (capacity, size))) = ready.min_by_key(|ready| ready.0) {
            draft.books.is_trial = true;
            self.draw(draft, &topic, capacity, size);
            draft.books.is_trial = !draft.dispatches.is_empty();
        }
    }

    fn plan_shared(&mut self, draft: &mut Draft) {
        let steady_us = self.time.steady_us;
        let open = self.destinations.busy().filter_map(|topic| {
            Some((
                topic.oldest_us()?,
                topic.name.clone(),
                topic.open(steady_us)?,
            ))
        });
        let mut open: Vec<_> = open.collect();
        open.sort_by_key(|open| open.0);
        for (done, (_, topic, capacity)) in open.iter().enumerate() {
            let fair = draft
                .vacancies(topic, &self.rules)
                .div_ceil(open.len() - done);
            self.draw(draft, topic, *capacity, fair);
        }
        // A transaction costs the same with the chores in it. Separate writes do not.
        let rides = self.rules.is_transactional() && !draft.dispatches.is_empty();
        if rides || self.chores_at_us().is_some_and(|at_us| at_us <= steady_us) {
            self.plan_all_chores(draft);
        }
    }

    fn plan_all_chores(&mut self, draft: &mut Draft) {
        let with_input = self.partitions().filter(|(_, run)| !run.inbox.is_empty());
        let room = INTAKE.shrunk(self.shrinks).split(with_input.count());
        let tenures = self.partitions().map(|(tenure, _)| tenure);
        for tenure in tenures.collect::<Vec<_>>() {
            self.plan_chores(draft, tenure, room);
        }
    }

    /// Takes up to `most` records from the front of a lane.
    fn draw(&mut self, draft: &mut Draft, topic: &Arc<str>, capacity: Capacity, most: usize) {
        let mut rejected = Vec::new();
        let is_error_topic = *topic == self.rules.error_topic;
        let lane = self.destinations.get(topic);
        let mut load = Load::default();
        while load.records < most && draft.vacancies(topic, &self.rules) > 0 {
            let Some(parcel) = lane.pop(self.time.wall_us) else {
                break;
            };
            let Some(slot) = self.slots.get(&parcel.partition) else {
                continue;
            };
            let dispatch = match fetch(&parcel, slot, capacity, &self.rules) {
                Ok(Some(dispatch)) => dispatch,
                Ok(None) => continue,
                Err(trouble) => {
                    draft.troubles.insert(parcel.partition, trouble);
                    continue;
                }
            };
            let Some(entry) = dispatch.entry() else {
                continue;
            };
            let is_first_on_trial = draft.books.is_trial && load.records == 0;
            let (bytes, is_last) = match lane.fit(&entry, capacity, load, &self.rules) {
                Fit::Yes(bytes) => (bytes, false),
                Fit::Alone(bytes) if is_first_on_trial => (bytes, true),
                Fit::Beyond(partition) => {
                    lane.doubt(parcel, partition);
                    continue;
                }
                Fit::Never(cause) => {
                    rejected.push(refuse(parcel, &entry, cause, is_error_topic));
                    continue;
                }
                fit @ (Fit::Alone(_) | Fit::Full) => {
                    hold_back(lane, parcel, &fit);
                    break;
                }
            };
            if self.rules.is_transactional() {
                let graves = draft.graves.entry(parcel.partition).or_default();
                graves.push(Grave::new(parcel.id, &entry));
            }
            let oldest_us = draft.books.oldest_us.get_or_insert(parcel.deadline_us);
            *oldest_us = parcel.deadline_us.min(*oldest_us);
            draft.share(slot.tenure);
            load = draft.add(dispatch, topic, bytes, &self.rules);
            if is_last {
                break;
            }
        }
        for parcel in rejected {
            self.destinations.reject(parcel);
        }
    }

    fn plan_chores(&mut self, draft: &mut Draft, tenure: Tenure, room: Room) {
        let (number, steady_us) = (tenure.partition, self.time.steady_us);
        let input = self.rules.input_topic.clone();
        let (seed, is_transactional) = (self.rules.seed, self.rules.is_transactional());
        let Some(partition) = self.running(tenure) else {
            return;
        };
        if !partition.start_chores(steady_us) {
            return;
        }
        let intake = match Intake::new(partition, room, seed) {
            Ok(intake) => intake,
            Err(trouble) => {
                draft.troubles.insert(number, trouble);
                return;
            }
        };
        let delivered = mem::take(&mut partition.delivered);
        let graves = draft.graves.entry(number).or_default();
        graves.extend(intake.removed.values().map(|gone| gone.grave));
        graves.extend(&delivered);
        if !is_transactional {
            // An earlier try may have left a state record for an arrival that is now superseded.
            let taken = partition.inbox.iter().zip(&intake.lives);
            for (arrival, _) in taken.filter(|(_, lives)| !**lives) {
                let bundle = Bundle::of_one(partition.origin(arrival.offset));
                let erase = Change::Erase(bundle, Part::Records);
                draft.changes.push((number, erase));
            }
        }
        // Without a transaction, progress may cover only what earlier rounds have stored.
        let next_offset = match is_transactional {
            true => intake.next_offset,
            false => partition.accepted_to,
        };
        let reports = next_offset != partition.reported_to || partition.needs_refresh(steady_us);
        let progress =
            reports.then(|| Change::Progress(partition.progress(next_offset).encode(&input)));
        if reports && !is_transactional {
            partition.reported_to = next_offset;
        }
        let leaves_input = partition.inbox.len() > intake.lives.len();
        let stored = self.send_due_arrivals(draft, tenure, &intake);
        let stores = stored.iter().cloned().map(Change::Store);
        let changes = stores.chain(progress);
        draft.changes.extend(changes.map(|change| (number, change)));
        draft
            .offsets
            .extend(reports.then_some((number, next_offset)));
        draft.share(tenure).chores = Some(Chores {
            intake,
            stored,
            buried: delivered.iter().map(|grave| grave.id).collect(),
            leaves_input,
        });
    }

    /// Dispatches the arrivals that are due and have nothing to wait for. Returns the others,
    /// which need a state record.
    fn send_due_arrivals(
        &mut self,
        draft: &mut Draft,
        tenure: Tenure,
        intake: &Intake,
    ) -> Vec<Arc<Pack>> {
        let (number, time) = (tenure.partition, self.time);
        let Some(partition) = self.slots.get(&number).and_then(|slot| slot.running()) else {
            return Vec::new();
        };
        let inbox = &partition.inbox;
        let mut stays = intake.lives.clone();
        let may_go = |&index: &usize| {
            partition.is_drained && stays[index] && inbox[index].deadline_us <= time.wall_us
        };
        let mut due: Vec<_> = (0..stays.len()).filter(may_go).collect();
        due.sort_by_key(|&index| inbox[index].deadline_us);
        for index in due {
            let bytes = &inbox[index].entry;
            let Some(entry) = Entry::decode(bytes).ok().filter(|e| e.id().is_none()) else {
                continue;
            };
            let lane = self.destinations.get(self.rules.topic_for(entry.task));
            let is_clear = lane.queued() == 0 && draft.vacancies(&lane.name, &self.rules) > 0;
            // Once one is stored the rest are too, or they would overtake it.
            let Some(capacity) = lane.open(time.steady_us).filter(|_| is_clear) else {
                break;
            };
            let load = draft.load(&lane.name);
            let Fit::Yes(size) = lane.fit(&entry, capacity, load, &self.rules) else {
                break;
            };
            let dispatch = Dispatch {
                partition: number,
                id: None,
                body: Body::Loose(bytes.clone()),
                print: None,
                rejection: None,
                fan_out: fan_out(&entry, capacity),
            };
            draft.add(dispatch, &lane.name, size, &self.rules);
            stays[index] = false;
        }
        let stored = inbox.iter().zip(stays).filter(|(_, stays)| *stays);
        let stored: Vec<_> = stored.map(|(arrival, _)| arrival).collect();
        pack(&stored, partition, time.wall_us)
    }

    fn seal(&mut self, mut draft: Draft) -> Result<Option<Round>> {
        let mut changes = Vec::new();
        for (tenure, partition) in self.partitions() {
            let graves = draft.graves.remove(&tenure.partition).unwrap_or_default();
            let erasures = bury(graves, &partition.cache).into_iter();
            changes.extend(erasures.map(|change| (tenure.partition, change)));
            // A transaction is fenced only for the partitions whose offsets it carries.
            if self.rules.is_transactional() && draft.books.shares.contains_key(&tenure.partition) {
                let offset = draft.offsets.entry(tenure.partition);
                offset.or_insert(partition.accepted_to);
            }
        }
        for (number, trouble) in draft.troubles {
            self.guard::<()>(number, Err(trouble))?;
        }
        let mut books = draft.books;
        if books.shares.is_empty() {
            return Ok(None);
        }
        books.planned_us = self.time.wall_us;
        self.last_was_trial = books.is_trial;
        for topic in books.loads.keys() {
            self.destinations.get(topic).start_round();
        }
        // Erasures go first, since a key may be stored again. Writes to one partition are cheaper
        // together, and the sort keeps their order.
        changes.append(&mut draft.changes);
        changes.sort_by_key(|&(partition, _)| partition);
        self.rounds += 1;
        self.flights.insert(self.rounds, books);
        Ok(Some(Round {
            number: self.rounds,
            offsets: draft.offsets.into_iter().collect(),
            rules: self.rules.clone(),
            dispatches: draft.dispatches,
            changes,
        }))
    }
}

/// Sends a record that its topic will not take one step further down.
pub(super) fn refuse(
    parcel: Parcel,
    entry: &Entry<'_>,
    cause: String,
    by_error_topic: bool,
) -> Parcel {
    match entry.task {
        Task::Reject { cause: first } if by_error_topic => parcel.reject(first.into(), true),
        _ => parcel.reject(cause, false),
    }
}

fn hold_back(lane: &mut Destination, parcel: Parcel, fit: &Fit) {
    lane.push(parcel);
    if matches!(fit, Fit::Alone(_)) {
        lane.start_trial(1);
    }
}

/// Reads a parcel's record from its cache. `None` if it has been cancelled.
fn fetch(
    parcel: &Parcel,
    slot: &Slot,
    capacity: Capacity,
    rules: &Rules,
) -> Result<Option<Dispatch>> {
    let record = slot.running().map(|running| running.cache.get(parcel.id));
    let Some(record) = record.transpose()?.flatten() else {
        return Ok(None);
    };
    let entry = Entry::decode(record.payload())?;
    let (print, fan_out) = (Print::of(&entry, rules.seed), fan_out(&entry, capacity));
    let body = match &parcel.rejection {
        Some(rejection) if rejection.as_stub => {
            Body::Loose(stub(&entry, parcel.partition, &rejection.cause, rules))
        }
        _ => Body::Cached(record),
    };
    Ok(Some(Dispatch {
        partition: parcel.partition,
        id: Some(parcel.id),
        body,
        print,
        rejection: parcel.rejection.clone(),
        fan_out,
    }))
}

fn fan_out(entry: &Entry<'_>, capacity: Capacity) -> i32 {
    match entry.task {
        Task::CopyCancel { .. } => capacity.partitions,
        Task::Deliver { .. } | Task::Reject { .. } => 1,
    }
}
