//! Once the faults stop, no record stays behind.

use super::{Check, Fact, Ledger};

pub struct Liveness;

impl Check for Liveness {
    fn name(&self) -> &'static str {
        "all is delivered once faults stop"
    }

    #[inline(always)]
    fn applies(&self, fact: Fact<'_>, _: &Ledger) -> bool {
        matches!(fact, Fact::Ended(_))
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>, ledger: &Ledger) -> Result<(), String> {
        let Fact::Ended(held) = fact else {
            return Ok(());
        };
        match ledger
            .outstanding_numbers()
            .find(|number| held.contains(number))
        {
            Some(number) => Err(format!("record {number} is still waiting")),
            None => Ok(()),
        }
    }
}
