//! Damaged shards and stale indexes give an error that names them, or the right samples.

mod common;

use std::fs;
use std::path::Path;

use common::{archive, contents, gzip, numbered, read, warnings, write};
use feedline_formats::{Shards, WebDataset, fuzzing};
use feedline_loader::{Pipeline, World};

fn refusal(path: &Path, bytes: &[u8]) -> String {
    write(path, bytes);
    let error = read(path).unwrap_err().to_string();
    assert!(error.contains("bad.tar"), "{error}");
    error
}

#[test]
fn every_truncation_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) = (folder.path().join("bad.tar"), numbered(0, 3));
    (0..3 * 1024 + 512).step_by(64).for_each(|len| drop(refusal(&path, &whole[..len])));
    assert!(refusal(&path, &whole[..1540]).contains("ends inside 0001.txt"));
    let packed = gzip(&whole);
    (0..packed.len()).for_each(|len| drop(refusal(&path, &packed[..len])));
}

#[test]
fn what_is_not_one_whole_tar_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) = (folder.path().join("bad.tar"), numbered(0, 3));
    let mut flipped = whole.clone();
    flipped[1030] ^= 1;
    for (bytes, words) in [
        (b"\n<!DOCTYPE html><title>403</title>".repeat(40), "HTML"),
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "not a tar"),
        (Vec::new(), "empty"),
        (flipped, "at byte 1024, a header's checksum"),
        (whole.repeat(2), "more data follows"),
        ([&whole[..1024], &vec![0; 5 << 20]].concat(), "only zeros"),
        ([&whole[..1024], &vec![0; 70 << 10]].concat(), "only zeros"),
        (b"\xfd7zXZ\0".repeat(200), "compressed with xz"),
    ] {
        assert!(refusal(&path, &bytes).contains(words), "{words}");
    }
}

#[test]
fn a_size_that_a_header_only_claims_is_never_allocated() {
    let folder = tempfile::tempdir().unwrap();
    for kind in [tar::EntryType::Regular, tar::EntryType::GNULongName, tar::EntryType::XHeader] {
        let mut header = tar::Header::new_gnu();
        header.set_path("a.bin").unwrap();
        header.set_entry_type(kind);
        header.set_size(1 << 50);
        header.set_cksum();
        refusal(&folder.path().join("bad.tar"), &[header.as_bytes(), &[0; 1024][..]].concat());
    }
}

#[test]
fn a_copied_set_keeps_its_indexes_and_its_checkpoints() {
    warnings("");
    let (first, second) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    write(&first.path().join("s.tar"), numbered(0, 50));
    let batches = |folder: &Path| Pipeline::new(WebDataset::open(folder).unwrap()).batch(5);
    let state = batches(first.path()).start(World::single()).unwrap().state();
    Shards::new([first.path()]).index().unwrap();

    // A scan would refuse this header, so opening shows that there was none.
    let mut bytes = numbered(0, 50);
    bytes[10 * 1024] ^= 1;
    write(&second.path().join("s.tar"), bytes);
    fs::copy(first.path().join("s.tar.fidx"), second.path().join("s.tar.fidx")).unwrap();
    assert!(batches(second.path()).resume(state).describe(World::single()).is_ok());
    assert!(
        read(second.path()).unwrap_err().to_string().contains("s.tar does not match its index")
    );
}

#[test]
fn a_shard_of_another_size_is_scanned_and_one_of_the_indexed_size_is_damaged() {
    warnings("");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stale.tar");
    let padded = |mut bytes: Vec<u8>| (bytes.resize(64 << 10, 0), bytes).1;
    for (other, count) in [(numbered(1, 50), 50), (numbered(0, 51), 51), (numbered(0, 49), 49)] {
        write(&path, padded(numbered(0, 50)));
        Shards::new([&path]).index().unwrap();
        write(&path, &other);
        assert_eq!(read(&path).unwrap().len(), count);
        write(&path, padded(other));
        let error = read(&path).unwrap_err().to_string();
        assert!(error.contains("stale.tar") && error.contains("feedline index"), "{error}");
        Shards::new([&path]).index().unwrap();
        assert_eq!(read(&path).unwrap().len(), count);
    }
    assert_eq!(warnings("stale.tar.fidx: the shard has changed").len(), 3);
}

const PINNED: [(&str, &str); 3] = [("a.txt", "1"), ("b.txt", "2"), ("a.cls", "3")];
const INDEXES: [&[u8]; 2] = [include_bytes!("data/v1.fidx"), include_bytes!("data/v2.fidx")];
const MANIFESTS: [&[u8]; 2] =
    [include_bytes!("data/v1.manifest"), include_bytes!("data/v2.manifest")];

fn with_each_bit_flipped(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..bytes.len() * 8).map(|bit| {
        let mut bytes = bytes.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    })
}

