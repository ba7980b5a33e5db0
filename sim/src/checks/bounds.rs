//! Buffers, batches and directories stay within their settings.

use super::{Check, Fact, Ledger};

pub struct Bounds;

impl Check for Bounds {
    fn name(&self) -> &'static str {
        "buffers stay within bounds"
    }

    fn applies(&self, fact: Fact<'_>, _: &Ledger) -> bool {
        matches!(fact, Fact::Buffered { .. })
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>, _: &Ledger) -> Result<(), String> {
        match fact {
            Fact::Buffered { what, size, bound } if size > bound => {
                Err(format!("{what} reached {size}, over the bound of {bound}"))
            }
            _ => Ok(()),
        }
    }
}
