//! Writing to a terminal: other people's bytes stay text, and a closed pipe is no panic.

use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, StdoutLock, Write as _};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

/// Buffered standard output. Flush it: dropping it would hide a full disk.
pub fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::new(io::stdout().lock())
}

/// Writes one line of the command's output.
pub fn print(line: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Tells the person something that is not the command's output.
pub fn note(message: impl Display) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(io::stderr(), "{message}");
}

/// Whether the reader of standard output has gone, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// A bar on standard error, drawn only on a terminal and cleared when dropped.
pub fn progress(activity: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% ({eta} left)");
    ProgressBar::new(total)
        .with_style(style.expect("the template is valid"))
        .with_message(activity)
        .with_finish(ProgressFinish::AndClear)
}

/// The same for work whose size is not known.
pub fn spinner(activity: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner()
        .with_message(activity)
        .with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// `1 record` or `2 records`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A deadline in RFC 3339, or in epoch digits if it lies past the year 9999.
pub fn time(epoch_us: u64) -> String {
    let time = i64::try_from(epoch_us).map(Timestamp::from_microsecond);
    match time {
        Ok(Ok(time)) => format!("{time:.6}"),
        _ => epoch_us.to_string(),
    }
}

/// A short, escaped view of a key, id or value, or `-` if there is none.
pub fn preview(bytes: Option<&[u8]>) -> String {
    const MAX_BYTES: usize = 60;
    match bytes {
        None => "-".into(),
        Some([]) => "\"\"".into(),
        Some(bytes) if bytes.len() <= MAX_BYTES => Escaped(bytes).to_string(),
        Some(bytes) => {
            let is_continuation = |&cut: &usize| bytes[cut] & 0xc0 == 0x80;
            let cut = (MAX_BYTES - 3..=MAX_BYTES).rfind(|cut| !is_continuation(cut));
            format!("{}...", Escaped(&bytes[..cut.unwrap_or(MAX_BYTES)]))
        }
    }
}

/// Shows bytes on one line, with control characters and invalid UTF-8 spelt out.
pub struct Escaped<'a>(pub &'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' | '\'' | '\\' => formatter.write_char(character)?,
                    _ => character.escape_debug().fmt(formatter)?,
                }
            }
            chunk.invalid().escape_ascii().fmt(formatter)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_cannot_move_the_cursor_or_reorder_the_line() {
        let hostile = "a\x1b[2J\r\n\u{9b}\u{202e}é\"".as_bytes();
        assert_eq!(
            preview(Some(&[hostile, b"\xff"].concat())),
            r#"a\u{1b}[2J\r\n\u{9b}\u{202e}é"\xff"#
        );
    }

    #[test]
    fn a_long_value_is_cut_between_characters() {
        let value = format!("a{}", "€".repeat(30));
        assert_eq!(
            preview(Some(value.as_bytes())),
            format!("a{}...", "€".repeat(19))
        );
    }

    #[test]
    fn every_deadline_can_be_shown() {
        assert_eq!(time(1), "1970-01-01T00:00:00.000001Z");
        assert_eq!(time(u64::MAX), u64::MAX.to_string());
    }
}
