//! Extra lag against the sleeping peers.

use anyhow::Result;

use super::delay_queue::TokioTimer;
use crate::bare::HeapTimer;
use crate::flow::Flow;
use crate::frame::{Plot, Suite};

pub fn run(suite: &mut Suite) -> Result<()> {
    suite.case("lag/sleep", |suite| {
        let flow = Flow {
            per_second: 100_000,
            length_ms: suite.size(2_000, 100),
        };
        let curves = [
            ("BinaryHeap + Condvar", flow.through(&HeapTimer::default())?),
            ("DelayQueue", flow.through(&TokioTimer::new(&[])?)?),
        ];
        for (name, lags) in &curves {
            println!("{name}: {}", lags.summary());
        }
        suite.plot(Plot::percentiles("Extra lag at 100k records/s", curves));
        Ok(())
    })
}
