//! The relay's binary against a real broker. Every test counts each record at its destination.

mod fixture;

mod cancels;
mod delivery;
mod destinations;
mod failover;
mod java;
mod outage;
mod permissions;
mod restore;
mod topics;
