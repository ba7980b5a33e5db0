//! Measures Tourbillon against its targets and its peers.
//!
//! A run is a module with a `run(&mut Suite)` function and a subcommand in `cli.rs`. It states
//! what it measured through the [`frame`].

mod bare;
mod cli;
mod clock;
#[cfg(feature = "peers")]
mod cluster;
mod demo;
mod flow;
mod footprint;
pub mod frame;
#[cfg(feature = "peers")]
mod kafka;
mod ours;
#[cfg(feature = "peers")]
mod peers;
#[cfg(feature = "peers")]
mod relay;
mod report;
mod soak;
mod store;
mod synced;
mod wide;
mod workload;
#[cfg(feature = "peers")]
mod writer;

pub use cli::Cli;
