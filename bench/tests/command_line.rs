//! The bench as its users run it, at tiny sizes.

use std::fs;
use std::path::Path;
use std::process::Command;

/// Runs the bench in `dir`. Gives its output if it succeeds, and its complaint if it fails.
fn bench(dir: &Path, arguments: &str) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_tourbillon-bench"))
        .args(arguments.split(' '))
        .args(["--dir", "."])
        .current_dir(dir)
        .output()
        .unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    if output.status.success() {
        Ok(out)
    } else {
        Err(error)
    }
}

#[test]
fn the_default_run_leaves_its_files_and_no_data() {
    let dir = tempfile::tempdir().unwrap();
    let arguments = "--count 3000 --max-delay 20ms --hgrm lag.hgrm --svg lag.svg --json run.json";
    let output = bench(dir.path(), arguments).unwrap();
    assert!(output.contains("Every record came back once"), "{output}");
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    assert!(read("lag.hgrm").contains("Total count    =         3000]"));
    assert!(read("lag.svg").contains("<polyline"));
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 3);

    bench(dir.path(), "report --from run.json --out page.html").unwrap();
    assert!(read("page.html").contains("3k records of 100 B"));
    bench(dir.path(), "report --from run.json --plots plots").unwrap();
    assert_eq!(fs::read_dir(dir.path().join("plots")).unwrap().count(), 1);
    let table = bench(dir.path(), "table --all run.json").unwrap();
    assert!(table.contains("| Extra lag, p99 | "), "{table}");
}

#[test]
fn every_mode_of_the_default_run_passes_its_checks() {
    let dir = tempfile::tempdir().unwrap();
    for flags in [
        "--durability Memory --wait spin --delays descending --payload 0",
        "--durability buffered --max-wait 1ms --delays heavy-tailed --min-delay 0s",
        "--delays fixed --rate 4000000000 --payload 5000",
    ] {
        bench(
            dir.path(),
            &format!("--count 2000 --max-delay 20ms {flags}"),
        )
        .unwrap();
    }
}

#[test]
fn the_wide_run_checks_its_own_work() {
    let dir = tempfile::tempdir().unwrap();
    let output = bench(dir.path(), "wide --quick --only call,delay,log,shape/few").unwrap();
    assert!(
        output.contains("reschedule") && !output.contains("Extra lag"),
        "{output}"
    );
}

#[test]
fn a_soaks_rows_name_the_command_that_repeats_it() {
    let dir = tempfile::tempdir().unwrap();
    bench(dir.path(), "soak --length 1500ms --json soak.json").unwrap();
    let table = bench(dir.path(), "table soak.json").unwrap();
    assert!(table.contains("`soak --length 1s500ms`"), "{table}");
}

#[test]
fn a_miss_in_saved_results_fails_under_check() {
    let dir = tempfile::tempdir().unwrap();
    bench(dir.path(), "--count 10 --max-delay 20ms --json run.json").unwrap();
    bench(dir.path(), "table run.json --check").unwrap();
    let path = dir.path().join("run.json");
    let saved = fs::read_to_string(&path).unwrap();
    let unreachable = saved.replace(r#""goal":null"#, r#""goal":{"times":1.0}"#);
    fs::write(path, unreachable).unwrap();
    for command in ["table run.json", "report --from run.json --out page.html"] {
        bench(dir.path(), command).unwrap();
        let complaint = bench(dir.path(), &format!("{command} --check")).unwrap_err();
        assert!(complaint.contains("targets missed"), "{complaint}");
    }
}

#[test]
fn a_closed_output_ends_the_run_quietly() {
    let dir = tempfile::tempdir().unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Command::new(env!("CARGO_BIN_EXE_tourbillon-bench"))
        .args(["--count", "10", "--max-delay", "20ms", "--dir"])
        .arg(dir.path())
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("other.json"), "[]").unwrap();
    for (arguments, cause) in [
        ("--min-delay 2s --max-delay 1s", "--min-delay is longer"),
        ("--max-delay 100years", "24h"),
        ("--max-wait 5", "unit"),
        ("--count 5 wide", "do not apply"),
        ("wide --only nothing", "call/list"),
        ("table other.json", "not a file that --json wrote"),
        (
            "report --out missing/page.html",
            "cannot write missing/page.html",
        ),
    ] {
        let complaint = bench(dir.path(), arguments).unwrap_err();
        assert!(complaint.contains(cause), "{arguments}: {complaint}");
    }
}
