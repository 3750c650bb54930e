//! The ways in which users of the Python package `webdataset` name their shards.

mod common;

use std::fs;

use common::{DIGITS, output, refusal};

#[test]
fn each_spelling_gives_the_same_batches() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().display();
    for copy in ["set", "a::b"] {
        fs::create_dir(folder.path().join(copy)).unwrap();
        for name in ["digits-00.tar", "digits-01.tar"] {
            fs::copy(format!("{DIGITS}/{name}"), folder.path().join(copy).join(name)).unwrap();
        }
    }
    let variables = format!("HOME={root} WDS_ROOT={root}/set ROOT=wrong PLAIN=set");
    let run =
        |data: &str| output(&folder, &format!("{variables} run {data} --batch 64 --eval --print"));
    let with_file = |path: &str| {
        let text = format!("[[source]]\nname = 's'\npath = '{path}'");
        fs::write(folder.path().join("set/p.toml"), text).unwrap();
        run("~/set/p.toml")
    };
    let (wanted, wanted_with_file) = (run("set"), with_file("*.tar"));
    for name in [
        "${ROOT}/digits-{00..01}.tar",
        "~/set",
        &format!("file://{root}/s%65t/digits-{{00..01}}.tar"),
        &format!("file:{root}/set/digits-00.tar::~/set/*1.tar"),
    ] {
        assert!(run(name) == wanted && with_file(name) == wanted_with_file, "{name}");
    }
    for name in ["set/digits-00.tar::set/digits-01.tar", "${PLAIN}", "file:set", "a::b/*.tar"] {
        assert!(run(name) == wanted, "{name}");
    }
    assert!(with_file("digits-00.tar::digits-01.tar") == wanted_with_file);
    refusal(&folder, "run ${ROOT}/a.tar --batch 1", &["WDS_ROOT"]);
}

#[test]
fn a_pipe_is_refused_and_not_run() {
    let folder = tempfile::tempdir().unwrap();
    for path in ["pipe:touch hush", "a.tar::pipe:touch hush"] {
        fs::write(folder.path().join("p.toml"), format!("[[source]]\nname = 's'\npath = '{path}'"))
            .unwrap();
        assert!(!refusal(&folder, "run p.toml --batch 1", &["no command is run"]).contains("hush"));
        assert!(!folder.path().join("hush").exists());
    }
    refusal(&folder, "index pipe:true", &["no command is run"]);
}
