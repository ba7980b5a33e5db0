//! A confirmed record is on a disk or in Kafka until it is delivered where it belongs.

use super::{Check, Fact, Ledger};

pub struct Lost;

impl Check for Lost {
    fn name(&self) -> &'static str {
        "nothing confirmed is lost"
    }

    #[inline(always)]
    fn applies(&self, fact: Fact<'_>, _: &Ledger) -> bool {
        matches!(fact, Fact::Ended(_))
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>, ledger: &Ledger) -> Result<(), String> {
        let held = match fact {
            Fact::Recovered(held) | Fact::Ended(held) => held,
            Fact::Misrouted(number, topic) => {
                return Err(format!("record {number} went to {topic}"));
            }
            Fact::Garbled => return Err("a recovery lost a record, or kept part of a batch".into()),
            _ => return Ok(()),
        };
        match ledger
            .outstanding_numbers()
            .find(|number| !held.contains(number))
        {
            Some(number) => Err(format!("record {number} was confirmed, and is nowhere")),
            None => Ok(()),
        }
    }
}
