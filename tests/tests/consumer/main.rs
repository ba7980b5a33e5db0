//! The consumer, against a mock cluster and a real broker.

mod delay;
mod fixture;
mod handlers;
mod mock;
mod outage;
mod priority;
mod rebalance;
mod retention;
mod retry;
mod settings;
