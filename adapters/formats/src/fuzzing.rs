//! The properties that the fuzz targets assert. Not part of the API.

use feedline_loader::{Request, Source};
use feedline_storage::Location;

use crate::format::{Format, Listed};
use crate::index::entry::Entry;
use crate::index::manifest::Manifest;
use crate::index::summary::{Summary, V1_BYTES, V2_BYTES};
use crate::listing::card::{self, CARD, Chosen};
use crate::sample::Layout;
use crate::slice::Slice;
use crate::{Shards, Tar, images};

/// Every sample of an archive that a scan accepts can be read. `path` is where to put the archive.
pub fn tar(bytes: &[u8], path: &std::path::Path) {
    std::fs::write(path, bytes).expect("the archive can be written");
    if let Ok(files) = Shards::new([path]).open() {
        let (indices, mut samples): (Vec<u64>, _) =
            ((0..files.info().samples()).collect(), Vec::new());
        files.read(&mut Request::new(&indices), &mut samples).expect("a scanned sample is sound");
        assert_eq!(samples.len(), indices.len());
    }
    // What a stale index points at may be anything.
    let tar = Tar::default();
    tar.headers_crc(bytes);
    let _ = Layout::default().push((0, ""), 0, 0..bytes.len(), |fields| tar.fields(bytes, fields));
}

/// An index that is accepted has the bytes that writing it would give.
pub fn index(bytes: &[u8]) {
    // A fuzzer cannot guess a checksum, so the input is also tried with the right one.
    let mut mended = bytes.to_vec();
    let len = if bytes.get(8) == Some(&2) { V2_BYTES } else { V1_BYTES };
    if let Some((summed, sum)) = mended.get_mut(..len).map(|head| head.split_at_mut(len - 8)) {
        sum.copy_from_slice(&u64::from(crc32fast::hash(summed)).to_le_bytes());
    }
    for bytes in [bytes, &mended] {
        let Ok(summary) = Summary::from_index(bytes, bytes.len() as u64) else { continue };
        let mut written = summary.to_bytes();
        for entry in bytes[summary.stored_bytes()..].chunks(summary.entry_bytes()) {
            Entry::from_bytes(entry).write(entry.len(), &mut written);
        }
        assert!(summary.version() == 1 || written == bytes);
        assert!(summary.probed().iter().all(|piece| piece.end <= summary.file_bytes));
    }
}

/// So has a manifest.
pub fn manifest(bytes: &[u8]) {
    let body = &bytes[..bytes.len().saturating_sub(4)];
    for bytes in [bytes, &[body, &crc32fast::hash(body).to_le_bytes()].concat()] {
        Manifest::from_bytes(bytes).iter().for_each(|read| assert_eq!(read.to_bytes(), bytes));
    }
}

/// So has an index of images.
pub fn images_index(bytes: &[u8]) {
    let body = &bytes[..bytes.len().saturating_sub(4)];
    for bytes in [bytes, &[body, &crc32fast::hash(body).to_le_bytes()].concat()] {
        images::Index::from_bytes(bytes).iter().for_each(|read| assert_eq!(read.to_bytes(), bytes));
    }
}

/// A dataset's card that is accepted chooses some files, and none twice for one split. `folder` is
/// where to put it.
pub fn card(bytes: &[u8], folder: &std::path::Path) {
    std::fs::write(folder.join(CARD), bytes).expect("the card can be written");
    let folder = Location::Path(folder.into());
    let names = ["a.jsonl", "data/test-0.jsonl", "data/train-0.jsonl", "en/x/train-0.jsonl"];
    let files = names.map(|name| Listed { name: name.into(), ..Listed::at(folder.join(name)) });
    let splits = match card::choose(&folder, &files) {
        Ok(Some(Chosen::Files(files))) => vec![files],
        Ok(Some(Chosen::Splits(splits))) => splits.into_values().collect(),
        _ => return,
    };
    assert!(splits.iter().any(|files| !files.is_empty()));
    assert!(splits.iter().all(|files| files.is_sorted_by(|a, b| a.name < b.name)));
}

/// A slice that is accepted lies within its split.
pub fn slices(text: &str, samples: u64) {
    for range in Slice::parse_all(text).iter().flatten().map(|slice| slice.range(samples)) {
        assert!(range.start <= range.end && range.end <= samples);
    }
}

/// The first rows of a file of groups are read and decoded, or refused. `path` is where to put it.
pub fn groups(format: impl Format, bytes: &[u8], path: &std::path::Path) {
    std::fs::write(path, bytes).expect("the file can be written");
    let Ok(files) = Shards::new([path]).format(format).open() else { return };
    let (indices, mut samples): (Vec<u64>, _) =
        ((0..files.info().samples().min(64)).collect(), Vec::new());
    if files.read(&mut Request::new(&indices), &mut samples).is_ok() {
        assert_eq!(samples.len(), indices.len());
        assert!(samples.iter().all(|sample| files.decode(sample).is_some()));
    }
}

/// The arrays of a tenbin field hold no more than it does.
pub fn tenbin(bytes: &[u8]) {
    let arrays = crate::tenbin_arrays(bytes).unwrap_or_default();
    assert!(arrays.iter().map(|array| array.bytes().len()).sum::<usize>() <= bytes.len());
}
