use std::io;

use serde_json::{Value, json};
use tourbillon_tests::wait_until;

use crate::fixture::{Finish, command, dev_relay};

const LINES: &str = r#"
{"to": "b", "at": "2999-01-01T00:00:00Z", "value": null, "key_base64": "/w==", "partition": 0}
{"to": "a", "at": "2998-01-01T00:00:00Z", "value": "four", "key": "\u001b[2J", "id": "second"}
{"to": "a", "after": "1h", "value": "", "key": "k", "id": "first"}
"#;

#[test]
fn list_shows_what_is_pending_in_order_and_filters_it() {
    let (relay, kafka) = dev_relay(&[]);
    assert_eq!(command(&kafka, "list").succeeds(), "0 pending records\n");
    command(&kafka, "send -").with_input(LINES).succeeds();
    wait_until("three pending records", || relay.metric("pending") == 3.0);

    assert_eq!(
        command(&kafka, "list --after 2h").succeeds(),
        "DUE                          TO  PARTITION  ID      KEY        BYTES\n\
         2998-01-01T00:00:00.000000Z  a   -          second  \\u{1b}[2J  4\n\
         2999-01-01T00:00:00.000000Z  b   0          -       \\xff       null\n\
         2 pending records\n"
    );
    let listed = |filter: &str, field: &str| -> Value {
        let lines = command(&kafka, &format!("list --json {filter}")).succeeds();
        let records = lines.lines().map(|line| line.parse::<Value>().unwrap());
        records.map(|record| record[field].clone()).collect()
    };
    assert_eq!(listed("", "id"), json!(["first", "second", null]));
    assert_eq!(listed("--to b", "key_base64"), json!(["/w=="]));
    assert_eq!(listed("--id second", "value_bytes"), json!([4]));
    assert_eq!(listed("--before 2998-01-01T00:00Z", "id"), json!(["first"]));
    assert_eq!(listed("--before now", "id"), json!([]));
    assert_eq!(listed("--after -2h --limit 1", "id"), json!(["first"]));
    command(&kafka, "list --before 2998-01-01").fails(2, "no time zone");

    command(&kafka, "list --kafka-state-topic timebridge").fails(1, "not a relay's state topic");

    let (_, unread) = io::pipe().unwrap();
    assert_eq!(command(&kafka, "list").stdout(unread).exits(0).1, "");

    command(&kafka, "cancel first").succeeds();
    wait_until("the cancel to show", || {
        listed("", "id") == json!(["second", null])
    });
}
