//! A file of lines that can be read twice, however it was saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Misuse, terminal};

/// Room for the largest record in base64 or with escapes.
const MAX_LINE_BYTES: u64 = 64 << 20;

pub struct Source(File);

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        if path == "-" {
            return Self::spool(io::stdin().lock());
        }
        let unreadable = |cause| Misuse(format!("cannot read {}: {cause}", path.display()));
        let file = File::open(path).map_err(unreadable)?;
        match file.metadata()? {
            metadata if metadata.is_file() => Ok(Self(file)),
            metadata if metadata.is_dir() => {
                Err(unreadable(io::ErrorKind::IsADirectory.into()).into())
            }
            _ => Self::spool(file),
        }
    }

    /// A pipe can be read only once, and may hold more than memory does.
    fn spool(mut pipe: impl Read) -> Result<Self> {
        let failure = "cannot copy the input to a temporary file; TMPDIR says where it goes";
        let mut file = tempfile::tempfile().context(failure)?;
        io::copy(&mut pipe, &mut file).context(failure)?;
        Ok(Self(file))
    }

    /// Calls `visit` with the number and the UTF-8 bytes of each line that is not blank.
    pub fn each_line(
        &mut self,
        activity: &'static str,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.0.rewind()?;
        let progress = terminal::progress(activity, self.0.metadata()?.len());
        // Windows PowerShell saves UTF-16, and Notepad starts UTF-8 with a byte order mark.
        let decoder = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(progress.wrap_read(&self.0));
        let mut reader = BufReader::with_capacity(64 << 10, decoder);
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            match reader
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)? as u64
            {
                0 => break,
                MAX_LINE_BYTES => Err(Misuse(format!("line {number} is longer than 64 MiB")))?,
                _ => {}
            }
            // Files that were joined have a mark at the start of each.
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if !text.trim_ascii().is_empty() {
                visit(number, text.trim_ascii_end())?;
            }
        }
        Ok(())
    }
}
