//! The producer, and the connection that all clients share.

mod delivery;
mod fixture;
mod input;
mod outage;
mod refusal;
mod security;
