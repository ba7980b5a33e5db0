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

fn bundle(offset: i64, len: usize) -> Bundle {
    let (topic_id, len) = (TOPIC_ID, len as u8);
    let first = Origin { topic_id, offset };
    Bundle { first, len }
}

fn pending<'a>(offset: i64, records: &[(Task<'a>, &'a Message)]) -> StateRecord<'a> {
    let bundle = bundle(offset, records.len());
    let entry = |(index, &(task, message)): (u8, &(_, &'a Message))| Entry {
        bundle,
        index,
        deadline_us: 1_800_000_060_000_000,
        stamp_us: 1_800_000_000_000_000,
        task,
        message: Message::trusted(message.encoded()),
    };
    StateRecord::Pending(bundle, (0..).zip(records).map(entry).collect())
}

fn encode(record: &StateRecord<'_>) -> Stored {
    let mut value = Vec::new();
    let key = match *record {
        StateRecord::Pending(bundle, ref entries) => {
            let encode = |entry: &Entry<'_>| entry.encode(&mut Vec::new()).to_vec();
            encode_records(&entries.iter().map(encode).collect::<Vec<_>>(), &mut value);
            bundle.key(Part::Records)
        }
        StateRecord::Gone(bundle, mask) if mask == bundle.all() => bundle.key(Part::Records),
        StateRecord::Gone(bundle, 0) => bundle.key(Part::Mask),
        StateRecord::Gone(bundle, mask) => {
            encode_mask(mask, &mut value);
            bundle.key(Part::Mask)
        }
        StateRecord::Progress(progress, input) => {
            return (PROGRESS_KEY.into(), Some(progress.encode(input)));
        }
        StateRecord::Foreign => unreachable!("the relay writes none"),
    };
    (key.into(), (!value.is_empty()).then_some(value))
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
    let progress = Progress {
        topic_id: TOPIC_ID,
        next_offset: 12,
        epoch: 2,
    };
    let plain = deliver(None, None);
    let records = [
        pending(7, &[(deliver(Some(2), Some(b"id-1")), &order)]),
        pending(8, &[(plain, &bare), (plain, &order)]),
        pending(10, &[(Task::Reject { cause: "why" }, &order)]),
        pending(11, &[(Task::CopyCancel { id: b"id-2" }, &bare)]),
        StateRecord::Gone(bundle(8, 2), 0b10),
        StateRecord::Gone(bundle(8, 2), 0b11),
        StateRecord::Gone(bundle(8, 2), 0),
        StateRecord::Progress(progress, "in"),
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
        if let Some(ref record @ StateRecord::Pending(_, ref entries)) = StateRecord::decode(Some(key), Some(value)) {
            for entry in entries {
                let mut scratch = Vec::new();
                prop_assert_eq!(&Entry::decode(entry.encode(&mut scratch)).unwrap(), entry);
            }
            let (key, value) = encode(record);
            prop_assert_eq!(StateRecord::decode(Some(&key), value.as_deref()), Some(record.clone()));
        }
    }
}
