//! The wheel against an ordered map, with its insides checked along the way.

mod invariants;
mod model;
