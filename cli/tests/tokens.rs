//! Text, rows of tokens and phases through the command: files, checkpoints, logs and metrics.

mod common;

use std::fs;

use common::{outcome, output, refusal, steps};
use serde_json::Value;
use tempfile::TempDir;

const TEXT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../data/text");
const SOURCES: &str = r#"
[[source]]
name = "stories"
path = "TEXT/stories"
[[source]]
name = "sums"
path = "TEXT/sums.jsonl"
"#;

/// Writes a pipeline file that tokenizes, with `keys` before its tables and `tables` after.
fn write(folder: &TempDir, name: &str, keys: &str, tables: &str) {
    let text =
        format!("batch = 8\npp = 'tokenize(\"TEXT/tokenizer.json\", eos=0)'\n{keys}\n{tables}");
    fs::write(folder.path().join(name), text.replace("TEXT", TEXT)).unwrap();
}

fn findings(folder: &TempDir, logs: &str) -> Vec<Value> {
    let verdict: Value =
        serde_json::from_str(&outcome(folder, &format!("audit {logs} --json")).1).unwrap();
    verdict["findings"].as_array().unwrap().iter().map(|it| it["kind"].clone()).collect()
}

#[test]
fn a_resume_is_refused_with_other_ids_and_not_with_a_moved_tokenizer() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder, "a.toml", "", &format!("{SOURCES}[pack]\ntokens = 32"));
    output(&folder, "run a.toml --steps 3 --save state");
    let text = fs::read_to_string(folder.path().join("a.toml")).unwrap();
    let tokenizer = fs::read_to_string(format!("{TEXT}/tokenizer.json")).unwrap();
    fs::write(folder.path().join("moved.json"), &tokenizer).unwrap();
    fs::write(folder.path().join("other.json"), tokenizer.replace("endoftext", "end")).unwrap();
    let with = |from: &str, to: &str| {
        fs::write(folder.path().join("b.toml"), text.replace(from, to)).unwrap()
    };
    let own = format!("{TEXT}/tokenizer.json");
    for (from, to, words) in [
        (&*own, "other.json", "pp tokenize in source number 1, but with other contents"),
        ("eos=0", "eos=1", "tokenize"),
        ("eos=0)", "eos=0)|pad_to_shape([999], key=\"tokens\")", "not tokenize|pad_to_shape"),
        ("batch = 8", "batch = 8\npack_mode = 'concat'", "pack_mode best-fit, not concat"),
        ("batch = 8", "batch = 8\nweigh = 'tokens'", "weigh tokens"),
        ("tokens = 32", "tokens = 64", "pack { tokens = 32 }, not { tokens = 64 }"),
        ("batch = 8", "batch = 16", "from_step = 3\n    batch = 16"),
    ] {
        with(from, to);
        refusal(&folder, "run b.toml --steps 5 --resume state", &[words]);
    }
    with(&own, "moved.json");
    assert_eq!(
        steps(&folder, "run b.toml --steps 5 --resume state --print"),
        steps(&folder, "run a.toml --steps 5 --print")[3..]
    );
}

#[test]
fn bad_keys_are_named_with_their_lines() {
    let folder = tempfile::tempdir().unwrap();
    for (keys, tables, words) in [
        ("weigh = 'tokens'", "", ["a.toml:3", "add [pack]"]),
        ("pack_mode = 'concat'", "", ["a.toml:3", "there is no [pack]"]),
        ("", "[pack]\npack_mode = 'concat'", ["a.toml:12", "above all tables"]),
        ("", "[phase]\nfrom_step = 1", ["a.toml:11", "two brackets"]),
        ("pack_mode = 'wrap'", "[pack]\ntokens = 8", ["a.toml:3", "`concat`"]),
        ("", "pack = { tokens = 9 }\n[pack]\ntokens = 8", ["a.toml:11", "same fields and lengths"]),
        (
            "",
            "[[phase]]\nfrom_step = 3\nweights = { web = 1 }",
            ["a.toml:13", "only: stories, sums"],
        ),
        ("", "[[phase]]\nbatch = 3", ["a.toml:11", "from_step"]),
        ("", "[[phase]]\nfrom_step = 3\nbatch = 0", ["a.toml:13", "at least 1"]),
    ] {
        write(&folder, "a.toml", keys, &format!("{SOURCES}{tables}"));
        refusal(&folder, "run a.toml --steps 1", &words);
    }
}

#[test]
fn a_source_beside_one_that_is_packed_alone_has_a_row_for_each_document() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder, "a.toml", "", &format!("{SOURCES}pack = {{ tokens = 128 }}"));
    for step in steps(&folder, "run a.toml --steps 4 --print") {
        for row in step["keys"].as_array().unwrap().iter().map(|row| row.as_array().unwrap()) {
            let sums = row.iter().filter(|key| key.as_str().unwrap().starts_with("sums:")).count();
            assert!(
                if sums == 0 { row.len() == 1 } else { sums == row.len() && sums > 2 },
                "{row:?}"
            );
        }
    }
}

