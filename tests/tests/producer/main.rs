//! The producer, and the connection that all clients share.

mod security;
