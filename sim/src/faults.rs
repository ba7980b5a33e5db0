//! What can be done to the world.

use crate::checks::Fate;
use crate::report::Span;
use crate::rigs::number_in;
use crate::world::kafka::Role;
use crate::world::{Host, NEVER, World};

/// A fault, with its time and its victim.
#[derive(Clone, Copy, Debug)]
pub struct Incident {
    pub at_us: u64,
    /// For an ending, the time until the process is started again.
    pub lasts_us: u64,
    pub host: usize,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process ends.
    End(Ending),
    /// The process is killed after this many more calls to the disk, in a recovery too.
    CrashInStorage {
        calls: u32,
        cuts_power: bool,
    },
    FailSync,
    FillDisk,
    /// SIGSTOP, or a paused virtual machine.
    Freeze,
    CutOff,
    StepClock {
        by_us: i64,
    },
    /// The Kafka producer meets a fatal error.
    LoseClient,
    Outage,
    /// Half of the broker's answers to writes and commits go missing.
    LoseAcks,
    /// Writing to the first output topic is forbidden.
    Forbid,
    /// Retention deletes the older half of each input partition, read or not.
    Expire,
    /// Retention deletes the input that the group has committed.
    ExpireCommitted,
    Compact,
    /// The group's offsets expire.
    ForgetOffsets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It has not been started yet.
    Absent,
    Shutdown,
    /// A shutdown, after which a bit flips on the disk.
    FlipBit,
    Kill,
    PowerCut,
    /// A kill, after which the disk is empty.
    Wipe,
}

impl Fault {
    /// Strikes the first host, and has no duration.
    pub fn at(self, at_us: u64) -> Incident {
        Incident {
            at_us,
            lasts_us: 0,
            host: 0,
            fault: self,
        }
    }
}

impl Ending {
    pub fn at(self, at_us: u64) -> Incident {
        Fault::End(self).at(at_us)
    }

    pub fn is_graceful(self) -> bool {
        matches!(self, Self::Shutdown | Self::FlipBit)
    }
}

impl Incident {
    pub fn on(self, host: usize) -> Self {
        Self { host, ..self }
    }

    pub fn lasting(self, lasts_us: u64) -> Self {
        Self { lasts_us, ..self }
    }

    pub fn ends_us(&self) -> u64 {
        self.at_us.saturating_add(self.lasts_us)
    }

    /// Does all but end a process, which is the run's business.
    pub fn strike(&self, world: &mut World, host: &mut Host) {
        let extend = |until_us: &mut u64| *until_us = self.ends_us().max(*until_us);
        match self.fault {
            Fault::End(_) => extend(&mut host.down_until_us),
            Fault::CrashInStorage { calls, .. } => host.disk.crash_after(calls),
            Fault::FailSync => host.disk.fail_next_sync(),
            Fault::FillDisk => {
                host.disk.fill();
                extend(&mut host.full_until_us);
            }
            Fault::Freeze => extend(&mut host.frozen_until_us),
            Fault::CutOff => extend(&mut host.cut_off_until_us),
            Fault::StepClock { by_us } => host.clock.step(by_us),
            Fault::LoseClient => host.fatal_errors += 1,
            Fault::Outage => {
                extend(&mut world.kafka.down_until_us);
                world.kafka.group.restart_at(world.kafka.down_until_us);
            }
            Fault::LoseAcks => extend(&mut world.kafka.lossy_until_us),
            Fault::Forbid => {
                let output = world
                    .kafka
                    .topics
                    .iter_mut()
                    .find(|t| t.role == Role::Output);
                output
                    .into_iter()
                    .for_each(|topic| extend(&mut topic.forbidden_until_us));
            }
            Fault::Expire | Fault::ExpireCommitted => expire(world, self.fault == Fault::Expire),
            Fault::ForgetOffsets => world.kafka.group.offsets.clear(),
            Fault::Compact => world.kafka.compact(world.true_clock_us()),
        }
        if let Some(text) = self.describe(host) {
            world.note(text);
        }
    }

    fn describe(&self, host: &Host) -> Option<String> {
        let what = match self.fault {
            Fault::End(Ending::Absent) => return None,
            Fault::End(Ending::Shutdown | Ending::FlipBit) => format!("{host} is asked to stop"),
            Fault::End(Ending::Kill) => format!("{host} is killed"),
            Fault::End(Ending::PowerCut) => format!("{host} loses power"),
            Fault::End(Ending::Wipe) => format!("{host} is killed, and its disk is wiped"),
            Fault::CrashInStorage { calls, .. } => format!("{host} has {calls} disk calls to live"),
            Fault::FailSync => format!("{host}'s next sync will fail"),
            Fault::FillDisk => format!("{host}'s disk is full"),
            Fault::Freeze => format!("{host} is frozen"),
            Fault::CutOff => format!("{host} is cut off from the broker"),
            Fault::StepClock { by_us } => {
                let way = if by_us < 0 { "back" } else { "forward" };
                format!("{host}'s clock steps {} {way}", Span(by_us.unsigned_abs()))
            }
            Fault::LoseClient => format!("{host}'s Kafka producer fails for good"),
            Fault::Outage => "the broker is down".into(),
            Fault::LoseAcks => "acknowledgements go missing".into(),
            Fault::Forbid => "a topic is forbidden".into(),
            Fault::Expire => "retention deletes half of the input".into(),
            Fault::ExpireCommitted => "retention deletes the committed input".into(),
            Fault::ForgetOffsets => "the group's offsets are deleted".into(),
            Fault::Compact => "the broker compacts".into(),
        };
        Some(match (self.fault, self.lasts_us) {
            (Fault::End(_), _) | (_, 0 | NEVER) => what,
            (_, lasts_us) => format!("{what} for {}", Span(lasts_us)),
        })
    }
}

fn expire(world: &mut World, takes_unread: bool) {
    for partition in world.kafka.group.partitions.clone() {
        let committed = world.kafka.committed(partition).unwrap_or(0);
        let log = world.kafka.log_mut(partition);
        let start = if takes_unread {
            log.start.midpoint(log.end)
        } else {
            committed
        };
        let unread = log
            .read(committed)
            .take_while(|record| record.offset < start);
        for number in unread.filter_map(|record| number_in(record.message.encoded())) {
            world.audit.ledger.set_fate(number, Fate::Unsure);
        }
        log.expire(start);
    }
}