#[test]
fn the_audit_follows_a_job_through_its_phases_and_a_rollback() {
    let ramp = "weight = 0\n[[phase]]\nfrom_step = 40\nbatch = 48\n[[phase]]\nfrom_step = 60\nweights = { sums = 1 }";
    let plans = [
        ("", ""),
        ("pack_mode = 'concat'\nweigh = 'tokens'", "[pack]\ntokens = 16"),
        ("", "[pack]\ntokens = 32"),
    ];
    for ((keys, pack), format) in plans.into_iter().zip(["native", "native", "energon"]) {
        let folder = tempfile::tempdir().unwrap();
        let run = |file: &str, flags: &str, ranks: usize| {
            for rank in 0..ranks {
                let outputs = format!(
                    "--save state --save-every 10 --keep 9 --log logs --log-format {format}"
                );
                output(
                    &folder,
                    &format!("run {file} {flags} {outputs} --rank {rank} --ranks {ranks}"),
                );
            }
        };
        write(&folder, "a.toml", keys, &format!("{SOURCES}weight = 0\n{pack}"));
        write(&folder, "b.toml", keys, &format!("{SOURCES}{ramp}\n{pack}"));
        let change = "[[phase]]\nfrom_step = 50\nskip = 3\nweights = { stories = 1, sums = 1 }";
        write(&folder, "c.toml", keys, &format!("{SOURCES}{ramp}\n{change}\n{pack}"));
        run("a.toml", "--steps 40", 2);
        run("b.toml", "--steps 90 --resume state --from-step 40", 3);
        assert!(findings(&folder, "logs").is_empty(), "{keys} {pack}");
        run("c.toml", "--steps 60 --resume state --from-step 50", 1);
        run("c.toml", "--steps 100 --resume state --from-step 60", 4);
        assert!(findings(&folder, "logs").is_empty(), "{keys} {pack}");

        output(&folder, "run c.toml --steps 100 --log whole");
        let counts = |logs| {
            let verdict: Value =
                serde_json::from_str(&output(&folder, &format!("audit {logs} --json"))).unwrap();
            (verdict["deliveries"].clone(), verdict["times_seen"].clone())
        };
        assert_eq!(counts("logs"), counts("whole"), "{keys} {pack}");
    }
}

#[test]
fn the_metrics_count_each_sources_tokens_and_the_padding() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder, "a.toml", "", &format!("{SOURCES}[pack]\ntokens = 100"));
    let (code, _, said) =
        outcome(&folder, "run a.toml --steps 4 --progress-every 2 --metrics board");
    assert!(code == 0 && said.contains("% padding: ") && said.contains(" from sums ("), "{said}");
    let events = fs::read_dir(folder.path().join("board")).unwrap().next().unwrap().unwrap();
    let events = String::from_utf8_lossy(&fs::read(events.path()).unwrap()).into_owned();
    assert!(["tokens/stories", "tokens/sums", "padding"].iter().all(|tag| events.contains(tag)));
}

#[test]
fn a_later_source_that_cannot_be_tokenized_is_refused_at_the_start() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("late.jsonl"), "{\"content\": \"words\"}\n").unwrap();
    let late = "[[source]]\nname = 'late'\npath = 'late.jsonl'\nweight = 0\n[[phase]]\nfrom_step = 900\nweights = { late = 1 }";
    write(&folder, "a.toml", "", &format!("{SOURCES}{late}\n[pack]\ntokens = 8"));
    refusal(&folder, "run a.toml --steps 1", &["the phase from step 900", "late.jsonl/0", "text"]);
}

#[test]
fn chunks_mix_with_text_that_the_files_ops_tokenize() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.bin"), [1; 4000]).unwrap();
    let chunks = "[[source]]\nname = 'bin'\npath = 't.bin'\nformat = 'tokens'\ndtype = 'uint16'\nchunk = 8\nweight = 2";
    write(
        &folder,
        "a.toml",
        "weigh = 'tokens'\npack_mode = 'concat'",
        &format!("{SOURCES}{chunks}\n[pack]\ntokens = 8"),
    );
    let said = outcome(&folder, "run a.toml --steps 20").2;
    assert!(said.contains("640 from bin (50.0%)"), "{said}");
    let shown = output(&folder, "inspect a.toml");
    assert!(shown.contains("i32 [8]"), "{shown}");
    output(&folder, &format!("run a.toml --steps 20 --pp tokenize('{TEXT}/tokenizer.json')"));
    // A source's own ops are never passed over.
    let own = "pp = \"tokenize('TEXT/tokenizer.json')\"";
    let sources = format!("{SOURCES}{chunks}\n{own}\n[pack]\ntokens = 8");
    write(&folder, "a.toml", "weigh = 'tokens'\npack_mode = 'concat'", &sources);
    refusal(&folder, "run a.toml --steps 20", &["t.bin", "tokenize", "text"]);
}

#[test]
fn a_few_packed_documents_are_not_taken_for_a_repeated_order() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..8 {
        let source =
            "[[source]]\npath = 'TEXT/sums.jsonl'\nsplit = 'train[:7]'\n[pack]\ntokens = 64";
        write(&folder, "a.toml", &format!("seed = {seed}"), source);
        output(&folder, &format!("run a.toml --steps 30 --log logs-{seed}"));
        assert!(
            !findings(&folder, &format!("logs-{seed}")).contains(&"same-order".into()),
            "{seed}"
        );
    }
}
