//! The wheel and the scheduler, side by side with their rivals.

mod delay_queue;
mod lag;

use anyhow::Result;

use crate::frame::Suite;

pub fn run(suite: &mut Suite) -> Result<()> {
    lag::run(suite)
}
