use std::fs;
use std::io::{Seek, SeekFrom, Write};

use feedline::{Config, Element, Example};
use serde_json::json;

use crate::common::*;

fn sequences<E: Element + From<u16>>() -> Vec<Example> {
    let tokens = |len: u16| (60_000..60_000 + len).map(E::from).collect::<Vec<_>>();
    (0..6).map(|len| Example::new().with("tokens", list(&tokens(len)))).collect()
}

#[test]
fn a_pair_is_read_once_however_it_is_named() {
    for name in ["uint16.idx", "uint16.bin", "uint16", "uint16.*", "uint16.{idx,bin}"] {
        assert_eq!(rows(data("megatron").join(name), json!({})), sequences::<u16>(), "{name}");
    }
    let all = [sequences::<i32>(), sequences::<i32>(), sequences::<u16>()].concat();
    let folder = copy("megatron");
    for _ in ["by its own index", "with checksums"] {
        assert_eq!(rows(&folder, json!({})), all);
        Config::new([&folder]).unwrap().index(false).unwrap();
    }
    assert!(order(data("megatron/int32.idx")).contains(&"int32.bin/5".into()));
}

#[test]
fn every_cut_is_found_at_opening() {
    let folder = copy("megatron");
    let config = source(folder.path().join("uint16.idx"), json!({}));
    for name in ["uint16.idx", "uint16.bin"] {
        let file = folder.path().join(name);
        assert_cuts_are_found(&config, &file, &[]);
        let bytes = fs::read(&file).unwrap();
        fs::write(&file, &bytes[..bytes.len() - 2]).unwrap();
        assert!(config.open().is_err());
        fs::write(&file, bytes).unwrap();
    }
}

#[test]
fn a_damaged_or_foreign_index_is_refused() {
    let folder = copy("megatron");
    let path = folder.path().join("int32.idx");
    let sound = fs::read(&path).unwrap();
    for (at, bytes, cause) in [
        (0, &b"TNTIDX\0\0"[..], "legacy"),
        (9, &[2], "version is 2"),
        (17, &[99], "unknown code"),
        (18, &[255; 8], "sequences take"),
        (34 + 4 * 3, &[9], "sequence 3 is damaged"),
        (34 + 4 * 4, &[255; 4], "sequence 4 is damaged"),
        (34 + 24 + 8 * 4, &[255; 8], "is damaged"),
    ] {
        let mut damaged = sound.clone();
        damaged[at..at + bytes.len()].copy_from_slice(bytes);
        fs::write(&path, damaged).unwrap();
        assert_refused(&path, json!({}), &["int32.idx", cause]);
    }
    fs::remove_file(&path).unwrap();
    assert_refused(path.with_extension("bin"), json!({"format": "megatron"}), &["needs its .idx"]);
}

#[test]
fn a_billion_sequences_open_without_a_pass() {
    // All are empty but the last, so the index is one hole in its file.
    let (folder, count) = (tempfile::tempdir().unwrap(), 1_000_000_000u64);
    let mut index = fs::File::create(folder.path().join("a.idx")).unwrap();
    let words = [1, count, 0].map(u64::to_le_bytes);
    index
        .write_all(&[&b"MMIDIDX\0\0"[..], &words[0], &[8], &words[1], &words[2]].concat())
        .unwrap();
    index.seek(SeekFrom::Current(4 * (count as i64 - 1))).unwrap();
    index.write_all(&1i32.to_le_bytes()).unwrap();
    index.set_len(34 + 12 * count).unwrap();
    fs::write(folder.path().join("a.bin"), 7u16.to_le_bytes()).unwrap();
    let last = rows(folder.path().join("a"), json!({"split": "train[-2:]"}));
    assert_eq!(last, [&[][..], &[7u16]].map(|it| Example::new().with("tokens", list(it))));
}

#[test]
fn an_index_of_the_bin_as_raw_tokens_is_not_used() {
    let folder = copy("megatron");
    let path = folder.path().join("uint16.bin");
    source(&path, json!({"format": "tokens", "dtype": "uint16"})).index(false).unwrap();
    assert_eq!(rows(&path, json!({})), sequences::<u16>());
}
