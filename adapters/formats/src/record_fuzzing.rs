//! The properties that the record formats' fuzz targets assert. Not part of the API.
//!
//! `folder` is an empty one, for the files. Where a format has two files, the input
//! holds both, with a zero byte between them.

use std::fs;
use std::path::Path;

use feedline_loader::{Example, Request, Source, Value};
use serde_json::Value as Json;

use crate::jsonl::object;
use crate::tfrecord::example;
use crate::tfrecord::tfds::{decode, info, schema::Schema};
use crate::{Chunks, Columns, Format, JsonLines, Megatron, Shards, TfRecord, Tokens};

fn halves(bytes: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(0, bytes).map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + 1..]))
}

/// Writes `files` and decodes every sample of the first. It gives `None` if a scan or a read fails.
fn read(
    format: impl Format,
    folder: &Path,
    files: &[(&str, &[u8])],
) -> Option<Vec<Option<Example>>> {
    for (name, bytes) in files {
        fs::write(folder.join(name), bytes).expect("the file can be written");
    }
    decode_all(&Shards::new([folder.join(files[0].0)]).format(format))
}

fn decode_all(shards: &Shards<'_>) -> Option<Vec<Option<Example>>> {
    let set = shards.open().ok()?;
    let (indices, mut samples): (Vec<u64>, _) = ((0..set.info().samples()).collect(), Vec::new());
    set.read(&mut Request::new(&indices), &mut samples).ok()?;
    assert_eq!(samples.len(), indices.len());
    Some(samples.iter().map(|sample| set.decode(sample).expect("it is typed").ok()).collect())
}

/// The bytes of all the arrays in these samples.
fn array_bytes(examples: &[Option<Example>]) -> usize {
    let size = |(_, value): (&str, &Value)| {
        if let Value::Array(it) = value { it.bytes().len() } else { 0 }
    };
    examples.iter().flatten().flat_map(Example::iter).map(size).sum()
}

/// Reads `file` in chunks that the length of the `input` chooses. Their segments are numbered in
/// order, with positions from 0, and padding is all zeros. It gives the number of tokens in them.
fn read_chunks(format: impl Format, file: &Path, input: &[u8]) -> Option<usize> {
    let length = 1 + input.len() % 23;
    let overlap = input.len() / 23 % length.div_ceil(2);
    let chunks = Chunks::new(length).overlap(overlap);
    let chunks = if input.len().is_multiple_of(5) { chunks.eos(0) } else { chunks };
    let mut count = 0;
    for example in decode_all(&Shards::new([file]).format(format).chunks(chunks))? {
        let example = example.expect("a chunk that was read can be decoded");
        let [tokens, segments, positions] = ["tokens", "tokens_seg", "tokens_pos"].map(|name| {
            example.array(name).and_then(|it| it.values::<i32>()).expect("it is a row")
        });
        let real = segments.iter().take_while(|&&segment| segment > 0).count();
        for cells in [tokens, segments, positions] {
            assert!(cells.len() == length && cells[real..].iter().all(|&cell| cell == 0));
        }
        assert_eq!((segments[0], positions[0]), (1, 0));
        for at in 1..real {
            let (segment, position) = (segments[at - 1], positions[at - 1]);
            let next = [(segment, position + 1), (segment + 1, 0)];
            assert!(next.contains(&(segments[at], positions[at])));
        }
        assert!(count == 0 || real > overlap);
        count += if count == 0 { real } else { real - overlap };
    }
    Some(count)
}

/// A line that `serde_json` reads has a sound structure, and the same strings and integers.
pub fn jsonl(bytes: &[u8], folder: &Path) {
    read(JsonLines::default(), folder, &[("a.jsonl", bytes)]);
    for line in bytes.split(|&byte| byte == b'\n') {
        let Ok(Json::Object(members)) = serde_json::from_slice(line) else { continue };
        let nothing = object::read_line(line, &Columns::matching(|_| false));
        assert_eq!(nothing.expect("the line is valid"), Example::new());
        let Ok(example) = object::read_line(line, &Columns::default()) else { continue };
        for (name, json) in &members {
            let wanted = json.as_str().map(Value::from).or(json.as_i64().map(Value::from));
            assert!(wanted.is_none() || example.get(name) == wanted.as_ref(), "{name}");
        }
    }
}

/// No value takes more than eight times its stored bytes, and unwanted ones are left out.
pub fn tfrecord(bytes: &[u8], folder: &Path) {
    read(TfRecord, folder, &[("a.tfrecord", bytes)]);
    // A fuzzer cannot guess a CRC, so the input is also tried as one record's data.
    if let Ok(all) = example::decode(bytes, &Columns::default()) {
        assert!(array_bytes(&[Some(all)]) <= 8 * bytes.len());
        let nothing = example::decode(bytes, &Columns::matching(|_| false));
        assert_eq!(nothing.expect("the record is valid"), Example::new());
    }
}

/// The input is `features.json` or `dataset_info.json`, and a record. No split has a shard twice, and
/// a feature gives only fields that are wanted.
pub fn tfds(bytes: &[u8]) {
    let (json, record) = halves(bytes);
    let Ok(json) = serde_json::from_slice(json) else { return };
    for (_, shards) in info::splits(&json).unwrap_or_default() {
        assert!(shards.windows(2).all(|pair| pair[0].0 != pair[1].0));
    }
    let Ok(schema) = Schema::new(&json) else { return };
    // An error ends a record's decoding, so each call takes only a few of the features.
    for letter in 'a'..='z' {
        let columns = Columns::matching(move |name| name.starts_with(letter));
        if let Ok(example) = decode::decode(&schema, record, &columns) {
            assert!(example.iter().all(|(name, _)| name.starts_with(letter)));
        }
    }
}

/// The input is `index.json` and its first shard, whose values take at most eight times its bytes.
#[cfg(feature = "mds")]
pub fn mds(bytes: &[u8], folder: &Path) {
    let (index, shard) = halves(bytes);
    let files = [("shard.00000.mds", shard), ("index.json", index)];
    let examples = read(crate::Mds::default(), folder, &files).unwrap_or_default();
    assert!(array_bytes(&examples) <= 8 * shard.len());
}

/// The input is the size of a `.bin` in a byte, and its `.idx`. The sequences fill the `.bin`
/// exactly, and so do its chunks.
pub fn megatron(bytes: &[u8], folder: &Path) {
    let Some((&size, index)) = bytes.split_first() else { return };
    let files = [("a.bin", &vec![1; size.into()][..]), ("a.idx", index)];
    if let Some(examples) = read(Megatron::default(), folder, &files) {
        assert_eq!(array_bytes(&examples), usize::from(size));
    }
    if let Some(count) = read_chunks(Megatron::default(), &folder.join("a.bin"), bytes) {
        assert!([1, 2, 4, 8].iter().any(|width| count * width == usize::from(size)));
    }
}

/// A file that opens is one sample, of no more than its bytes, and its chunks hold as many tokens.
pub fn tokens(bytes: &[u8], folder: &Path) {
    for dtype in [None, Some("uint16")] {
        let format = Tokens::new(dtype).expect("the dtype is known");
        let whole = read(format, folder, &[("a.bin", bytes)]);
        if let Some(examples) = &whole {
            assert!(array_bytes(examples) <= bytes.len() && examples.len() == 1);
        }
        if let Some(count) = read_chunks(format, &folder.join("a.bin"), bytes) {
            let example = whole.and_then(|mut it| it.remove(0)).expect("it is also one sample");
            let shape = example.array("tokens").expect("it has tokens").shape();
            assert_eq!(count, shape.iter().product::<usize>());
        }
    }
}
