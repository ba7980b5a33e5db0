//! The simulator's binary.

use std::process::ExitCode;

use clap::Parser;
use tourbillon_sim::Cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    Cli::parse().run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        // As for clap's own errors. A failed check is 1.
        ExitCode::from(2)
    })
}
