use std::assert_matches;
use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tourbillon_wal::{Error, Gap, Location};

use crate::{Place, SMALL, append, edit, places};

/// Writes batches of three over several segments, and closes the log.
fn fill(place: &Place) -> Vec<(Location, Vec<u8>)> {
    let (log, _) = place.open();
    let mut entries = Vec::new();
    for n in 0..40 {
        let bodies = [0, 1, 2].map(|i| vec![3 * n + i + 1; 90]);
        let mut at = append(&log, &bodies);
        for body in bodies {
            entries.push((at, body));
            at = at.after(90);
        }
    }
    entries
}

fn salvage(place: &Place) -> (Vec<Vec<u8>>, Vec<Gap>) {
    let mut bodies = Vec::new();
    let salvaged = tourbillon_wal::salvage(place.storage(), |_, entry| {
        bodies.push(entry.body.to_vec());
        Ok(())
    });
    (bodies, salvaged.unwrap().1)
}

fn refusal(place: &Place) -> Error {
    place.open_with(SMALL).unwrap_err()
}

#[test]
fn a_torn_batch_is_cut_off_and_nothing_behind_it_comes_back() {
    for place in places() {
        append(&place.open().0, &["confirmed"]);
        let (log, _) = place.open();
        let mark = fs::read(place.mark()).unwrap();
        let torn = append(&log, &["aaaa", "bbbb"]);
        append(&log, &["stale"]);
        append(&log, &[[9; 4000]]);
        drop(log);
        // As after a power cut: the later pages reached the disk, and neither this one nor the mark.
        fs::write(place.mark(), mark).unwrap();
        edit(&place.segment(1), |bytes| {
            bytes[torn.after(4).offset as usize + 13] = 0;
        });

        let (log, found) = place.open();
        assert_eq!(found, [b"confirmed"]);
        assert_eq!(append(&log, &["cccc", "dddd"]), torn);
        drop(log);
        assert_eq!(place.open().1, [&b"confirmed"[..], b"cccc", b"dddd"]);
    }
}

#[test]
fn damage_to_the_last_confirmed_entry_names_its_file_and_offset() {
    for place in places() {
        let (at, _) = fill(&place).pop().unwrap();
        let file = place.segment(at.segment);
        edit(&file, |bytes| bytes[at.offset as usize + 20] ^= 1);
        let before = fs::read(&file).unwrap();

        let message = refusal(&place).to_string();
        assert!(message.contains(file.to_str().unwrap()), "{message}");
        assert!(
            message.contains(&format!("offset {}", at.offset)),
            "{message}"
        );
        assert_eq!(fs::read(&file).unwrap(), before);
    }
}

#[test]
fn a_missing_segment_is_damage_wherever_it_was() {
    for number in 1..=4 {
        let [place, _] = places();
        let mut entries = fill(&place);
        assert_eq!(entries.last().unwrap().0.segment, 4);
        fs::remove_file(place.segment(number)).unwrap();
        assert_matches!(refusal(&place), Error::Damaged { path, .. } if path == place.segment(number));

        let (bodies, gaps) = salvage(&place);
        entries.retain(|(at, _)| at.segment != number);
        assert!(bodies.iter().eq(entries.iter().map(|(_, body)| body)));
        assert!(
            gaps.iter()
                .map(|gap| gap.path.clone())
                .eq([place.segment(number)])
        );
    }
}

#[test]
fn a_segment_of_another_log_is_damage() {
    let [place, other] = places();
    fill(&place);
    fill(&other);
    fs::copy(other.segment(2), place.segment(2)).unwrap();
    assert!(refusal(&place).to_string().contains("another log"));
}

#[test]
fn a_lost_mark_is_damage_and_salvage_finds_everything() {
    let [place, _] = places();
    let entries = fill(&place);
    fs::remove_file(place.mark()).unwrap();
    assert_matches!(refusal(&place), Error::Damaged { path, .. } if path == place.mark());
    let (bodies, gaps) = salvage(&place);
    assert_eq!((bodies.len(), gaps.len()), (entries.len(), 1));
}

#[test]
fn one_bad_copy_of_the_mark_does_no_harm() {
    for offset in [8, 26, 512 + 8, 512 + 26] {
        let [place, _] = places();
        let entries = fill(&place);
        edit(&place.mark(), |bytes| bytes[offset] ^= 0x40);
        assert_eq!(place.open().1.len(), entries.len());
    }
}

#[test]
fn a_newer_format_is_refused_by_its_version() {
    let [in_segment, in_mark] = places();
    fill(&in_segment);
    edit(&in_segment.segment(2), |bytes| bytes[8] = 2);
    fill(&in_mark);
    edit(&in_mark.mark(), |bytes| (bytes[8], bytes[520]) = (2, 2));
    for place in [in_segment, in_mark] {
        assert!(refusal(&place).to_string().contains("format version 2"));
    }
}

#[test]
fn a_flipped_bit_in_the_version_is_damage_and_no_newer_format() {
    let [place, _] = places();
    fill(&place);
    edit(&place.segment(2), |bytes| bytes[10] ^= 0x20);
    assert_matches!(refusal(&place), Error::Damaged { .. });
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_flipped_or_cut_segment_opens_whole_or_is_refused_and_salvage_keeps_the_rest(
        number in 1..=4u32,
        offset in 0..4096u32,
        bit in proptest::option::of(0..8u8),
    ) {
        let [place, _] = places();
        let entries = fill(&place);
        edit(&place.segment(number), |bytes| match bit {
            Some(bit) => bytes[offset as usize] ^= 1 << bit,
            None => bytes.truncate(offset as usize),
        });
        let is_hit = |at: &Location| {
            at.segment == number && offset < at.after(90).offset && (bit.is_none() || at.offset <= offset)
        };
        let intact: Vec<_> = entries.iter().filter(|(at, _)| !is_hit(at)).map(|(_, body)| body.clone()).collect();

        let (bodies, gaps) = salvage(&place);
        prop_assert_eq!(&bodies, &intact);
        match place.open_with(SMALL) {
            Ok((log, found)) => {
                prop_assert_eq!((found.len(), gaps), (entries.len(), vec![]));
                prop_assert_eq!(found, intact);
                append(&log, &[[0; 4000]]);
                drop(log);
                prop_assert_eq!(place.open().1.len(), entries.len() + 1);
            }
            Err(Error::Damaged { path, .. } | Error::NewerFormat { path, .. }) => {
                prop_assert_eq!(&path, &place.segment(number));
                prop_assert!(gaps.iter().any(|gap| gap.path == path));
            }
            Err(other) => prop_assert!(false, "{other}"),
        }
    }
}
