use std::fs;
use std::io::Write;
use std::path::PathBuf;

use feedline::{Array, DType, Example, Result, Value};
use flate2::write::GzEncoder;
use serde_json::json;
use tempfile::TempDir;

use crate::common::*;

fn file(name: &str, bytes: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The value of `json`, as the field `x` of a line.
fn value(json: &str) -> Result<Value> {
    let (_folder, path) = file("a.jsonl", format!("{{\"x\": {json}}}\n"));
    Ok(read(&source(path, json!({})))?[0].get("x").unwrap().clone())
}

#[test]
fn pythons_lines_give_their_values() {
    let rows = rows(data("jsonl/rows.jsonl"), json!({}));
    let scores = [0.1, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e-7, 1e22];
    assert_eq!(rows.len(), scores.len());
    for ((example, score), row) in rows.iter().zip(scores).zip(0i64..) {
        let wanted = [
            ("id", row.into()),
            ("Text", format!("zeile {row}\n\"é\" 😀").into()),
            ("score", score.into()),
            ("grid", array(&[row, 1, 2, 3], &[2, 2])),
            ("meta/url", format!("u{row}").into()),
            ("meta/deep/ok", (row % 2 == 0).into()),
            ("tags", format!(r#"["a", "t{row}"]"#).into()),
        ];
        assert_fields(example, &wanted);
    }
}

#[test]
fn numbers_and_lists_keep_their_types() {
    let flags = Array::from_bytes(DType::Bool, &[2], &[1, 0]).unwrap();
    for (json, wanted) in [
        ("-9223372036854775808", i64::MIN.into()),
        ("18446744073709551615", u64::MAX.into()),
        ("1.0", 1f64.into()),
        ("-2E+2", (-200f64).into()),
        ("[]", list::<i64>(&[])),
        ("[[], []]", array::<i64>(&[], &[2, 0])),
        ("[1, 2.5]", list(&[1.0, 2.5])),
        ("[1, 18446744073709551615]", list(&[1, u64::MAX])),
        ("[true, false]", flags.into()),
        (r#"[1, null, {"a": []}]"#, r#"[1, null, {"a": []}]"#.into()),
        (r#""\/\b\f\r\t\\\u0041""#, "/\x08\x0c\r\t\\A".into()),
    ] {
        assert_eq!(value(json).unwrap(), wanted, "{json}");
    }
}

#[test]
fn a_value_that_has_no_exact_form_is_an_error_that_names_its_field() {
    for (json, cause) in [
        ("18446744073709551616", "does not fit"),
        ("-9223372036854775809", "does not fit"),
        ("1e999", "does not fit"),
        ("[0.5, 9007199254740993]", "exactly"),
        ("[-1, 18446744073709551615]", "exactly"),
        ("[1, null]", "null"),
        ("[1, true]", "booleans and numbers"),
        ("[[1], [2, 3]]", "different lengths"),
        ("[1, []]", "different lengths"),
        ("[[], 1]", "different lengths"),
        (r#""\ud83d""#, "no character"),
        (r#""\é""#, "no character"),
        ("[007]", "invalid JSON"),
        ("1.", "invalid JSON"),
        ("[1,]", "invalid JSON"),
        (&"[".repeat(100_000), "levels deep"),
    ] {
        let error = value(json).unwrap_err().to_string();
        assert!(error.contains("line 1: the field x: ") && error.contains(cause), "{error}");
    }
    assert!(value(r#"1, "x": 2"#).unwrap_err().to_string().contains("x occurs twice"));
}

#[test]
fn an_unwanted_field_causes_no_error_and_require_drops_a_null() {
    let lines = br#"{"id": 0, "x": [[1], null], "y": {"\ud800": 1e999}, "z": null}
{"id": 1, "x": "\ud800", "z": 1}
"#;
    let (_folder, path) = file("a.jsonl", lines);
    assert_eq!(ids(&path, json!({})), [0, 1]);
    assert_eq!(ids(&path, json!({"require": ["z"]})), [1]);
    assert_refused(&path, json!({"fields": ["z"]}), &["z", "null"]);
}

#[test]
fn every_way_of_saving_gives_the_clean_result() {
    let clean = fs::read_to_string(data("jsonl/rows.jsonl")).unwrap();
    let wanted = rows(data("jsonl/rows.jsonl"), json!({}));
    for (name, bytes) in [
        ("crlf.jsonl", clean.replace('\n', "\r\n").into_bytes()),
        ("bom.ndjson", format!("\u{feff}{}", clean.replace('\n', "\n\u{feff}")).into()),
        ("blank.jsonl", format!("\n \n{}", clean.replace('\n', "\n\t\r\n")).into()),
        ("open.jsonl", clean.trim_end().into()),
        ("wide.jsonl", clean.replace(", \"Text", &format!(",{}\"Text", " ".repeat(50_000))).into()),
        ("c4.json.gz", gzip(clean.trim_end().as_bytes())),
    ] {
        let (_folder, path) = file(name, bytes);
        assert_eq!(rows(path, json!({})), wanted, "{name}");
    }
    let (_folder, path) = file("plain.json", &clean);
    assert_eq!(rows(path, json!({"format": "jsonl"})), wanted);
}

#[test]
fn a_file_that_is_not_json_lines_is_refused_with_the_cause() {
    let utf16: Vec<u8> = "\u{feff}{\"a\": 1}\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        (&utf16[..], "UTF-16"),
        (&utf16[2..], "UTF-16"),
        (b"[{\"a\": 1},\n{\"a\": 2}]\n", "JSON array"),
        (b"{\n  \"a\": 1\n}\n", "several lines"),
        (b"{\"a\": 1}\r{\"a\": 2}\r", "CR alone"),
        (b"{\"a\": 1}\n{\"a\": \"b\0\0\0c\"}\n", "line 2 holds a zero byte"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "LFS"),
    ] {
        let (_folder, path) = file("a.jsonl", bytes);
        let error = read(&source(path, json!({})).skip_errors()).unwrap_err().to_string();
        assert!(error.contains("a.jsonl") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_bad_line_is_named_by_its_number_and_can_be_skipped() {
    let lines = b"\n{\"id\": 0}\n\n\n{\"id\": 1}\r\n{\"id\": 2\n\n{\"id\": 3}\n";
    for (name, bytes) in [("a.jsonl", lines.to_vec()), ("a.jsonl.gz", gzip(lines))] {
        let (_folder, path) = file(name, bytes);
        for _ in ["scanned", "indexed"] {
            assert_refused(&path, json!({}), &[name, "line 6: invalid JSON"]);
            let kept = read(&source(&path, json!({})).skip_errors()).unwrap();
            assert_eq!(kept, [0i64, 1, 3].map(|id| Example::new().with("id", id)));
            source(&path, json!({})).index(false).unwrap();
        }
    }
}

#[test]
fn a_cut_within_a_line_is_an_error_that_cannot_be_skipped() {
    let text = "{\"a\": \"é\\n\", \"b\": [1.5, NaN]}\n{\"a\": \"\", \"b\": [-2.0], \"c\": {}}";
    let (_folder, path) = file("a.jsonl", text);
    let (config, end) = (source(&path, json!({})).skip_errors(), text.find('\n').unwrap());
    for len in 1..text.len() {
        fs::write(&path, &text.as_bytes()[..len]).unwrap();
        let count = read(&config).map(|rows| rows.len()).ok();
        assert_eq!(count, (len == end || len == end + 1).then_some(1), "{len}");
    }
}
