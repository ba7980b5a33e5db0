//! The simulator's `rebalance` and `shutdown` scenarios again, with real processes and a real
//! broker. Each pair gets the same settings and must reach the same outcome.

mod group;
mod journal;
mod member;
mod outcome;
mod rebalance;
mod setup;
mod shutdown;