#[test]
fn an_index_has_these_bytes_and_no_flipped_bit_of_any_version_changes_a_sample() {
    warnings("");
    let folder = tempfile::tempdir().unwrap();
    let (path, index) = (folder.path().join("s.tar"), folder.path().join("s.tar.fidx"));
    write(&path, archive(&PINNED));
    Shards::new([&path]).index().unwrap();
    assert_eq!(fs::read(&index).unwrap(), INDEXES[1]);

    let samples = ["s.tar/a cls=3 txt=1", "s.tar/b txt=2"];
    for pinned in INDEXES {
        write(&index, pinned);
        assert_eq!(read(&path).unwrap(), samples);
        for bytes in with_each_bit_flipped(pinned) {
            write(&index, bytes);
            match read(&path) {
                Ok(read) => assert_eq!(read, samples),
                Err(error) => assert!(error.to_string().contains("its index"), "{error}"),
            }
        }
    }
    assert_eq!(warnings("format version 3,").len(), 2);
}

#[test]
fn a_manifest_has_these_bytes_and_every_flipped_bit_of_any_version_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("s.tar"), archive(&PINNED));
    write(&folder.path().join("more/t.tar"), numbered(0, 1));
    Shards::new([&folder]).index().unwrap();
    let path = folder.path().join("feedline.manifest");
    assert_eq!(fs::read(&path).unwrap(), MANIFESTS[1]);
    let samples = read(&folder).unwrap();

    for pinned in MANIFESTS {
        write(&path, pinned);
        assert_eq!(read(&path).unwrap(), samples);
        for bytes in with_each_bit_flipped(pinned) {
            write(&path, &bytes);
            let error = read(&path).unwrap_err().to_string();
            assert!(error.contains("feedline.manifest: it "), "{error}");
            assert!(bytes[8] != 3 || error.contains("format version 3,"), "{error}");
        }
    }
}

#[test]
fn a_shard_that_changes_during_a_run_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.tar");
    for len in [0, 100_000, 199 * 1024 + 514] {
        write(&path, numbered(0, 200));
        let batches = Pipeline::new(WebDataset::open(&path).unwrap()).batch(50).eval();
        // The first pass has the shard mapped, where that is possible.
        assert_eq!(batches.start(World::single()).unwrap().map(Result::unwrap).count(), 4);
        fs::File::options().write(true).open(&path).unwrap().set_len(len).unwrap();
        let error =
            batches.start(World::single()).unwrap().find_map(Result::err).unwrap().to_string();
        assert!(error.contains("s.tar was truncated"), "{error}");
    }
    write(&path, numbered(0, 200));
    let set = WebDataset::open(&path).unwrap();
    write(&path, numbered(0, 100));
    assert!(contents(set).unwrap_err().to_string().contains("s.tar was truncated or rewritten"));
}

#[test]
fn an_indexed_shard_or_its_index_that_is_cut_within_a_page_is_named() {
    let (folder, text) = (tempfile::tempdir().unwrap(), "x".repeat(30));
    let path = folder.path().join("s.tar");
    let members: Vec<_> = (0..200).map(|n| (format!("{n}.txt"), &*text)).collect();
    for name in ["s.tar", "s.tar.fidx"] {
        // Each cuts into the last sample's data, or into its entry.
        for cut in [1, 4, 16, 24] {
            write(&path, archive(&members));
            Shards::new([&path]).index().unwrap();
            let batches = Pipeline::new(WebDataset::open(&path).unwrap()).batch(50).eval();
            // The first pass has both mapped, where that is possible.
            assert_eq!(batches.start(World::single()).unwrap().map(Result::unwrap).count(), 4);
            let file = fs::File::options().write(true).open(folder.path().join(name)).unwrap();
            let end = match name {
                "s.tar" => 199 * 1024 + 512 + text.len() as u64,
                _ => file.metadata().unwrap().len(),
            };
            file.set_len(end - cut).unwrap();
            let error = batches.start(World::single()).unwrap().find_map(Result::err).unwrap();
            assert!(error.to_string().contains("s.tar"), "{error}");
        }
    }
}

#[test]
fn a_shard_that_is_rewritten_with_the_same_headers_gives_none_of_its_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.tar");
    let shard = |text| archive(&(0..200).map(|n| (format!("{n}.txt"), text)).collect::<Vec<_>>());
    write(&path, shard("old"));
    fs::File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    let batches = Pipeline::new(WebDataset::open(&path).unwrap()).batch(50).eval();
    assert_eq!(batches.start(World::single()).unwrap().map(Result::unwrap).count(), 4);
    write(&path, shard("new"));
    let error = batches.start(World::single()).unwrap().next().unwrap().unwrap_err();
    assert!(error.to_string().contains("s.tar was truncated or rewritten"), "{error}");
}

#[test]
fn the_fuzzed_properties_hold_for_the_pinned_files() {
    fuzzing::tar(&archive(&PINNED), &tempfile::tempdir().unwrap().path().join("s.tar"));
    INDEXES.into_iter().for_each(fuzzing::index);
    MANIFESTS.into_iter().for_each(fuzzing::manifest);
}
