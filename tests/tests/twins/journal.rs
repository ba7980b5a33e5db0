//! One file to which all members append what they do. It outlives a kill, and has one order.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

/// The discriminant is how the file spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    /// The member now owns this many partitions.
    Owns,
    /// It has now paused this many.
    Pauses,
    GotEarly,
    Failed,
    Handled,
}

#[derive(Clone, Copy, Debug)]
pub struct Line {
    /// The member's process id.
    pub member: u32,
    pub deed: Deed,
    /// A record's, or a count.
    pub number: usize,
}

pub struct Journal(File);

impl Journal {
    pub fn open(path: impl AsRef<Path>) -> Self {
        Self(File::options().append(true).open(path).unwrap())
    }

    pub fn note(&self, deed: Deed, number: usize) {
        // In one write, so that lines never mingle.
        let line = format!("{} {} {number}\n", std::process::id(), deed as u8);
        (&self.0).write_all(line.as_bytes()).unwrap();
    }

    /// Leaves out a last line that is still being written.
    pub fn read(path: impl AsRef<Path>) -> Vec<Line> {
        let text = fs::read_to_string(path).unwrap();
        let lines = text.split_inclusive('\n');
        let whole = lines.filter_map(|line| line.strip_suffix('\n'));
        whole.map(parse).collect()
    }
}

fn parse(line: &str) -> Line {
    use Deed::*;
    let mut fields = line.split(' ').map(|field| field.parse().unwrap());
    let mut field = || -> usize { fields.next().unwrap() };
    Line {
        member: field() as u32,
        deed: [Owns, Pauses, GotEarly, Failed, Handled][field()],
        number: field(),
    }
}
