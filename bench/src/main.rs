//! The bench's binary.

use clap::Parser;
use tourbillon_bench::Cli;
use tourbillon_bench::frame::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn main() -> anyhow::Result<()> {
    Cli::parse().run()
}
