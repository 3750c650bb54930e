use std::fs;

use feedline::{Example, Value, World};
use serde_json::{Value as Json, json};

use crate::common::*;

fn of(dtype: Option<&str>) -> Json {
    json!({"format": "tokens", "dtype": dtype})
}

fn one(tokens: Value) -> [Example; 1] {
    [Example::new().with("tokens", tokens)]
}

#[test]
fn a_file_is_one_sample() {
    let config = source(data("tokens/uint16.bin"), json!({})).format("tokens").dtype("uint16");
    assert_eq!(read(&config).unwrap(), one(list(&[1u16, 300, 60_000])));
    for (name, dtype) in [("int32.npy", None), ("big-endian.npy", Some("int32"))] {
        assert_eq!(rows(data("tokens").join(name), of(dtype)), one(list(&[1i32, 300, 60_000])));
    }
}

#[test]
fn a_header_is_known_by_its_bytes_and_not_by_the_name() {
    let folder = tempfile::tempdir().unwrap();
    let (raw, llmc) = (folder.path().join("raw.npy"), folder.path().join("llmc.bin"));
    fs::write(&raw, [0x1f, 0x8b, 1, 0]).unwrap();
    assert_eq!(rows(&raw, of(Some("uint16"))), one(list(&[0x8b1fu16, 1])));

    let mut bytes = [20240520u32, 1, 2].map(u32::to_le_bytes).concat();
    bytes.resize(1024, 0);
    fs::write(&llmc, [&bytes[..], &[5, 0, 6, 0]].concat()).unwrap();
    assert_eq!(rows(&llmc, of(Some("uint16"))), one(list(&[5u16, 6])));
    fs::write(&llmc, [&bytes[..], &[5, 0]].concat()).unwrap();
    assert_refused(&llmc, of(Some("uint16")), &["llmc.bin", "says 2 tokens"]);
}

#[test]
fn a_missing_or_wrong_dtype_is_refused() {
    for (name, keys, cause) in [
        ("tokens/uint16.bin", of(None), "give `dtype`"),
        ("tokens/uint16.bin", of(Some("uint32")), "no whole number"),
        ("tokens/uint16.bin", of(Some("float32")), "not a type of tokens"),
        ("tokens/int32.npy", of(Some("uint16")), "header says i32"),
        ("tokens/float32.npy", of(None), "not integers"),
        ("tfrecord/rows.tfrecord.gz", of(Some("uint8")), "compressed"),
        ("megatron/uint16.idx", json!({"dtype": "uint16"}), "only for the format tokens"),
    ] {
        assert_refused(data(name), keys, &[cause]);
    }
}

#[test]
fn a_cut_npy_and_a_huge_sample_are_refused() {
    let folder = copy("tokens");
    let path = folder.path().join("int32.npy");
    assert_cuts_are_found(&source(&path, of(None)), &path, &[]);
    fs::File::create(&path).unwrap().set_len((1 << 30) + 2).unwrap();
    assert_refused(&path, of(Some("uint16")), &["int32.npy", "over 1 GiB"]);
}

#[test]
fn a_checkpoint_does_not_fit_another_dtype() {
    let open = |dtype| source(data("tokens/uint16.bin"), of(Some(dtype))).open().unwrap();
    let state = open("uint16").start(World::single()).unwrap().state();
    assert!(open("uint16").resume(state.clone()).start(World::single()).is_ok());
    assert!(open("int16").resume(state).start(World::single()).is_err());
}
