//! The wheel against other timer structures, on a simulated clock.

mod exact;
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
    for (name, count, delays, cancelled) in [
        ("shape/instant", MILLION, Delays::OneInstant, 0),
        ("shape/fixed", MILLION, Delays::Fixed, 0),
        ("shape/heavy-tailed", MILLION, Delays::HeavyTailed, 0),
        ("shape/descending", MILLION, Delays::Descending, 0),
        ("shape/cancelled", MILLION, Delays::Within(MINUTE_US), 99),
        ("50m", 50 * MILLION, Delays::Within(MINUTE_US), 0),
    ] {
        suite.case(&format!("wheel/{name}"), |suite| {
            let workload = Workload::new(suite.size(count, 20_000), delays, cancelled);
            let peers = [HASHED_MS, TOKIO, SLAB, NEXUS];
            let row = judge(suite, Race::FillAndDrain, &workload, &peers, &[])?;
            suite.add(row.goal(Goal::Times(1.0)));
            Ok(())
        })?;
    }
    Ok(())
}

fn uniform(suite: &mut Suite, count: usize, span_us: u64, cancelled: usize) -> Result<()> {
    let count = suite.size(count, 20_000);
    let workload = Workload::new(count, Delays::Within(span_us), cancelled);
    let peers = [HEAP, MAP, HASHED_US, TOKIO, SLAB, NEXUS];
    let row = judge(suite, Race::FillAndDrain, &workload, &peers, &[HASHED_MS])?;
    suite.add(row.goal(Goal::Times(3.0)));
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
        let row = judge(suite, Race::LongestCall, &workload, &[SLAB], &[])?;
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
