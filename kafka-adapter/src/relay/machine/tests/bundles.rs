use super::*;
use crate::relay::format::StateRecord;

impl Rig {
    /// The state topic as compaction leaves it, without its tombstones.
    fn compacted(&self) -> Vec<Message> {
        let state = self.topic("in-state");
        let is_last = |&(at, record): &(usize, &Message)| {
            let mut later = state[at + 1..].iter();
            record.value().is_some() && later.all(|later| later.key() != record.key())
        };
        let kept = state.iter().enumerate().filter(is_last);
        kept.map(|(_, record)| record.clone()).collect()
    }

    fn bundle_lens(&self) -> Vec<u8> {
        let len = |record: &Message| match StateRecord::decode(record.key(), record.value())? {
            StateRecord::Pending(bundle, _) => Some(bundle.len),
            _ => None,
        };
        self.topic("in-state").iter().filter_map(len).collect()
    }
}

#[test]
fn neighbours_share_a_state_record_unless_one_would_pin_the_others() {
    let mut rig = Rig::exactly_once();
    let after = |after_us| record("", "out", after_us);
    rig.send(vec![after(DAY_US); 66]);
    rig.send([after(3 * DAY_US), after(5 * DAY_US)]);
    rig.send([after(5 * DAY_US).with_key("k").with_header(wire::ID, "a")]);
    rig.send(vec![record(&"x".repeat(12_000), "out", DAY_US); 3]);
    rig.run_for(SECOND_US);
    assert_eq!(rig.bundle_lens(), [64, 2, 2, 1, 2, 1]);
}

#[test]
fn a_bundle_that_has_partly_gone_is_restored_without_those_records_and_ends_with_no_trace() {
    let upsets: [fn(&mut Rig); 4] = [
        |_| {},
        |rig| rig.disk = Arc::default(),
        |rig| rig.rules.guarantee = Guarantee::AtLeastOnce,
        |rig| {
            let compacted = rig.compacted();
            rig.topics.insert("in-state".into(), compacted);
            rig.disk = Arc::default();
        },
    ];
    for upset in upsets {
        let mut rig = Rig::exactly_once();
        let seconds = [13, 11, 12, 14, 11, 14];
        let numbered = |(n, at): (usize, &u64)| record(&n.to_string(), "out", at * SECOND_US);
        rig.send(seconds.iter().enumerate().map(numbered));
        rig.run_for(21 * SECOND_US / 2);
        assert_eq!(rig.bundle_lens(), [6]);
        for left in [4, 3, 2, 0] {
            rig.run_for(SECOND_US);
            upset(&mut rig);
            rig.restart();
            assert_eq!(rig.status().pending, left);
        }
        assert_eq!(rig.values("out"), ["1", "4", "2", "0", "3", "5"]);
        assert_eq!(rig.compacted().len(), 1, "only the progress record");
    }
}
