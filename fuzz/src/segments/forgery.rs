//! Turns an input into a log's files. Random bytes never pass a checksum, so the input is a script:
//! the log itself writes the script's entries, and then the script harms the files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use tourbillon::wal::{Batch, Log, Memory, Options, Storage};

use super::super::pieces;

pub const SEGMENT_BYTES: u64 = 4096;

/// What a file header's checksum covers, as `docs/storage-format.md` says.
const HEADER_FIELD_BYTES: usize = 32;

/// One piece of an input. Its first byte picks the kind.
#[derive(Clone, Copy)]
enum Step<'a> {
    /// An entry with this body, and whether it ends its batch.
    Entry(&'a [u8], bool),
    /// Fills most of a segment with a checkpoint.
    Pad,
    /// Puts a number in the ring of acknowledgements.
    Ack(u8),
    /// Keeps the mark as it is now, so that all later entries are unconfirmed.
    FreezeMark,
    /// Harms the file with this number, at this offset.
    Harm(u8, usize, Harm<'a>),
}

#[derive(Clone, Copy)]
enum Harm<'a> {
    Flip(&'a [u8]),
    /// Flips bits, and makes the file header's checksum fit again.
    FlipAndRepair(&'a [u8]),
    Truncate,
    Remove,
}

impl<'a> Step<'a> {
    fn read(piece: &'a [u8]) -> Option<Self> {
        let (kind, rest) = piece.split_first()?;
        Some(match (kind % 9, rest) {
            (kind @ (0 | 1), body) => Self::Entry(body, kind == 0),
            (2, _) => Self::Pad,
            (3, &[id, ..]) => Self::Ack(id),
            (4, _) => Self::FreezeMark,
            (kind, &[file, low, high, ref bits @ ..]) => {
                let harm = match kind {
                    5 => Harm::Flip(bits),
                    6 => Harm::FlipAndRepair(bits),
                    7 => Harm::Truncate,
                    _ => Harm::Remove,
                };
                Self::Harm(file, u16::from_le_bytes([low, high]).into(), harm)
            }
            _ => return None,
        })
    }
}

pub struct Forgery<'a> {
    script: Vec<Step<'a>>,
    files: BTreeMap<String, Vec<u8>>,
}

impl<'a> Forgery<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let script: Vec<_> = pieces(input).filter_map(Step::read).collect();
        let mut files = write(&script);
        for &step in &script {
            if let Step::Harm(file, offset, harm) = step {
                inflict(&mut files, file.into(), offset, harm);
            }
        }
        Self { script, files }
    }

    pub fn save(&self, dir: &Path) {
        fs::create_dir(dir).unwrap();
        for (name, bytes) in &self.files {
            fs::write(dir.join(name), bytes).unwrap();
        }
    }

    /// Whether some entry has this payload.
    pub fn wrote(&self, payload: &[u8]) -> bool {
        let has_it = |step: &Step| matches!(step, Step::Entry(body, _) if body.ends_with(payload));
        self.script.iter().any(has_it)
    }
}

fn write(script: &[Step<'_>]) -> BTreeMap<String, Vec<u8>> {
    const CHECKPOINT: u8 = 5;
    let memory = Arc::new(Memory::new());
    let options = Options {
        segment_bytes: SEGMENT_BYTES,
        max_disk_bytes: None,
    };
    let log = Log::open(memory.clone(), options, |_, _| Ok(())).unwrap();
    let (mut ring, _) = log.take_ring().unwrap();
    let (mut batch, mut mark) = (Batch::new(), None);
    for &step in script {
        match step {
            Step::Entry(body, _) => batch.push(&[body]),
            Step::Pad => batch.push(&[&[CHECKPOINT; SEGMENT_BYTES as usize * 3 / 4]]),
            Step::Ack(id) => ring.put(id.into()).unwrap(),
            Step::FreezeMark => {
                log.sync().unwrap();
                mark = memory.contents("mark");
            }
            Step::Harm(..) => {}
        }
        if let Step::Entry(_, true) | Step::Pad = step {
            log.append(&mut batch, 0).unwrap();
            batch.clear();
        }
    }
    log.close().unwrap();
    let names = memory.list().unwrap().into_iter();
    let files = names.map(|name| (name.clone(), memory.contents(&name).unwrap()));
    files
        .chain(mark.map(|mark| ("mark".into(), mark)))
        .collect()
}

fn inflict(files: &mut BTreeMap<String, Vec<u8>>, file: usize, offset: usize, harm: Harm<'_>) {
    let Some((name, bytes)) = files.iter_mut().nth(file) else {
        return;
    };
    if let Harm::Flip(bits) | Harm::FlipAndRepair(bits) = harm {
        for (byte, bits) in bytes.iter_mut().skip(offset).zip(bits) {
            *byte ^= bits;
        }
    }
    match harm {
        Harm::Flip(_) => {}
        Harm::FlipAndRepair(_) => {
            if let Some((fields, rest)) = bytes.split_at_mut_checked(HEADER_FIELD_BYTES)
                && let Some(checksum) = rest.first_chunk_mut()
            {
                *checksum = crc32fast::hash(fields).to_le_bytes();
            }
        }
        Harm::Truncate => bytes.truncate(offset),
        Harm::Remove => {
            let name = name.clone();
            files.remove(&name);
        }
    }
}
