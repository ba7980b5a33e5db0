//! The log and the queue under failing disks, power cuts and killed processes.

mod crashes;
mod failures;
mod faulty_disk;
mod killed;
