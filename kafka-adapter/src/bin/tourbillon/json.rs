//! JSON Lines output.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value};

/// One line of output.
#[derive(Default)]
pub struct Line(Map<String, Value>);

impl Line {
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    /// Text goes under `name`, and anything else under `name_base64`, as `send` reads them.
    pub fn bytes(self, name: &str, bytes: Option<&[u8]>) -> Self {
        match bytes.map(|bytes| (str::from_utf8(bytes), bytes)) {
            None => self.field(name, Value::Null),
            Some((Ok(text), _)) => self.field(name, text),
            Some((Err(_), bytes)) => {
                self.field(&format!("{name}_base64"), BASE64_STANDARD.encode(bytes))
            }
        }
    }

    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        let line = Value::Object(self.0).to_string();
        // JSON leaves DEL and the C1 controls as they are, and terminals act on them.
        for piece in line.split_inclusive(char::is_control) {
            match piece.chars().next_back().filter(|last| last.is_control()) {
                Some(last) => write!(
                    out,
                    "{}\\u{:04x}",
                    piece.trim_end_matches(last),
                    last as u32
                )?,
                None => out.write_all(piece.as_bytes())?,
            }
        }
        writeln!(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_escaped_and_binary_is_base64() {
        let mut out = Vec::new();
        let line = Line::default()
            .bytes("id", Some("\x1b\u{9b}é".as_bytes()))
            .bytes("key", Some(b"\xff"))
            .bytes("value", None);
        line.write(&mut out).unwrap();
        assert_eq!(
            str::from_utf8(&out).unwrap().trim_end(),
            r#"{"id":"\u001b\u009bé","key_base64":"/w==","value":null}"#
        );
    }
}
