//! `run`, `order`, `locate`, `index` and `shards`, on the bundled digits.

mod common;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use common::{DIGITS, command, keys, output, refusal, steps, terminate};
use serde_json::{Value, json};
use tempfile::tempdir;

#[test]
fn run_follows_the_order_and_locate_inverts_it() {
    let folder = tempdir().unwrap();
    let stored = keys(&steps(&folder, "run DIGITS --batch 357 --eval --print"));
    let run = keys(&steps(&folder, "run DIGITS --batch 8 --seed 3 --steps 60 --print"));
    let order = output(&folder, "order --samples 357 --batch 8 --seed 3 --steps 60");
    assert!(
        order.split_whitespace().map(|index| &stored[index.parse::<usize>().unwrap()]).eq(&run)
    );

    let key = run[400].as_str().unwrap();
    let found =
        steps(&folder, &format!("locate DIGITS --batch 8 --seed 3 --key {key} --epochs 2 --json"));
    assert_eq!((found.len(), &found[1]), (2, &json!({"step": 50, "row": 0, "epoch": 1})));
}

#[test]
fn padding_is_null_and_a_dump_holds_the_decoded_fields() {
    let folder = tempdir().unwrap();
    let last =
        steps(&folder, "run DIGITS --batch 4 --eval --from-step 89 --print --dump out").remove(0);
    for name in ["keys", "crc32"] {
        assert!(
            last[name].as_array().unwrap().iter().map(Value::is_null).eq([false, true, true, true])
        );
    }
    let dump = std::fs::read(folder.path().join("out/step-000089.npz")).unwrap();
    assert!(
        String::from_utf8_lossy(&dump)
            .contains("'|u1', 'fortran_order': False, 'shape': (4,8,8,1,)")
    );
}

