//! Measures Tourbillon against its targets and its peers.
//!
//! A run is a module with a `run(&mut Suite)` function and a subcommand in `cli.rs`. It states
//! what it measured through the [`frame`].

mod bare;
mod cli;
mod clock;
mod flow;
pub mod frame;
#[cfg(feature = "peers")]
mod peers;

pub use cli::Cli;
