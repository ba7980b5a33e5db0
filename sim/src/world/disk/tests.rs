use std::collections::BTreeSet;

use super::*;

/// What a power cut can leave of a file of two sectors, after `prepare`.
fn outcomes(prepare: impl Fn(&Disk, &dyn Storage)) -> BTreeSet<Option<Vec<u8>>> {
    let outcome = |seed| {
        let disk = Disk::new(seed);
        prepare(&disk, &*disk.mount("dir"));
        disk.end_process();
        disk.cut_power();
        let device = disk.device.lock();
        device.folders[Path::new("dir")].cache.contents("file")
    };
    (0..200).map(outcome).collect()
}

fn written(storage: &dyn Storage) -> Box<dyn tourbillon::wal::File> {
    let file = storage.open("file").unwrap();
    file.grow(1024).unwrap();
    file.write_at(0, &[1; 1024]).unwrap();
    file
}

#[test]
fn what_was_synced_with_its_name_always_survives() {
    let left = outcomes(|_, storage| {
        written(storage).sync().unwrap();
        storage.sync().unwrap();
    });
    assert_eq!(left, [Some(vec![1; 1024])].into());
}

#[test]
fn a_synced_file_can_vanish_if_its_name_was_not_synced() {
    let left = outcomes(|_, storage| written(storage).sync().unwrap());
    assert_eq!(left, [None, Some(vec![1; 1024])].into());
}

#[test]
fn unsynced_sectors_are_lost_reordered_and_torn() {
    let left = outcomes(|_, storage| {
        written(storage);
        storage.sync().unwrap();
    });
    let has = |test: fn(&[u8]) -> bool| left.iter().flatten().any(|bytes| test(bytes));
    assert!(has(<[u8]>::is_empty));
    assert!(has(|bytes| bytes.first() == Some(&0) && bytes[1023] == 1));
    assert!(has(|bytes| bytes.first() == Some(&1) && bytes[511] == 0));
}

#[test]
fn a_sync_after_a_failed_one_succeeds_without_the_data() {
    let left = outcomes(|disk, storage| {
        let file = written(storage);
        storage.sync().unwrap();
        disk.fail_next_sync();
        file.sync().unwrap_err();
        file.sync().unwrap();
    });
    assert!(left.contains(&Some(vec![0; 1024])));
}

#[test]
fn a_full_disk_refuses_growth_and_takes_writes() {
    let disk = Disk::new(0);
    let file = written(&*disk.mount("dir"));
    disk.fill();
    let refusal = file.grow(1025).unwrap_err();
    assert_eq!(refusal.kind(), io::ErrorKind::StorageFull);
    file.write_at(0, &[2; 1024]).unwrap();
}

#[test]
fn every_call_fails_from_the_crash_on() {
    let disk = Disk::new(0);
    let storage = disk.mount("dir");
    disk.crash_after(1);
    let answers = [(); 3].map(|()| storage.list().is_ok());
    assert_eq!(answers, [true, false, false]);
    disk.end_process();
    assert!(storage.list().is_err() && disk.mount("dir").list().is_ok());
}
