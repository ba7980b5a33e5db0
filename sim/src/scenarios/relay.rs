//! Instances of the relay are killed, frozen and wiped, while Kafka fails, compacts and expires.

use anyhow::{Result, ensure};
use tourbillon_kafka::relay::Guarantee;

use super::{again_when_due, play};
use crate::faults::{Ending, Fault};
use crate::flags::Flags;
use crate::report::{Report, Run};
use crate::rigs::RelayRig;
use crate::settings::{Protocol, Settings};
use crate::world::{SECOND, World};

pub fn simulate(flags: &Flags, base: Settings) -> Result<Report> {
    let settings = flags.apply(Settings {
        members: 2,
        rate: 100,
        duration_us: 200 * SECOND,
        session_timeout_us: 8 * SECOND,
        heartbeat_us: SECOND,
        max_wait_us: 5 * SECOND,
        ..base
    })?;
    ensure!(
        settings.protocol == Protocol::Cooperative && settings.fetch_min_bytes == 1,
        "the relay is cooperative and fetches at once: leave out --protocol and --fetch-min-bytes"
    );
    let (at, last) = (|percent| settings.at_percent(percent), settings.members - 1);
    let incidents = vec![
        Ending::Kill.at(at(10)).lasting(at(6)),
        Fault::Freeze.at(at(25)).on(last).lasting(at(8)),
        Fault::Compact.at(at(40)),
        Fault::ExpireCommitted.at(at(40)),
        Ending::Wipe.at(at(45)).lasting(at(1)),
        Fault::LoseAcks.at(at(60)).lasting(at(1)),
        Fault::Outage.at(at(70)).lasting(at(6)),
        Ending::Shutdown.at(at(90)).on(last).lasting(at(3)),
    ];
    let incidents = again_when_due(&settings, incidents);
    let run = |(title, guarantee)| {
        let rig = |world: &mut World| RelayRig::new(world, RelayRig::config(guarantee));
        Run::of(title, play(&settings, rig, incidents.clone()))
    };
    let modes = [
        ("exactly once", Guarantee::ExactlyOnce),
        ("at least once", Guarantee::AtLeastOnce),
    ];
    Ok(Vec::from(modes.map(run)).into())
}
