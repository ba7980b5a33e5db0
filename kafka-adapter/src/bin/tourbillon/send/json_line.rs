//! One line of JSON Lines as a draft.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::draft::{Blob, Draft};
use crate::terminal::preview;

const FIELDS: &str = "to, at, after, key, value, id, partition, headers, key_base64, value_base64";

/// Reads `line` over the `flags`, which fill in what it leaves out.
pub fn parse(line: &[u8], flags: &Draft) -> Result<Draft, String> {
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err("expected one JSON object a line; `jq -c '.[]'` converts an array".into());
    }
    let mut draft = Draft::default();
    let mut seen = Vec::new();
    for (name, json) in entries(line)? {
        let name = name.trim().to_lowercase();
        let field = match name.trim_end_matches("_base64") {
            "topic" => "to",
            field => field,
        };
        if seen.iter().any(|earlier| earlier == field) {
            return Err(format!("{field} is given twice"));
        }
        seen.push(field.to_owned());
        set(&mut draft, &name, json)
            .map_err(|cause| format!("{}: {cause}", preview(Some(name.as_bytes()))))?;
    }
    let flags = flags.clone();
    let has = |field| seen.iter().any(|given| given == field);
    if !has("value") && !flags.has_content() {
        return Err("there is no value; write \"value\": null for a null one".into());
    }
    let (at, after) = match (draft.at, draft.after) {
        (None, None) => (flags.at, flags.after),
        given => given,
    };
    Ok(Draft {
        to: draft.to.or(flags.to),
        at,
        after,
        key: if has("key") { draft.key } else { flags.key },
        value: if has("value") {
            draft.value
        } else {
            flags.value
        },
        null: false,
        id: draft.id.or(flags.id),
        partition: draft.partition.or(flags.partition),
        headers: [flags.headers, draft.headers].concat(),
    })
}

fn set(draft: &mut Draft, name: &str, json: &RawValue) -> Result<(), String> {
    match name {
        "to" | "topic" => draft.to = setting(json)?,
        "at" => draft.at = setting(json)?,
        "after" => draft.after = setting(json)?,
        "id" => draft.id = setting(json)?,
        "partition" => draft.partition = setting(json)?,
        "key" => draft.key = text(json)?.map(Blob::from),
        "value" => draft.value = text(json)?.map(Blob::from),
        "key_base64" => draft.key = binary(json)?,
        "value_base64" => draft.value = binary(json)?,
        "headers" if json.get() == "null" => {}
        "headers" if json.get().starts_with('{') => {
            for (name, json) in entries(json.get().as_bytes())? {
                draft.headers.push((name, text(json)?.map(Blob::from)));
            }
        }
        "headers" => return Err("expected an object of names and values".into()),
        _ => return Err(format!("no such field; the fields are {FIELDS}")),
    }
    Ok(())
}

/// A string's content, nothing for null, and any other JSON exactly as it is written.
fn text(json: &RawValue) -> Result<Option<String>, String> {
    match json.get() {
        "null" => Ok(None),
        string if string.starts_with('"') => serde_json::from_str(string).map_err(syntax),
        other => Ok(Some(other.to_owned())),
    }
}

/// An export writes an empty cell as an empty string.
fn setting(json: &RawValue) -> Result<Option<String>, String> {
    if json.get().starts_with(['{', '[', 't', 'f']) {
        return Err("expected a string or a number".into());
    }
    Ok(text(json)?.filter(|text| !text.trim().is_empty()))
}

fn binary(json: &RawValue) -> Result<Option<Blob>, String> {
    let decode = |text: String| BASE64_STANDARD.decode(text.trim());
    let decoded = text(json)?.map(decode).transpose();
    decoded.map_err(|_| "not valid base64".into())
}

/// An object's members in order and with their repeats, as headers need.
fn entries(object: &[u8]) -> Result<Vec<(String, &RawValue)>, String> {
    let mut json = serde_json::Deserializer::from_slice(object);
    let entries = json.deserialize_map(Entries).map_err(syntax)?;
    json.end().map_err(syntax)?;
    Ok(entries)
}

fn syntax(error: serde_json::Error) -> String {
    if error.is_eof() {
        return "the object does not end on this line; `jq -c .` puts each on one".into();
    }
    format!(
        "not valid JSON: {}",
        error.to_string().replace(" line 1", "")
    )
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Draft, String> {
        let flags = Draft {
            to: Some("flag".into()),
            after: Some("1s".into()),
            key: Some("flag".into()),
            ..Draft::default()
        };
        parse(line.as_bytes(), &flags)
    }

    #[test]
    fn a_value_is_its_text_its_json_or_its_base64() {
        for (member, value) in [
            (r#""value": "a\né""#, Some("a\né".as_bytes())),
            (r#""value": """#, Some(b"")),
            (r#""value": null"#, None),
            (
                r#""value": {"b": 1.10, "a": 1e400}"#,
                Some(br#"{"b": 1.10, "a": 1e400}"#),
            ),
            (r#""value_base64": "/wA=""#, Some(b"\xff\0")),
        ] {
            assert_eq!(
                parsed(&format!("{{{member}}}")).unwrap().value.as_deref(),
                value
            );
        }
    }

    #[test]
    fn a_line_beats_the_flags_and_an_empty_setting_does_not() {
        let draft = parsed(r#"{" AT ": 1896080400.000001, "To": "", "key": null, "value": 1}"#);
        let expected = Draft {
            to: Some("flag".into()),
            at: Some("1896080400.000001".into()),
            value: Some("1".into()),
            ..Draft::default()
        };
        assert_eq!(draft, Ok(expected));
    }

    #[test]
    fn headers_keep_their_order_and_repeats() {
        let draft = parsed(r#"{"value": 1, "headers": {"z": "1", "a": null, "z": 2}}"#).unwrap();
        let expected = [("z", Some("1")), ("a", None), ("z", Some("2"))];
        let expected = expected.map(|(name, value)| (name.into(), value.map(Blob::from)));
        assert_eq!(draft.headers, expected);
    }

    #[test]
    fn a_doubtful_line_is_refused_with_its_cause() {
        for (line, cause) in [
            (r#"[{"value": 1}]"#, "converts an array"),
            ("{", "does not end on this line"),
            (
                r#"{"value": 1} {"value": 2}"#,
                "trailing characters at column 14",
            ),
            (r#"{"valeu": 1}"#, "valeu: no such field"),
            (r#"{"key": 1}"#, "there is no value"),
            (
                r#"{"value": 1, "value_base64": ""}"#,
                "value is given twice",
            ),
            (r#"{"to": "a", "topic": "b"}"#, "to is given twice"),
            (r#"{"value_base64": "!"}"#, "not valid base64"),
            (r#"{"to": true}"#, "expected a string or a number"),
            (r#"{"headers": []}"#, "expected an object"),
        ] {
            let error = parsed(line).unwrap_err();
            assert!(error.contains(cause), "{line} gave {error}");
        }
    }
}
