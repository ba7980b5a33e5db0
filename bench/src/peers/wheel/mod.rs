//! The wheel against other timer structures, on a simulated clock.

mod exact;
mod laps;
mod race;
mod ticking;
mod workload;

use anyhow::Result;
use tourbillon::Wheel;

use crate::frame::{Goal, HeapMeter, Row, Suite, Unit, format_count, interleave};
use exact::{Heap, Map};
use race::{Entrant, Race};
use ticking::{Hashed, Nexus, Slab, Tokio};
use workload::{Delays, HOUR_US, MINUTE_US, Workload};

const OURS: Entrant = Entrant::of::<Wheel<u64>>("Tourbillon");
const HEAP: Entrant = Entrant::of::<Heap>("BinaryHeap");
const MAP: Entrant = Entrant::of::<Map>("BTreeMap");
const HASHED_US: Entrant = Entrant::of::<Hashed<1>>("hierarchical_hash_wheel_timer (µs)");
const HASHED_MS: Entrant = Entrant::of::<Hashed<1_000>>("hierarchical_hash_wheel_timer (ms)");
const TOKIO: Entrant = Entrant::of::<Tokio>("DelayQueue");
const SLAB: Entrant = Entrant::of::<Slab>("slab-wheel");
const NEXUS: Entrant = Entrant::of::<Nexus>("nexus-timer");

const MILLION: usize = 1_000_000;

pub fn run(suite: &mut Suite) -> Result<()> {
    for (name, count) in [("1m", MILLION), ("10m", 10 * MILLION)] {
        for (span, span_us) in [("60s", MINUTE_US), ("1h", HOUR_US)] {
            for cancelled in [0, 90] {
                suite.case(&format!("wheel/{name}/{span}/{cancelled}"), |suite| {
                    uniform(suite, count, span_us, cancelled)
                })?;
            }
        }
    }
    suite.case("wheel/small", small)?;
    suite.case("wheel/longest-call", longest_call)?;
    suite.case("wheel/memory", memory)?;
    for (name, delays, cancelled) in [
        ("uniform", Delays::Within(MINUTE_US), 0),
        ("instant", Delays::OneInstant, 0),
        ("fixed", Delays::Fixed, 0),
        ("heavy-tailed", Delays::HeavyTailed, 0),
        ("descending", Delays::Descending, 0),
        ("cancelled", Delays::Within(MINUTE_US), 99),
    ] {
        suite.case(&format!("wheel/shape/{name}"), |suite| {
            shape(suite, MILLION, delays, cancelled)
        })?;
    }
    suite.case("wheel/shape/ten", ten)?;
    suite.case("wheel/50m", |suite| {
        shape(suite, 50 * MILLION, Delays::Within(MINUTE_US), 0)
    })?;
    suite.case("wheel/flat", flat)
}

fn uniform(suite: &mut Suite, count: usize, span_us: u64, cancelled: usize) -> Result<()> {
    let count = suite.size(count, 20_000);
    let workload = Workload::new(count, Delays::Within(span_us), cancelled);
    let peers = [HEAP, MAP, HASHED_US, TOKIO, SLAB, NEXUS];
    let row = judge(suite, Race::FillAndDrain, &workload, &peers, &[HASHED_MS])?;
    suite.add(row.goal(Goal::Times(3.0)));
    Ok(())
}

fn shape(suite: &mut Suite, count: usize, delays: Delays, cancelled: usize) -> Result<()> {
    let workload = Workload::new(suite.size(count, 20_000), delays, cancelled);
    let peers = [HASHED_MS, TOKIO, SLAB, NEXUS];
    let row = judge(suite, Race::FillAndDrain, &workload, &peers, &[])?;
    suite.add(row.goal(Goal::Times(1.0)));
    Ok(())
}

/// `DelayQueue` is left out: moving its paused clock would be most of its figure.
fn ten(suite: &mut Suite) -> Result<()> {
    let workload = Workload::new(suite.size(20_000, 200), Delays::Within(MINUTE_US), 0);
    for race in [Race::Refill(10), Race::Steady(10)] {
        let row = judge(suite, race, &workload, &[HASHED_MS, SLAB, NEXUS], &[HEAP])?;
        suite.add(row.goal(Goal::Times(1.0)));
    }
    Ok(())
}

fn flat(suite: &mut Suite) -> Result<()> {
    let counts = suite.size([MILLION, 50 * MILLION], [20_000, 100_000]);
    let workloads = counts.map(|count| Workload::new(count, Delays::Within(MINUTE_US), 0));
    let _warm = workloads[1].warm_heap();
    let times_ns = interleave(suite.rounds(), &workloads, |workload| {
        Ok([OURS.run(Race::FillAndDrain, workload)?])
    })?;
    let [few, many] = counts.map(|count| format_count(count as f64));
    let path = format!("Wheel, flat cost: each of {many} timers");
    let row = Row::new(path, Unit::Nanoseconds, times_ns[1][0]);
    let row = row.against(format!("each of {few}"), times_ns[0][0]);
    suite.add(row.goal(Goal::Times(0.8)));
    Ok(())
}

fn small(suite: &mut Suite) -> Result<()> {
    let workload = Workload::new(suite.size(MILLION, 20_000), Delays::Within(MINUTE_US), 0);
    for pending in [100, 10_000] {
        for race in [Race::Refill(pending), Race::Steady(pending)] {
            let row = judge(suite, race, &workload, &[HEAP], &[])?;
            suite.add(row.goal(Goal::Times(1.0)));
        }
    }
    Ok(())
}

fn longest_call(suite: &mut Suite) -> Result<()> {
    for cancelled in [0, 90] {
        let count = suite.size(10 * MILLION, 20_000);
        let workload = Workload::new(count, Delays::Within(MINUTE_US), cancelled);
        let row = judge(
            suite,
            Race::LongestCall,
            &workload,
            &[SLAB],
            &[HASHED_MS, HEAP],
        )?;
        suite.add(row.goal(Goal::Times(100.0)));
    }
    Ok(())
}

fn memory(suite: &mut Suite) -> Result<()> {
    for count in [MILLION, suite.size(10 * MILLION, 2 * MILLION)] {
        let workload = Workload::new(count, Delays::Within(HOUR_US), 0);
        let meter = HeapMeter::start();
        let mut wheel = Wheel::new(0);
        for (id, &deadline_us) in (0u64..).zip(&workload.delays_us) {
            wheel.insert(deadline_us, id);
        }
        let bytes = meter.bytes() / wheel.len() as f64;
        let timers = format_count(count as f64);
        let path = format!("Wheel, heap for each of {timers} timers with 8 B values");
        suite.add(Row::new(path, Unit::Bytes, bytes).goal(Goal::Reach(26.0)));
    }
    Ok(())
}

/// Runs one race. We are judged `against` some peers, and others are shown `beside` them.
fn judge(
    suite: &Suite,
    race: Race,
    workload: &Workload,
    against: &[Entrant],
    beside: &[Entrant],
) -> Result<Row> {
    let entrants = [&[OURS], against, beside].concat();
    let _warm = workload.warm_heap();
    let times_ns = interleave(suite.rounds(), &entrants, |entrant| {
        Ok([entrant.run(race, workload)?])
    })?;
    let mut row = Row::new(race.describe(workload), Unit::Nanoseconds, times_ns[0][0]);
    for (place, (peer, &[time_ns])) in entrants.iter().zip(&times_ns).skip(1).enumerate() {
        row = if place < against.len() {
            row.against(peer.name, time_ns)
        } else {
            row.beside(peer.name, time_ns)
        };
    }
    Ok(row)
}
