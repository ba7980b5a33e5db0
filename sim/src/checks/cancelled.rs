//! A record that was cancelled, replaced or refused never comes, and no restart brings it back.

use super::{Check, Fact, Fate, Ledger, Number};

pub struct Cancelled;

impl Check for Cancelled {
    fn name(&self) -> &'static str {
        "nothing cancelled is delivered"
    }

    fn applies(&self, fact: Fact<'_>, ledger: &Ledger) -> bool {
        matches!(fact, Fact::Ended(_))
            && ledger
                .entries
                .iter()
                .any(|entry| entry.fate() == Fate::Cancelled)
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>, ledger: &Ledger) -> Result<(), String> {
        let is_cancelled = |number: Number| ledger.entries[number].fate() == Fate::Cancelled;
        match fact {
            Fact::Delivered(number) if is_cancelled(number) => {
                Err(format!("record {number} was cancelled, and then delivered"))
            }
            Fact::Recovered(held) => match held.iter().find(|&&number| is_cancelled(number)) {
                Some(number) => Err(format!("record {number} was cancelled, and is back")),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }
}
