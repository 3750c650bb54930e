use std::fs;
use std::io::Read;

use serde_json::{Value as Json, json};

use crate::common::*;

const ALL: [i64; 6] = [0, 1, 2, 3, 4, 5];
const FIELDS: &str = "id Text blob small half any tokens fixed big ratio price meta/url meta/sizes \
    png pil bits cmyk pils/0 pils/1 jpegs/0 jpegs/1";

#[test]
fn every_encoding_but_pickle_gives_its_value() {
    let fields: Vec<&str> = FIELDS.split_whitespace().collect();
    let rows = rows(data("mds/encodings"), json!({"fields": fields}));
    assert_eq!(rows.len(), 6);
    for (mut example, row) in rows.into_iter().zip(0u8..) {
        take_png(&mut example, "png", row);
        let red: Vec<u8> = pixels(row).into_iter().step_by(3).collect();
        let bits: Vec<u8> = (0..18).map(|at| u8::from(at % 9 == at / 9 + row) * 255).collect();
        let wanted = [
            ("id", i64::from(row).into()),
            ("Text", format!("é {row}").into()),
            ("blob", list(&[255, row])),
            ("small", (-(row as i8)).into()),
            ("half", half()),
            ("any", array(&[row; 300], &[1, 300])),
            ("tokens", list(&(0..=u16::from(row)).collect::<Vec<_>>())),
            ("fixed", array(&[f32::from(row), 0.5], &[2, 1])),
            ("big", ((1 << 63) + u64::from(row)).into()),
            ("ratio", (f64::from(row) / 10.0).into()),
            ("price", "1.10".into()),
            ("meta/url", format!("u{row}").into()),
            ("meta/sizes", list(&[i64::from(row), 2])),
            ("pil", array(&pixels(row), &[2, 3, 3])),
            ("bits", array(&bits, &[2, 9, 1])),
            ("cmyk", array(&[187u8, 119, 42], &[1, 1, 3])),
            ("pils/0", array(&pixels(row), &[2, 3, 3])),
            ("pils/1", array(&red, &[2, 3, 1])),
            ("jpegs/0", list(b"first")),
            ("jpegs/1", list(b"second")),
        ];
        assert_fields(&example, &wanted);
    }
    assert_refused(data("mds/encodings"), json!({}), &["the field pickle", "never loaded"]);
}

#[test]
fn each_hash_is_verified() {
    let folder = copy("mds/hashes");
    let (index, mut hashes) = (folder.path().join("index.json"), Json::Null);
    edit_json(&index, |json| hashes = json["shards"][0]["raw_data"]["hashes"].clone());
    let list_only = |name: &str, hash: &str| {
        edit_json(&index, |json| json["shards"][0]["raw_data"]["hashes"] = json!({name: hash}));
    };
    assert_eq!(hashes.as_object().unwrap().len(), 17);
    for (name, hash) in hashes.as_object().unwrap() {
        list_only(name, hash.as_str().unwrap());
        assert_eq!(ids(folder.path(), json!({})), ALL, "{name}");
        list_only(name, &hash.as_str().unwrap().chars().rev().collect::<String>());
        assert_refused(folder.path(), json!({}), &["shard.00000.mds", name]);
    }
    list_only("crc7", "00");
    assert_refused(folder.path(), json!({}), &["crc7", "unknown"]);
}

#[test]
fn every_cut_and_with_a_hash_every_flipped_bit_is_found() {
    for (name, shard) in [("mds/plain", "shard.00001.mds"), ("mds/zstd", "shard.00000.mds.zstd")] {
        let folder = copy(name);
        assert_cuts_are_found(&source(&folder, json!({})), &folder.path().join(shard), &[]);
        fs::remove_file(folder.path().join(shard)).unwrap();
        assert_refused(&folder, json!({}), &[shard]);
    }
    let folder = copy("mds/hashes");
    assert_flips_are_found(&source(&folder, json!({})), &folder.path().join("shard.00000.mds"));
}

#[test]
fn an_index_that_does_not_fit_its_shards_is_refused() {
    for (key, value, cause) in [
        ("samples", json!(2), "index.json says 2"),
        ("samples", json!(4_000_000_000u32), "no shard has"),
        ("column_sizes", json!([null, 4]), "do not add up"),
        ("column_names", json!(["id"]), "for each column"),
        ("format", json!("csv"), "csv"),
    ] {
        let folder = copy("mds/plain");
        edit_json(&folder.path().join("index.json"), |json| json["shards"][1][key] = value);
        assert_refused(&folder, json!({}), &["shard.00001.mds", cause]);
    }
    let folder = copy("mds/plain");
    fs::remove_file(folder.path().join("index.json")).unwrap();
    assert_refused(&folder, json!({}), &["no index.json"]);
}

#[test]
fn a_decompressed_copy_is_read_only_in_place_of_its_shard() {
    assert_eq!(ids(data("mds/zstd"), json!({})), ALL);
    assert_refused(data("mds/bz2"), json!({}), &["shard.00000.mds.bz2", "compression is bz2"]);

    let folder = copy("mds/gz");
    let (alone, zip) = (order(&folder), folder.path().join("shard.00001.mds.gz"));
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&fs::read(&zip).unwrap()[..]).read_to_end(&mut plain).unwrap();
    fs::write(zip.with_extension(""), plain).unwrap();
    assert_eq!(order(&folder), alone);
    assert_eq!(ids(folder.path().join("shard.*"), json!({})), ALL);
    fs::remove_file(zip).unwrap();
    assert_eq!(ids(&folder, json!({})), ALL);
}

#[test]
fn subfolders_are_splits_or_parts() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    for folder in ["train/0", "train/1", "train_small", "val", "test_0", "test_1"] {
        copy_to("mds/plain", &root.join(folder));
    }
    let count = |split: &str| ids(root, json!({"split": split})).len();
    assert_eq!(["train", "train_small", "validation", "test"].map(count), [12, 6, 6, 12]);

    // A merged index stands for the parts' own, and decides the order.
    fs::rename(root.join("train/1/index.json"), root.join("train/index.json")).unwrap();
    edit_json(&root.join("train/index.json"), |json| {
        json["shards"][0]["raw_data"]["basename"] = json!("1/shard.00000.mds");
        json["shards"][1]["raw_data"]["basename"] = json!("0/shard.00001.mds");
    });
    assert_eq!(ids(root, json!({"split": "train"})), ALL);
    assert_eq!(ids(root.join("train"), json!({})), ALL);
    assert_eq!(ids(root.join("train/1/shard.00000.mds"), json!({})), [0, 1, 2]);
}

#[test]
fn a_count_that_looks_like_gzip_is_a_count() {
    let (folder, samples) = (tempfile::tempdir().unwrap(), 0x8b1fu32);
    let offsets = (0..=samples).map(|at| 4 * (samples + 2) + at);
    let mut shard: Vec<u8> =
        [samples].into_iter().chain(offsets).flat_map(u32::to_le_bytes).collect();
    shard.extend((0..samples).map(|at| at as u8));
    fs::write(folder.path().join("a.mds"), &shard).unwrap();
    let listed = json!({
        "format": "mds", "samples": samples, "raw_data": {"basename": "a.mds", "bytes": shard.len()},
        "column_names": ["x"], "column_encodings": ["uint8"], "column_sizes": [1],
    });
    let index = json!({"version": 2, "shards": [listed]});
    fs::write(folder.path().join("index.json"), index.to_string()).unwrap();
    assert_fields(&rows(&folder, json!({"split": "train[-1:]"}))[0], &[("x", 0x1eu8.into())]);
}
