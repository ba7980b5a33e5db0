use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Records that version 1 wrote, as `key value` in hexadecimal. They must stay readable.
const FIXTURE: &str = include_str!("state-v1.hex");

const TOPIC_ID: TopicId = 0x0011_2233_4455_6677_8899_aabb_ccdd_eeff;

type Stored = (Vec<u8>, Option<Vec<u8>>);

fn fixture() -> Vec<Stored> {
    let bytes = |hex: &str| {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (0..hex.len()).step_by(2).map(byte).collect()
    };
    let lines = FIXTURE.lines().filter(|line| !line.starts_with('#'));
    lines
        .map(|line| line.split_once(' ').unwrap())
        .map(|(key, value)| (bytes(key), (value != "null").then(|| bytes(value))))
        .collect()
}

fn origin(offset: i64) -> Origin {
    Origin {
        topic_id: TOPIC_ID,
        offset,
    }
}

fn pending<'a>(offset: i64, task: Task<'a>, message: &'a Message) -> StateRecord<'a> {
    StateRecord::Pending(Entry {
        origin: origin(offset),
        deadline_us: 1_800_000_060_000_000,
        stamp_us: 1_800_000_000_000_000,
        task,
        message: Message::trusted(message.encoded()),
    })
}

fn encode(record: &StateRecord<'_>) -> Stored {
    match record {
        StateRecord::Pending(entry) => {
            let bytes = entry.encode(&mut Vec::new());
            let (key, value) = bytes.split_at(Origin::BYTES);
            (key.into(), Some(value.into()))
        }
        StateRecord::Progress(progress, input) => {
            (PROGRESS_KEY.into(), Some(progress.encode(input)))
        }
        StateRecord::Gone(origin) => (origin.encode().into(), None),
        StateRecord::Foreign => unreachable!("the relay writes none"),
    }
}

#[test]
fn the_committed_fixture_is_read_and_written_byte_for_byte() {
    let order = Message::new("hi").with_key("k").with_header("a", "b");
    let bare = Message::from_parts(None, None, []);
    let deliver = |partition, id| Task::Deliver {
        topic: "orders",
        partition,
        id,
    };
    let records = [
        pending(7, deliver(Some(2), Some(b"id-1")), &order),
        pending(8, deliver(None, None), &bare),
        pending(9, Task::Reject { cause: "why" }, &order),
        pending(10, Task::CopyCancel { id: b"id-2" }, &bare),
        StateRecord::Gone(origin(7)),
        StateRecord::Progress(
            Progress {
                topic_id: TOPIC_ID,
                next_offset: 11,
                epoch: 2,
            },
            "in",
        ),
    ];
    assert_eq!(fixture(), records.each_ref().map(encode));
    for ((key, value), record) in fixture().iter().zip(records) {
        assert_eq!(
            StateRecord::decode(Some(key), value.as_deref()),
            Some(record)
        );
    }
}

#[test]
fn a_value_of_another_version_is_refused_and_a_foreign_key_is_not() {
    for (key, value) in fixture() {
        if let Some(mut value) = value {
            value[0] = 2;
            assert_eq!(StateRecord::decode(Some(&key), Some(&value)), None);
        }
    }
    for key in [None, Some("P"), Some("Reservation-0000000000007")] {
        let record = StateRecord::decode(key.map(str::as_bytes), Some(b"hello"));
        assert_eq!(record, Some(StateRecord::Foreign));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn a_damaged_record_is_refused_or_read_as_one_that_can_be_written(
        (key, value) in prop::sample::select(fixture()),
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
        cut in 0..24usize,
    ) {
        let mut bytes = [key.clone(), value.unwrap_or_default()].concat();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(bytes.len() - cut);
        let (key, value) = bytes.split_at(key.len().min(bytes.len()));
        if let Some(record @ StateRecord::Pending(_)) = StateRecord::decode(Some(key), Some(value)) {
            prop_assert!(Entry::decode(&bytes).is_ok());
            let (key, value) = encode(&record);
            prop_assert_eq!(StateRecord::decode(Some(&key), value.as_deref()), Some(record));
        }
    }
}
