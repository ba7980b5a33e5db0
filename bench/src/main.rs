//! The bench's binary.

use std::io;
use std::process::ExitCode;

use clap::Parser;
use tourbillon_bench::Cli;
use tourbillon_bench::frame::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// What a shell reports for a program that SIGPIPE ended. The signal itself would leave data behind.
const BROKEN_PIPE: u8 = 141;

fn main() -> anyhow::Result<ExitCode> {
    let is_broken_pipe = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
    match Cli::parse().run() {
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => Ok(BROKEN_PIPE.into()),
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}
