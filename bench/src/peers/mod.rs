//! The wheel and the scheduler, side by side with their rivals.

mod delay_queue;
pub mod durable;
mod lag;
mod space;
mod wheel;

use anyhow::Result;

use crate::frame::Suite;

pub fn run(suite: &mut Suite) -> Result<()> {
    wheel::run(suite)?;
    lag::run(suite)?;
    durable::run(suite)?;
    space::run(suite)
}
