//! The default run's progress: bars on a terminal, and a line now and then anywhere else.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

const LINE_EVERY: Duration = Duration::from_secs(3);

/// Cleared when dropped.
pub struct Bars {
    bars: [ProgressBar; 2],
    last_line: Instant,
}

impl Bars {
    pub fn new(count: usize) -> Self {
        let template = "{prefix:>11} {bar:40} {human_pos:>11} of {human_len}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let together = MultiProgress::new();
        let bars = ["scheduled", "delivered"].map(|name| {
            let bar = ProgressBar::new(count as u64).with_style(style.clone());
            together.add(bar.with_prefix(name).with_finish(ProgressFinish::AndClear))
        });
        Self {
            bars,
            last_line: Instant::now(),
        }
    }

    pub fn show(&mut self, counts @ [scheduled, delivered]: [usize; 2]) {
        for (bar, count) in self.bars.iter().zip(counts) {
            bar.set_position(count as u64);
        }
        if self.bars[0].is_hidden() && self.last_line.elapsed() >= LINE_EVERY {
            self.last_line = Instant::now();
            // Progress that nobody reads is no reason to stop.
            let _ = writeln!(
                io::stderr(),
                "{scheduled:>11} scheduled {delivered:>11} delivered"
            );
        }
    }
}
