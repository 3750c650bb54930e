//! `feedline criteo`, and `run` on Criteo files.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

const FEEDLINE: &str = env!("CARGO_BIN_EXE_feedline");
const SPLITS: [&str; 3] = ["train_data.bin", "test_data.bin", "val_data.bin"];

fn data() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../adapters/criteo/tests/data")
}

/// A scratch folder that holds the sample days.
fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(data()).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    folder
}

fn command(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(FEEDLINE);
    command.args(words.split(' ')).current_dir(folder);
    command
}

/// Standard output and standard error, after this exit code.
#[track_caller]
fn finish(mut command: Command, code: i32) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.code(), Some(code), "{stderr}");
    (stdout, stderr)
}

fn splits(folder: &Path) -> [Option<Vec<u8>>; 3] {
    SPLITS.map(|name| fs::read(folder.join(name)).ok())
}

#[test]
fn prepare_and_convert_write_dlrms_files() {
    let days =
        |end: &str| (0..5).map(|day| format!("day_{day}{end}")).collect::<Vec<_>>().join(" ");
    let prepare = format!("prepare {} --max-ind-range 10000000", days(""));
    for job in [prepare, format!("convert {} --threads 2", days("_reordered.npz"))] {
        let folder = folder();
        let (said, _) = finish(command(folder.path(), &format!("criteo {job} --out a/b")), 0);
        assert!(said.starts_with("a/b: 59 train rows, and 7 test and 6 val rows from day_4"));
        assert_eq!(splits(&folder.path().join("a/b")), splits(&data()));
    }
}

#[test]
fn after_a_bad_line_is_mended_prepare_goes_on() {
    let folder = folder();
    let words = "criteo prepare day_0 day_1 day_2 --out out --max-ind-range -1";
    let prepare = || command(folder.path(), words);
    let (day, sound) = (folder.path().join("day_2"), fs::read(data().join("day_2")).unwrap());
    fs::write(&day, [&sound[..], b"1\t2\n"].concat()).unwrap();
    assert!(finish(prepare(), 2).1.starts_with("error: day_2:18: the line has 2 "));
    assert_eq!(splits(&folder.path().join("out")), [None, None, None]);
    fs::write(&day, sound).unwrap();
    assert!(finish(prepare(), 0).1.contains("had finished 2 of the 3 days"));
}

#[test]
fn a_killed_prepare_ends_with_the_files_of_an_unbroken_one() {
    let folder = folder();
    let long = fs::read(data().join("day_1")).unwrap().repeat(300);
    fs::write(folder.path().join("long"), long).unwrap();
    let prepare =
        |out| command(folder.path(), &format!("criteo prepare day_0 long long day_2 --out {out}"));
    let mut child = prepare("out").stdout(Stdio::null()).spawn().unwrap();
    let record = folder.path().join("out/unfinished-prepare/day-0.record");
    while !record.exists() && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
    finish(prepare("out"), 0);
    finish(prepare("whole"), 0);
    assert!(splits(&folder.path().join("out")) == splits(&folder.path().join("whole")));
}

#[test]
fn a_failed_write_is_one_error_that_names_the_file_and_leaves_none() {
    for (words, file) in [
        ("criteo prepare day_0 day_1 --out out", "_data.bin.part"),
        ("criteo convert day_0_reordered.npz day_1_reordered.npz --out out", "_data.bin.part"),
        ("run train_data.bin --batch 8 --steps 1 --dump out", "step-000000.npz"),
    ] {
        let (folder, mut shell) = (folder(), Command::new("sh"));
        // A limit on file size fails a write as a full disk does.
        let script = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" {words}");
        shell.args(["-c", &script, FEEDLINE]).current_dir(&folder);
        let (_, error) = finish(shell, 2);
        assert!(error.starts_with("error: out/"), "{error}");
        assert!(error.contains(&format!("{file}: File too large")), "{error}");
        assert_eq!(fs::read_dir(folder.path().join("out")).unwrap().count(), 0);
    }
}

#[test]
fn run_gives_the_same_batches_from_days_and_from_binary_files_mapped_or_not() {
    let folder = folder();
    let dump = |data: &str, out: &str, mapped: bool| {
        let flags = "--batch 4 --epochs 1 --shuffle none --max-ind-range 3";
        let mut run = command(folder.path(), &format!("run {data} {flags} --dump {out}"));
        if !mapped {
            run.env("FEEDLINE_NO_MMAP", "1");
        }
        finish(run, 0);
        assert_eq!(fs::read_dir(folder.path().join(out)).unwrap().count(), 2);
        [0, 1].map(|step| {
            fs::read(folder.path().join(format!("{out}/step-00000{step}.npz"))).unwrap()
        })
    };
    let from_the_day = dump("day_4_reordered.npz --split val", "day", true);
    assert!(from_the_day == dump("val_data.bin", "mapped", true));
    assert!(from_the_day == dump("val_data.bin", "read", false));
}

#[test]
fn locate_finds_the_row_that_run_prints() {
    let (folder, data) = (folder(), "train_data.bin test_data.bin --batch 6 --seed 5 --epochs 1");
    let json = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let (steps, _) = finish(command(folder.path(), &format!("run {data} --print")), 0);
    let locate = format!("locate {data} --key test_data.bin/3 --json");
    let found = json(&finish(command(folder.path(), &locate), 0).0);
    let [step, row] = ["step", "row"].map(|field| found[field].as_u64().unwrap() as usize);
    assert_eq!(json(steps.lines().nth(step).unwrap())["keys"][row], "test_data.bin/3");
}

#[test]
fn days_in_a_shells_order_are_prepared_and_converted_by_number() {
    for (command, end) in [("prepare", ""), ("convert", "_reordered.npz")] {
        let folder = tempfile::tempdir().unwrap();
        for (from, to) in [(0, 1), (1, 9), (2, 10)] {
            let copy = folder.path().join(format!("day_{to}{end}"));
            fs::copy(data().join(format!("day_{from}{end}")), copy).unwrap();
        }
        let [sorted, by_number] = [("a", [1, 10, 9]), ("b", [1, 9, 10])].map(|(out, days)| {
            let days = days.map(|day| format!("day_{day}{end}")).join(" ");
            let said = common::output(&folder, &format!("criteo {command} {days} --out {out}"));
            assert!(said.contains("from day_10"), "{said}");
            let read = |split| fs::read(folder.path().join(format!("{out}/{split}_data.bin")));
            ["train", "test", "val"].map(|split| read(split).unwrap())
        });
        assert!(sorted == by_number);
    }
}
