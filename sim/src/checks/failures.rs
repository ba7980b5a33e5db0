//! The product does not panic or spin, and returns an error only when a fault gives it cause.

use super::{Check, Fact, Ledger};

pub struct Failures;

impl Check for Failures {
    fn name(&self) -> &'static str {
        "no panic or unexplained error"
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>, _: &Ledger) -> Result<(), String> {
        match fact {
            Fact::Failed(what) => Err(what.to_owned()),
            _ => Ok(()),
        }
    }
}
