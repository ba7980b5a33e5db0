//! The process under test, and what the kernel knows about it.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context as _, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::cluster::{TIMEOUT, wait_until};
use crate::footprint::memory_bytes;

const SAMPLE_EVERY: Duration = Duration::from_millis(20);

/// A daemon's command line.
pub struct Program(Vec<PathBuf>);

impl Program {
    pub fn new(words: &[PathBuf]) -> Result<Self> {
        if !words.is_empty() {
            return Ok(Self(words.to_vec()));
        }
        let relay = env::current_exe()?.with_file_name("tourbillon");
        ensure!(
            relay.exists(),
            "{} is missing: run `cargo build --release -p tourbillon-kafka`",
            relay.display()
        );
        Ok(Self(vec![relay, "relay".into()]))
    }

    /// The program with no arguments.
    pub fn command(&self) -> Command {
        Command::new(&self.0[0])
    }

    pub fn start(&self, variables: &[(&str, &str)], data_dir: &Path) -> Result<Daemon> {
        let child = self
            .command()
            .args(&self.0[1..])
            .envs(variables.iter().copied())
            .env("DATA_DIR", data_dir)
            .env("HTTP_LISTEN", "off")
            .env(
                "LOG_LEVEL",
                env::var_os("LOG_LEVEL").unwrap_or("warn".into()),
            )
            .stdin(Stdio::null())
            .spawn();
        let child = child.with_context(|| format!("cannot start {}", self.0[0].display()))?;
        Ok(Daemon(child))
    }
}

/// Dropping it is `kill -9`.
pub struct Daemon(Child);

impl Daemon {
    /// Sends SIGTERM and waits for the end.
    pub fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.0), Signal::TERM)?;
        wait_until("the daemon to stop", TIMEOUT, || {
            Ok(self.0.try_wait()?.is_some())
        })
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Does `work`, and also returns the most memory that the daemon held meanwhile.
    pub fn peak_memory_during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
        let (working, ended) = mpsc::channel::<()>();
        let pid = self.pid();
        let sampler = thread::spawn(move || {
            let mut peak = memory_bytes(pid)?;
            while ended.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(memory_bytes(pid)?);
            }
            anyhow::Ok(peak)
        });
        let outcome = work();
        drop(working);
        Ok((outcome?, sampler.join().expect("the sampler panicked")?))
    }

    /// The processor time of all its threads so far.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid()))?;
        let (_, after_name) = stat.rsplit_once(") ").context("unknown /proc format")?;
        let user_and_system = after_name.split(' ').skip(11).take(2);
        let ticks: u32 = user_and_system
            .map(str::parse::<u32>)
            .sum::<Result<_, _>>()?;
        Ok(Duration::from_secs(ticks.into()) / rustix::param::clock_ticks_per_second() as u32)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
