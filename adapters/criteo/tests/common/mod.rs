//! Files for the tests.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use feedline_core::Result;
use zip::write::SimpleFileOptions;

pub(crate) type Words = [i32; 40];

pub(crate) fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

pub(crate) fn dlrm_days() -> Vec<PathBuf> {
    (0..5).map(|day| data(&format!("day_{day}_reordered.npz"))).collect()
}

pub(crate) fn rows_of(path: &Path) -> Vec<Words> {
    fs::read(path).unwrap().chunks(160).map(bytemuck::pod_read_unaligned).collect()
}

/// The rows of train, test and val in a folder.
pub(crate) fn splits(folder: &Path) -> [Vec<Words>; 3] {
    ["train", "test", "val"].map(|split| rows_of(&folder.join(format!("{split}_data.bin"))))
}

pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().flat_map(name).collect();
    names.sort();
    names
}

/// Rows whose first category is their number, and whose other fields follow from it.
pub(crate) fn numbered(numbers: std::ops::Range<i32>) -> Vec<Words> {
    let field = |number: i32, field: usize| match field {
        0 => number % 2,
        _ => number + (field as i32 - 14).abs() * 7,
    };
    numbers.map(|number| std::array::from_fn(|at| field(number, at))).collect()
}

/// Some columns of `rows` as an `.npy` file of the type `descr`.
pub(crate) fn npy(rows: &[Words], columns: std::ops::Range<usize>, descr: &str) -> Vec<u8> {
    let shape = format!("({}, {})", rows.len(), columns.len());
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
    let mut bytes = [b"\x93NUMPY\x01\x00\x76\x00", format!("{text:117}\n").as_bytes()].concat();
    for &value in rows.iter().flat_map(|row| &row[columns.clone()]) {
        match descr {
            "<i4" => bytes.extend(value.to_le_bytes()),
            "<i8" => bytes.extend(i64::from(value).to_le_bytes()),
            "<f4" => bytes.extend((value as f32).to_le_bytes()),
            _ => bytes.extend(f64::from(value).to_le_bytes()),
        }
    }
    bytes
}

/// A day's `y`, `X_int` and `X_cat`.
pub(crate) fn columns(rows: &[Words], descr: &str) -> [Vec<u8>; 3] {
    [0..1, 1..14, 14..40].map(|columns| npy(rows, columns, descr))
}

pub(crate) fn write_npz(path: &Path, columns: &[Vec<u8>], deflated: bool) {
    let mut zip = zip::ZipWriter::new(File::create(path).unwrap());
    let options = match deflated {
        true => SimpleFileOptions::default().compression_level(Some(1)),
        false => SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
    };
    for (name, bytes) in ["y.npy", "X_int.npy", "X_cat.npy"].into_iter().zip(columns) {
        zip.start_file(name, options.large_file(true)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap();
}

#[track_caller]
pub(crate) fn assert_refused<T: Debug>(result: Result<T>, words: &[&str]) {
    let error = result.unwrap_err().to_string();
    assert!(words.iter().all(|words| error.contains(words)), "{words:?} are not in: {error}");
}
