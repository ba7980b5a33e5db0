//! The bytes on disk, as `docs/storage-format.md` describes them. Integers are little-endian.

/// The format that this release writes, and the newest that it reads.
pub(crate) const FORMAT_VERSION: u32 = 1;
/// What each entry takes on disk besides its body.
pub const ENTRY_HEADER_BYTES: usize = 12;
/// The most that one batch may take on disk, entry headers included.
pub const MAX_BATCH_BYTES: usize = LENGTH_MASK as usize;

pub(crate) const FILE_HEADER_BYTES: u32 = 36;
pub(crate) const SEGMENT_MAGIC: [u8; 8] = *b"TRBLNSEG";
pub(crate) const MARK_MAGIC: [u8; 8] = *b"TRBLNMRK";

const LENGTH_MASK: u32 = (1 << 30) - 1;
pub(crate) const ENDS_SEGMENT: u32 = 1 << 30;
pub(crate) const ENDS_BATCH: u32 = 1 << 31;

/// Where an entry starts. Locations order as the entries were appended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The number of the segment.
    pub segment: u32,
    /// Bytes from the start of the segment's file.
    pub offset: u32,
}

impl Location {
    /// Packs the location into an integer that orders the same way.
    pub fn to_bits(self) -> u64 {
        u64::from(self.segment) << 32 | u64::from(self.offset)
    }

    /// The inverse of [`to_bits`](Self::to_bits).
    pub fn from_bits(bits: u64) -> Self {
        Self {
            segment: (bits >> 32) as u32,
            offset: bits as u32,
        }
    }

    /// Where the next entry starts, if the one here has a body of `body_bytes`.
    #[inline]
    pub fn after(self, body_bytes: usize) -> Self {
        Self {
            offset: self.offset + (ENTRY_HEADER_BYTES + body_bytes) as u32,
            ..self
        }
    }
}

/// Tells one log from another, so that no bytes of one are valid in the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LogId(pub u64);

impl LogId {
    /// Scrambles `value` in a way that is particular to this log.
    #[inline]
    pub fn mix(self, value: u64) -> u64 {
        let mut mixed = (value ^ self.0).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        mixed = (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93);
        mixed ^ mixed >> 32
    }
}

/// Starts a segment, and is the whole of a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileHeader {
    pub log: LogId,
    /// A segment's own number; in a mark, the number of the oldest segment.
    pub segment: u32,
    /// In a mark, how far the log is known to be synced. Zero in a segment.
    pub synced: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BadHeader {
    Unreadable,
    /// `intact` is false if the checksum is wrong too, so that damage may be the cause.
    Newer {
        version: u32,
        intact: bool,
    },
}

impl FileHeader {
    pub fn encode(self, magic: [u8; 8]) -> [u8; FILE_HEADER_BYTES as usize] {
        let mut bytes = [0; FILE_HEADER_BYTES as usize];
        bytes[..8].copy_from_slice(&magic);
        bytes[8..12].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.segment.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.log.0.to_le_bytes());
        bytes[24..32].copy_from_slice(&self.synced.to_bits().to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..32]);
        bytes[32..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub fn decode(bytes: Option<&[u8]>, magic: [u8; 8]) -> Result<Self, BadHeader> {
        let bytes = bytes
            .filter(|bytes| bytes.len() == FILE_HEADER_BYTES as usize && bytes[..8] == magic)
            .ok_or(BadHeader::Unreadable)?;
        let intact = crc32fast::hash(&bytes[..32]) == u32_at(bytes, 32);
        match u32_at(bytes, 8) {
            version if version > FORMAT_VERSION && !has_flipped_version(bytes) => {
                Err(BadHeader::Newer { version, intact })
            }
            FORMAT_VERSION if intact => Ok(Self {
                segment: u32_at(bytes, 12),
                log: LogId(u64_at(bytes, 16)),
                synced: Location::from_bits(u64_at(bytes, 24)),
            }),
            _ => Err(BadHeader::Unreadable),
        }
    }
}

/// Whether this release wrote the header, and one bit of its version has flipped since.
fn has_flipped_version(header: &[u8]) -> bool {
    let mended = [&header[..8], &FORMAT_VERSION.to_le_bytes(), &header[12..32]].concat();
    (u32_at(header, 8) ^ FORMAT_VERSION).is_power_of_two()
        && crc32fast::hash(&mended) == u32_at(header, 32)
}

/// Precedes each body. It has a check of its own, so that a search for the next intact entry
/// rejects each wrong offset without summing a body.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EntryHeader {
    pub length_and_flags: u32,
    pub body_checksum: u32,
}

impl EntryHeader {
    #[inline]
    pub fn body_bytes(self) -> usize {
        (self.length_and_flags & LENGTH_MASK) as usize
    }

    #[inline]
    pub fn has(self, flag: u32) -> bool {
        self.length_and_flags & flag != 0
    }

    #[inline]
    pub fn encode(self, log: LogId, at: Location) -> [u8; ENTRY_HEADER_BYTES] {
        let mut bytes = [0; ENTRY_HEADER_BYTES];
        bytes[..4].copy_from_slice(&self.length_and_flags.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.body_checksum.to_le_bytes());
        bytes[8..].copy_from_slice(&self.check(log, at).to_le_bytes());
        bytes
    }

    #[inline]
    pub fn decode(bytes: &[u8], log: LogId, at: Location) -> Option<Self> {
        let header = Self {
            length_and_flags: u32_at(bytes, 0),
            body_checksum: u32_at(bytes, 4),
        };
        (header.check(log, at) == u32_at(bytes, 8)).then_some(header)
    }

    /// Binds the entry to its log and place: stale or copied bytes do not pass elsewhere.
    /// It is odd, so unused space never passes.
    #[inline]
    fn check(self, log: LogId, at: Location) -> u32 {
        let fields = u64::from(self.body_checksum) << 32 | u64::from(self.length_and_flags);
        log.mix(log.mix(at.to_bits()) ^ fields) as u32 | 1
    }
}

#[inline]
pub(crate) fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes"))
}

#[inline]
pub(crate) fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes"))
}

pub(crate) fn segment_name(number: u32) -> String {
    format!("{number:010}.seg")
}

pub(crate) fn segment_number(name: &str) -> Option<u32> {
    let number = name.strip_suffix(".seg")?.parse().ok()?;
    (segment_name(number) == name).then_some(number)
}
