//! The machine that the figures come from.

use std::{fmt, fs, thread};

use serde::{Deserialize, Serialize};

/// Enough about a machine to put its figures in context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    processor: String,
    cores: usize,
    system: String,
    optimised: bool,
}

impl Machine {
    /// The one this runs on.
    pub fn this() -> Self {
        let name = rustix::system::uname();
        let [system, release, architecture] =
            [name.sysname(), name.release(), name.machine()].map(|part| part.to_string_lossy());
        Self {
            processor: processor().unwrap_or_else(|| architecture.into_owned()),
            cores: thread::available_parallelism().map_or(1, usize::from),
            system: format!("{system} {release}"),
            optimised: !cfg!(debug_assertions),
        }
    }
}

fn processor() -> Option<String> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let build = if self.optimised { "release" } else { "DEBUG" };
        let (cores, processor, system) = (self.cores, &self.processor, &self.system);
        write!(f, "{cores} cores of {processor}, {system}, {build} build")
    }
}
