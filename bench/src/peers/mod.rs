//! The wheel and the scheduler, side by side with their rivals.

mod delay_queue;
pub mod durable;
mod lag;
mod space;

use anyhow::Result;

use crate::frame::Suite;

pub fn run(suite: &mut Suite) -> Result<()> {
    lag::run(suite)?;
    durable::run(suite)?;
    space::run(suite)
}
