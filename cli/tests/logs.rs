//! `feedline analyze` and `feedline audit`.

use std::fmt::Write;
use std::fs;
use std::io::Cursor;
use std::path::Path;
use std::process::Command;

use feedline::{Layout, Order};
use serde_json::{Value, json};

/// The exit code, standard output and standard error of a command line run in `dir`.
fn feedline(dir: &Path, words: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_feedline"));
    let output = command.args(words.split(' ')).current_dir(dir).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().unwrap(), out, err)
}

fn json(dir: &Path, words: &str) -> Value {
    let (_, out, err) = feedline(dir, words);
    serde_json::from_str(&out).expect(&err)
}

/// Three ranks whose files do not sort by rank.
fn write_energon_logs(dir: &Path) {
    for rank in 0..3 {
        let config = r#"{"map_fn_config": {"training": true, "_path": "/data"}}"#;
        let mut log = format!(
            r#"{{"t": "SavableLoader.__init__", "r": {rank}, "id": 0, "config": {config}}}"#
        );
        for step in 0..13 {
            let keys = [0, 1, 2].map(|row| ((step * step + 5 * rank + 7 * row) % 23).to_string());
            let head = r#"{"t": "SavableDataLoader.yield", "id": 0"#;
            write!(log, "\n{head}, \"r\": {rank}, \"global_idx\": {step}, \"keys\": {keys:?}}}")
                .unwrap();
        }
        fs::write(dir.join(format!("{}.jsonl", rank * 6)), log).unwrap();
    }
}

#[test]
fn the_picture_has_the_pixels_of_energons() {
    let dir = tempfile::tempdir().unwrap();
    write_energon_logs(dir.path());
    let summary = json(
        dir.path(),
        "analyze-debug . --heatmap-steps 4 --heatmap-samples 4 --heatmap-gain 1.5 --json",
    );
    assert_eq!((&summary["unique_keys"], &summary["steps"]), (&23.into(), &13.into()));
    let file = Cursor::new(fs::read(dir.path().join("heatmap.png")).unwrap());
    let mut png = png::Decoder::new(file).read_info().unwrap();
    let mut pixels = vec![0; png.output_buffer_size().unwrap()];
    assert_eq!(png.next_frame(&mut pixels).unwrap().width, 4);
    // From megatron-energon 7.4.1, on the same logs with the same flags.
    assert_eq!(
        pixels,
        [
            255, 255, 255, 251, 255, 255, 177, 191, 110, 0, 0, 34, 222, 223, 238, 182, 191, 119,
            255, 255, 255, 153, 159, 84, 216, 223, 161, 255, 255, 255, 194, 191, 221, 34, 31, 59
        ]
    );
}

#[test]
fn an_error_exits_with_1_a_warning_with_0_and_bad_input_with_2() {
    let dir = tempfile::tempdir().unwrap();
    let log = |steps: u32| -> String {
        (0..steps)
            .map(|step| format!("{{\"step\": {step}, \"keys\": [{}]}}\n", step % 100))
            .collect()
    };
    for (text, code, says) in [
        (log(100), 0, "warning: poor-shuffle"),
        (log(300), 1, "error: same-order"),
        (log(100) + "{\"step\": 1", 0, "warning: run.jsonl:101: the last line is torn"),
        (log(3) + "Traceback\n" + &log(3), 2, "error: run.jsonl:4: "),
        (String::new(), 2, "error: run.jsonl: no delivered sample"),
    ] {
        fs::write(dir.path().join("run.jsonl"), text).unwrap();
        let (got, out, err) = feedline(dir.path(), "audit run.jsonl");
        assert!(got == code && format!("{out}{err}").contains(says), "{got}: {out}{err}");
    }
}

#[test]
fn a_huge_picture_is_refused_before_the_logs_are_read() {
    let (code, _, err) = feedline(Path::new("."), "analyze absent --heatmap-steps 999999999");
    assert!(code == 2 && err.contains("a heatmap of 999999999 steps"), "{err}");
}

#[test]
fn a_plain_log_is_judged_rightly_across_resumes_on_other_ranks() {
    // Epochs of 125 steps of 32. Each stretch is a number of ranks, and the step that it ends before.
    let kinds = |stretches: &[(u64, u64)], seed: fn(u64) -> u64| {
        let (dir, mut logs, mut first) = (tempfile::tempdir().unwrap(), vec![String::new(); 4], 0);
        for &(ranks, end) in stretches {
            for at in std::mem::replace(&mut first, end)..end {
                let (epoch, step, mut keys) = (at / 125, at % 125, [0; 32]);
                let order = Order::builder(4000, Layout::new(32).unwrap()).seed(seed(epoch));
                order.build().unwrap().fill(step, 0, &mut keys);
                for (rank, log) in (0..ranks).zip(&mut logs) {
                    let keys: Vec<_> =
                        keys[rank as usize..].iter().step_by(ranks as usize).collect();
                    let line = json!({"rank": rank, "epoch": epoch, "step": step, "keys": keys});
                    writeln!(log, "{line}").unwrap();
                }
            }
        }
        for (rank, log) in logs.iter().enumerate() {
            fs::write(dir.path().join(format!("{rank}.jsonl")), log).unwrap();
        }
        let findings = json(dir.path(), "audit . --json")["findings"].take();
        findings.as_array().unwrap().iter().map(|one| one["kind"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(kinds(&[(4, 150), (2, 300), (4, 500)], |epoch| epoch), [""; 0]);
    assert_eq!(kinds(&[(4, 1000), (2, 1125)], |_| 0)[0], "same-order");
}

#[test]
fn the_pieces_of_a_split_document_are_no_repeats_in_any_kind_of_log() {
    let dir = tempfile::tempdir().unwrap();
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/v1/tokens.tar.gz");
    let file = format!(
        "batch = 4\nlanes = 2\n[[source]]\nname = 't'\npath = '{data}'\n[pack]\ntokens = 2"
    );
    fs::write(dir.path().join("p.toml"), file).unwrap();
    let mut printed = String::new();
    for format in ["native", "energon"] {
        let run = format!("run p.toml --log {format} --log-format {format} --save {format}-state");
        printed = feedline(dir.path(), &format!("{run} --steps 50 --print")).1;
        for rank in 0..2 {
            let more = format!("{run} --steps 200 --resume {format}-state --rank {rank} --ranks 2");
            assert_eq!(feedline(dir.path(), &more).0, 0);
        }
    }
    fs::write(dir.path().join("printed.jsonl"), printed).unwrap();
    // The 40 documents make about 137 rows.
    for (log, deliveries) in
        [("native", 225..240), ("energon", 225..240), ("printed.jsonl", 55..65)]
    {
        let verdict = json(dir.path(), &format!("audit {log} --json"));
        let is_error = |finding: &&Value| finding["kind"] != "poor-shuffle";
        assert_eq!(verdict["findings"].as_array().unwrap().iter().find(is_error), None, "{log}");
        assert!(deliveries.contains(&verdict["deliveries"].as_u64().unwrap()), "{log}: {verdict}");
    }
}
