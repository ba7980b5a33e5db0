//! The `tourbillon` binary, run as its users run it.

mod fixture;

mod basics;
mod broker;
mod dev;
mod http;
mod inspect;
mod list;
mod replay;
mod send;
mod settings;