#[test]
fn a_killed_run_resumes_on_another_world_size_with_nothing_lost() {
    let folder = tempdir().unwrap();
    let run = "run DIGITS --batch 8 --print";
    let mut child = command(&folder, &format!("{run} --save state --save-every 1"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let seen = lines.by_ref().take(12).count();
    child.kill().and_then(|()| child.wait()).unwrap();
    let seen = seen + lines.count();

    let half = format!("{run} --steps {} --rank 1 --ranks 2", seen + 5);
    let resumed = steps(&folder, &format!("{half} --resume state"));
    assert!((5..=6).contains(&resumed.len()) && steps(&folder, &half).ends_with(&resumed));
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_keeps_a_verdict() {
    let folder = tempdir().unwrap();
    let copied = |at| format!("{{\"rank\": {}, \"step\": {1}, \"keys\": [{1}]}}\n", at % 2, at / 2);
    std::fs::write(folder.path().join("log.jsonl"), String::from_iter((0..200).map(copied)))
        .unwrap();
    for (line, code) in [
        ("run DIGITS --batch 8 --print", 0),
        ("order --samples 9 --batch 3", 0),
        ("shards {0..9} --passes 99999999", 0),
        ("audit log.jsonl", 1),
        ("audit log.jsonl --json", 1),
        ("inspect DIGITS --pp squeeze_last_dim", 1),
    ] {
        let mut child =
            command(&folder, line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(code), ""),
            "{line}"
        );
    }
}

#[test]
fn a_closed_pipe_fails_a_run_that_was_to_be_saved() {
    let folder = tempdir().unwrap();
    let mut run = command(&folder, "run DIGITS --batch 8 --print --save state");
    let mut child = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("without its last save"));
}

#[test]
fn a_side_file_in_the_shards_own_format_is_not_read_unasked() {
    let folder = tempdir().unwrap();
    std::fs::create_dir(folder.path().join("set")).unwrap();
    let write =
        |name| std::fs::write(folder.path().join("set").join(name), "{\"a\": 1}\n").unwrap();
    let count =
        |data| output(&folder, &format!("run {data} --batch 1 --epochs 1 --print")).lines().count();
    write("metadata.jsonl");
    assert_eq!(count("set"), 1);
    write("info.0.jsonl");
    for line in ["run set --batch 1 --steps 1", "run set --batch 1 --steps 1 --split train[:1]"] {
        refusal(&folder, line, &["metadata.jsonl seems to describe"]);
    }
    assert_eq!(["set/info*", "set/*.jsonl", "set --split all"].map(count), [1, 2, 2]);
}

#[test]
fn bad_usage_and_bad_input_exit_2_and_name_the_cause() {
    let folder = tempdir().unwrap();
    output(&folder, "run DIGITS --batch 8 --steps 1 --save state");
    for (line, words) in [
        ("run DIGITS", "batch"),
        ("run absent.tar --batch 8", "absent.tar"),
        (
            "run DIGITS --batch 8 --resume nowhere",
            "no complete checkpoint\n  there is no such folder",
        ),
        ("run DIGITS --batch 8 --resume state --from-step 0", "its first is at step 1"),
        ("run DIGITS --batch 8 --from-step 100 --steps 10", "counted from 0"),
        ("order --samples 9 --batch 3 --from-step 100 --steps 10", "counted from 0"),
        ("run DIGITS/** --batch 8", "cannot end in **"),
        (
            "run DIGITS --batch 8 --seed 1 --resume state",
            "state: the checkpoint was saved with seed 0, not 1",
        ),
        ("run DIGITS --batch 8 --epochs 1 --remainder short --rank 0 --ranks 2", "one rank"),
        ("run DIGITS --batch 8 --threads 0", "threads"),
        ("run DIGITS --batch 8 --split val", "no split val"),
        ("run DIGITS --batch 8 --save DIGITS/digits-00.tar/state", "digits-00.tar/state"),
        ("order --samples 9 --batch 12 --lanes 5 --steps 1", "5 lanes"),
        ("locate DIGITS --batch 8 --key absent", "absent"),
        ("index .", "holds no .tar"),
    ] {
        let output = command(&folder, line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(words), "{line}: {message}");
    }
}

#[test]
fn index_sums_up_the_shards() {
    let folder = tempdir().unwrap();
    std::fs::copy(format!("{DIGITS}/digits-00.tar"), folder.path().join("a.tar")).unwrap();
    assert_eq!(
        output(&folder, "index ."),
        "1 shards, 250 samples, 0.5 MB; fields: cls, png\nmanifest: ./feedline.manifest\n"
    );
}

#[test]
fn shards_prints_a_line_a_pass_for_the_launchers_rank() {
    let folder = tempdir().unwrap();
    let mut command = command(&folder, "shards s{0..7} --chunk-size 10 --data-sharding --passes 2");
    let output = command.envs([("RANK", "1"), ("WORLD_SIZE", "2")]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "s4 s5 s7 s6\ns5 s7 s6 s4\n");
}

#[test]
fn ranks_that_sigterm_stops_at_different_steps_resume_at_the_lowest() {
    let folder = tempdir().unwrap();
    let run = "run DIGITS --batch 512 --lanes 4 --skip-errors --print";
    let stop = |(rank, lines)| {
        let mut child = command(&folder, &format!("{run} --save state --rank {rank} --ranks 2"));
        let mut child = child.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut printed = BufReader::new(child.stdout.take().unwrap()).lines();
        printed.nth(lines - 1);
        // A scheduler and a launcher may each send one.
        (0..2).for_each(|_| terminate(&child));
        let printed = lines + printed.count();
        assert_eq!(child.wait().unwrap().code(), Some(143));
        printed
    };
    // A pipe holds under ten of these lines.
    let [low, high] = [(0, 2), (1, 20)].map(stop);
    assert!(low < high);
    let resumed = steps(&folder, &format!("{run} --steps 25 --resume state"));
    assert!(resumed == steps(&folder, &format!("{run} --steps 25"))[low..]);
}

#[test]
fn a_block_means_the_same_to_order_a_flag_and_a_pipeline_file() {
    let folder = tempdir().unwrap();
    let flags = "--batch 8 --lanes 2 --shuffle window --steps 20";
    let stored = keys(&steps(&folder, "run DIGITS --batch 357 --eval --print"));
    let order = output(&folder, &format!("order --samples 357 {flags} --block 3"));
    assert_ne!(order, output(&folder, &format!("order --samples 357 {flags}")));
    let wanted = order.split_whitespace().map(|index| &stored[index.parse::<usize>().unwrap()]);
    assert!(
        wanted.clone().eq(&keys(&steps(&folder, &format!("run DIGITS {flags} --block 3 --print"))))
    );

    let file = format!("[[source]]\nname = 'a'\npath = '{DIGITS}'\nblock = 3");
    std::fs::write(folder.path().join("p.toml"), file).unwrap();
    let named = keys(&steps(&folder, &format!("run p.toml {flags} --print")));
    assert!(
        wanted.map(|key| key.as_str()).eq(named.iter().map(|key| key.as_str()?.strip_prefix("a:")))
    );
}

#[test]
fn a_signal_that_also_ends_the_reader_of_the_output_still_saves() {
    let folder = tempdir().unwrap();
    let mut child = command(&folder, "run DIGITS --batch 512 --print --save state");
    let mut child = child.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut printed = BufReader::new(child.stdout.take().unwrap()).lines();
    printed.nth(2);
    std::thread::sleep(std::time::Duration::from_millis(300));
    terminate(&child);
    std::thread::sleep(std::time::Duration::from_millis(100));
    drop(printed);
    assert_eq!(child.wait().unwrap().code(), Some(143));
    let resumed = steps(&folder, "run DIGITS --batch 512 --print --resume state --steps 12");
    assert!((2..12).contains(&resumed[0]["step"].as_u64().unwrap()));
}
