use std::fs;
use std::path::Path;

use serde_json::json;

use crate::common::*;

fn write_records(path: &Path, records: &[&[u8]]) {
    let crc = |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
    let framed = records.iter().flat_map(|data| {
        let length = (data.len() as u64).to_le_bytes();
        [&length[..], &crc(&length).to_le_bytes(), data, &crc(data).to_le_bytes()].concat()
    });
    fs::write(path, framed.collect::<Vec<u8>>()).unwrap();
}

/// A delimited field of a protocol buffer.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let (mut out, mut len) = (vec![number << 3 | 2], bytes.len());
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    [&out, &[len as u8][..], bytes].concat()
}

/// An example of one feature, which has the list `kind`.
fn example(name: &str, kind: u8, list: &[u8]) -> Vec<u8> {
    field(1, &field(1, &[field(1, name.as_bytes()), field(2, &field(kind, list))].concat()))
}

#[test]
fn tensorflows_examples_give_their_values() {
    for name in ["tfrecord/rows.tfrecord", "tfrecord/rows.tfrecord.gz"] {
        let rows = rows(data(name), json!({}));
        assert_eq!(rows.len(), 6);
        for (example, row) in rows.iter().zip(0u8..) {
            let wanted = [
                ("id", list(&[i64::from(row)])),
                ("tokens", list(&[-1, 300, 1i64 << 40, 0, 7][..row.into()])),
                ("score", list(&[f32::from(row) / 2.0])),
                ("image/Encoded", list(&[255, row])),
                ("tags", format!(r#"["a","t{row}"]"#).into()),
                ("frames/0", list(&[255u8])),
                ("frames/1", list(&[row])),
            ];
            assert_fields(example, &wanted);
        }
    }
}

#[test]
fn a_sequence_example_has_a_first_axis_of_steps() {
    let path = data("tfrecord/sequences.tfrecord");
    let wanted = [
        ("id", list(&[5i64])),
        ("steps", array(&[5f32, 1.0, 2.0, 3.0, 4.0, 5.0], &[3, 2])),
        ("words", r#"["one","two"]"#.into()),
    ];
    assert_fields(&rows(&path, json!({"fields": ["id", "steps", "words"]}))[5], &wanted);
    assert_refused(&path, json!({}), &["sequences.tfrecord", "ragged", "different lengths"]);
}

#[test]
fn unpacked_lists_and_joined_examples_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.tfrecord-00000-of-00001");
    let integers = example("i", 3, &[0x08, 1, 0x08, 0xac, 0x02, 0x0a, 2, 7, 8]);
    let floats = example("f", 2, &[&[0x0d][..], &1.5f32.to_le_bytes()].concat());
    write_records(&path, &[&[example("i", 3, &[0x08, 9]), integers, floats].concat()]);
    let wanted = [("i", list(&[1i64, 300, 7, 8])), ("f", list(&[1.5f32]))];
    assert_fields(&rows(folder.path(), json!({}))[0], &wanted);
}

#[test]
fn a_length_that_looks_like_gzip_is_a_length() {
    let folder = tempfile::tempdir().unwrap();
    let (path, blob) = (folder.path().join("a.tfrecords"), vec![7u8; 0x8b1f - 23]);
    write_records(&path, &[&example("b", 1, &field(1, &blob))]);
    assert!(fs::read(&path).unwrap().starts_with(&[0x1f, 0x8b]));
    assert_fields(&rows(&path, json!({}))[0], &[("b", list(&blob))]);
}

#[test]
fn other_contents_are_refused_with_the_cause() {
    assert_refused(data("tfrecord/zlib.tfrecord"), json!({}), &["zlib.tfrecord", "ZLIB"]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.tfrecord");
    for record in [&b"plain text"[..], &field(3, b"other"), &example("i", 3, &[0x0a, 1, 0x80])] {
        write_records(&path, &[record]);
        assert_refused(&path, json!({}), &["a.tfrecord", "not a tf.train.Example"]);
    }
}

#[test]
fn every_cut_and_every_flipped_bit_is_found() {
    let folder = copy("tfrecord");
    let path = folder.path().join("rows.tfrecord");
    let (bytes, mut boundaries) = (fs::read(&path).unwrap(), vec![0]);
    while let Some(length) = bytes[boundaries[boundaries.len() - 1]..].first_chunk() {
        boundaries
            .push(boundaries[boundaries.len() - 1] + 16 + u64::from_le_bytes(*length) as usize);
    }
    assert_cuts_are_found(&source(&path, json!({})), &path, &boundaries);
    assert_flips_are_found(&source(&path, json!({})), &path);
    let path = folder.path().join("rows.tfrecord.gz");
    assert_cuts_are_found(&source(&path, json!({})), &path, &[]);
}
