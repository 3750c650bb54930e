//! Progress, metrics and profiles through `feedline run`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const DIGITS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../data/digits/train");

fn call(folder: &Path, flags: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_feedline"));
    command.current_dir(folder).args(["run", DIGITS, "--batch", "8"]).args(flags.split(' '));
    command.output().unwrap()
}

/// What a run that succeeds writes to standard error.
fn run(folder: &Path, flags: &str) -> String {
    let output = call(folder, flags);
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

/// The `step/total` of each progress line.
fn reported(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| line.split_once("), ETA: ")?.0.rsplit('(').next()).collect()
}

fn events(path: &Path) -> Vec<Value> {
    let mut trace: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    serde_json::from_value(trace["traceEvents"].take()).unwrap()
}

#[test]
fn progress_counts_finished_steps_and_says_why_the_run_waits() {
    let folder = tempfile::tempdir().unwrap();
    let text = run(folder.path(), "--steps 100 --progress-every 30");
    assert_eq!(reported(&text), ["30/100", "60/100", "90/100", "100/100"]);
    assert_eq!(text.matches("ETA: 0m; waited for data").count(), 4, "{text}");
}

#[test]
fn a_resumed_run_reports_at_the_same_steps() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "--steps 59 --save saved");
    let text = run(folder.path(), "--epochs 1 --from-step 149 --progress-every 50");
    assert_eq!(reported(&text), ["150/180", "180/180"]);
    let text = run(folder.path(), "--steps 100 --resume saved --progress-every 30");
    assert_eq!(reported(&text), ["60/100", "90/100", "100/100"]);
}

#[test]
fn each_report_reaches_tensorboard() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "--steps 100 --progress-every 25 --metrics board");
    let file = fs::read_dir(folder.path().join("board")).unwrap().next().unwrap().unwrap();
    let bytes = fs::read(file.path()).unwrap();
    for tag in ["steps_per_sec", "uptime", "data_wait"] {
        assert_eq!(String::from_utf8_lossy(&bytes).matches(tag).count(), 4, "{tag}");
    }
}

#[test]
fn a_profile_shows_the_workers_their_stages_and_the_queue() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "--steps 100 --threads 2 --profile traces --profile-at 20");
    let events = events(&folder.path().join("traces/step-000020/rank-0.json"));
    let names = BTreeSet::from_iter(events.iter().flat_map(|event| event["name"].as_str()));
    assert!(names.is_superset(&["read", "collate", "ready_batches"].into()), "{names:?}");
    let mut threads = events.iter().flat_map(|event| event["args"]["name"].as_str());
    assert!(threads.any(|name| name.starts_with("feedline-")));
}

#[test]
fn ranks_that_share_a_folder_get_a_merged_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    std::thread::scope(|scope| {
        for rank in 0..4 {
            scope.spawn(move || {
                run(path, &format!("--steps 50 --rank {rank} --ranks 4 --profile traces"))
            });
        }
    });
    let events = events(&path.join("traces/step-000010/merged.json"));
    let ranks = BTreeSet::from_iter(events.iter().flat_map(|event| event["pid"].as_u64()));
    assert_eq!(ranks, [0, 1, 2, 3].into());
}

#[test]
fn a_failed_profile_is_a_warning_but_unwritable_metrics_are_an_error() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("taken"), "").unwrap();
    let text = run(folder.path(), "--steps 20 --profile taken");
    assert!(text.contains("warning: a profile did not start: taken"), "{text}");
    let refused = call(folder.path(), "--steps 20 --metrics taken");
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("error: taken: "));
}
