//! The wheel, through its public interface.

mod cancelling;
mod deadlines;
mod heap;
mod memory;

use tourbillon::Wheel;

const SECOND_US: u64 = 1_000_000;
const HOUR_US: u64 = 3_600 * SECOND_US;
const YEAR_US: u64 = 365 * 24 * HOUR_US;
const TODAY_US: u64 = 57 * YEAR_US;

/// Empties a wheel as a caller that sleeps would. Returns each value with the time it came out.
fn run_out<T>(wheel: &mut Wheel<T>) -> Vec<(u64, T)> {
    let mut fired = Vec::new();
    while let Some(now_us) = wheel.next_wake() {
        while let Some((_, value)) = wheel.pop(now_us) {
            fired.push((now_us, value));
        }
    }
    fired
}
