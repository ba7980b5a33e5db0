//! The simulator's binary.

use std::process::ExitCode;

use clap::Parser;
use tourbillon_sim::Cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<ExitCode> {
    Cli::parse().run()
}
