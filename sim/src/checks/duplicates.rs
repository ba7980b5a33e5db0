//! A record comes again only as often as a fault has excused it.
//!
//! | Part | Excused |
//! |---|---|
//! | Queue | In hand at a crash, or acknowledged since the last sync before a power cut |
//! | Producer | The same, and unanswered when its client is lost or closed |
//! | Consumer | Uncommitted when its member dies, is thrown out or cannot commit, or in a call that outlasts a rebalance |
//! | Relay | Nothing. At least once: unsettled at a crash, an eviction or a write of unknown fate |

use super::{Check, Fact, Ledger};

pub struct Duplicates;

impl Check for Duplicates {
    fn name(&self) -> &'static str {
        "duplicates only where allowed"
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>, ledger: &Ledger) -> Result<(), String> {
        let Fact::Delivered(number) = fact else {
            return Ok(());
        };
        let entry = &ledger.entries[number];
        match entry.deliveries() > entry.excuses {
            true => Err(format!(
                "record {number} came again, and no fault explains it"
            )),
            false => Ok(()),
        }
    }
}
