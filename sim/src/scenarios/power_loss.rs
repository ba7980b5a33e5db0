//! Everything that can happen to a scheduler's disk, one thing after another.

use anyhow::Result;

use super::{again_when_due, alone, play};
use crate::faults::{Ending, Fault};
use crate::flags::Flags;
use crate::report::{Report, Run};
use crate::rigs::QueueRig;
use crate::settings::Settings;
use crate::world::{SECOND, World};

pub fn simulate(flags: &Flags, base: Settings) -> Result<Report> {
    let settings = alone(&flags.apply(base)?);
    let at = |percent| settings.at_percent(percent);
    let crash = |calls| Fault::CrashInStorage {
        calls,
        cuts_power: true,
    };
    let incidents = vec![
        Fault::FillDisk.at(at(5)).lasting(at(5)),
        Ending::PowerCut.at(at(25)).lasting(SECOND),
        crash(25).at(at(40)),
        Ending::PowerCut.at(at(55)).lasting(SECOND),
        crash(12).at(at(55)),
        Fault::FailSync.at(at(70)),
        Ending::FlipBit.at(at(85)).lasting(SECOND),
    ];
    let incidents = again_when_due(&settings, incidents);
    let rig = |world: &mut World| QueueRig::new(world, settings.limits(), 200);
    Ok(vec![Run::of("a scheduler", play(&settings, rig, incidents))].into())
}
