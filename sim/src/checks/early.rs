//! Nothing is handed over before its deadline, by the clock of the host that hands it over.

use super::{Check, Fact, Ledger};

pub const NAME: &str = "never early";

pub struct Early;

impl Check for Early {
    fn name(&self) -> &'static str {
        NAME
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>, ledger: &Ledger) -> Result<(), String> {
        let Fact::HandedOver {
            number,
            clock_us,
            retry_at_us,
        } = fact
        else {
            return Ok(());
        };
        let entry = &ledger.entries[number];
        let due_us = if entry.has_deadline { entry.due_us } else { 0 };
        match due_us.max(retry_at_us).saturating_sub(clock_us) {
            0 => Ok(()),
            early_us => Err(format!("record {number} came {early_us} µs early")),
        }
    }
}
