//! Hard and symbolic links within an archive.

mod common;

use std::fs;
use std::path::Path;

use common::{contents, gzip, read, warnings, write};
use feedline_core::Fingerprint;
use feedline_formats::{Shards, WebDataset, fuzzing};
use feedline_loader::{Info, Source};
use tar::{Builder, EntryType, Header};

/// Members written as `name=data`, `name=>hard link's target` or `name->symbolic link's target`.
fn archive(members: &str) -> Vec<u8> {
    let mut archive = Builder::new(Vec::new());
    for member in members.split_whitespace() {
        let mut header = Header::new_gnu();
        let hard = member.split_once("=>").map(|link| (EntryType::Link, link));
        let link = hard.or(member.split_once("->").map(|link| (EntryType::Symlink, link)));
        if let Some((kind, (name, target))) = link {
            header.set_entry_type(kind);
            header.set_size(0);
            archive.append_link(&mut header, name, target).unwrap();
        } else {
            let (name, data) = member.split_once('=').unwrap();
            header.set_size(data.len() as u64);
            archive.append_data(&mut header, name, data.as_bytes()).unwrap();
        }
    }
    archive.into_inner().unwrap()
}

#[test]
fn a_link_gives_its_targets_bytes_plain_or_compressed_and_indexed_or_not() {
    let long = "x".repeat(150);
    let (long_members, long_samples) =
        (format!("{long}.x=1 b.x=>{long}.x"), format!("{long} x=1, b x=1"));
    for (members, wanted) in [
        ("a.x=1 a.y=2 b.y=>a.y b.x=>./a.x b.w=3 c.x=4", "a x=1 y=2, b w=3 x=1 y=2, c x=4"),
        ("a.x=1 a.y=>a.x", "a x=1 y=1"),
        ("a.x=1 b.x=>a.x a.x=2 c.x=>a.x d.x->a.x", "a x=1, b x=1, a x=2, c x=2, d x=2"),
        ("d/a.x->../e/b.x e/b.x->c.x e/c.x=1", "d/a x=1, e/b x=1, e/c x=1"),
        (".blobs/.1=1 a.x=>.blobs/.1 b.x=2 a.y=>b.x", "a x=1 y=2, b x=2"),
        // What `find | tar -T -` writes.
        ("a.x=1 b.x=>a.x a.x=>a.x b.x=>a.x", "a x=1, b x=1"),
        (&long_members, &long_samples),
    ] {
        fuzzing::tar(&archive(members), &tempfile::tempdir().unwrap().path().join("s.tar"));
        for bytes in [archive(members), gzip(&archive(members))] {
            let folder = tempfile::tempdir().unwrap();
            write(&folder.path().join("s.tar"), bytes);
            let samples =
                |name| read(folder.path().join(name)).unwrap().join(", ").replace("s.tar/", "");
            assert_eq!(samples("s.tar"), wanted);
            Shards::new([&folder]).index().unwrap();
            assert_eq!([samples("s.tar"), samples("feedline.manifest")], [wanted; 2]);
        }
    }
}

#[test]
fn a_link_to_no_file_in_the_archive_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for members in ["b.x=>gone.x", "a.x=1 b.x->/a.x", "a.x=1 b.x->../a.x", "b.x->c.x c.x->b.x"] {
        write(&folder.path().join("s.tar"), archive(members));
        let error = read(&folder).unwrap_err().to_string();
        assert!(error.contains("s.tar: b.x is a link to no file"), "{error}");
    }
}

#[test]
fn the_size_of_a_set_counts_what_its_links_stand_for() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("s.tar"), archive("a.x=1 b.x=>a.x c.x=>a.x"));
    assert_eq!(WebDataset::open(&folder).unwrap().info().bytes(), 2 * 512 + 3 * 1024);
}

/// Python's tarfile wrote the shard, and feedline 0.1.0 the index and the manifest of version 1.
const SHARD: &[u8] = include_bytes!("data/links.tar");
const V1_INDEX: &[u8] = include_bytes!("data/links-v1.fidx");
const SAMPLES: [&str; 3] =
    ["links.tar/a cls=1 txt=one", "links.tar/b cls=1 txt=two", "links.tar/c txt=one"];

/// What version 1 made of the shard, without the samples of these numbers.
fn released_info(excluded: &[u64]) -> String {
    let word = |at: usize| u64::from_le_bytes(V1_INDEX.as_chunks().0[at]);
    let words = [word(5), word(12), word(11)].into_iter().chain(excluded.iter().copied());
    let samples = 2 - excluded.len() as u64;
    let info = Info::new(samples, words.fold(Fingerprint::new(), Fingerprint::word));
    format!("{:?}", info.with_bytes(word(4)).with_parts([("links.tar".into(), samples)]))
}

fn misread(name: &Path) -> String {
    let info = WebDataset::open(name).unwrap().info();
    let (then, fault) = info.misread().unwrap();
    assert_eq!(fault, "it left out the links in links.tar");
    format!("{then:?}")
}

#[test]
fn a_released_index_that_left_out_links_is_not_trusted_and_its_checkpoints_are_known() {
    warnings("");
    let folder = tempfile::tempdir().unwrap();
    let (root, manifest) = (folder.path(), folder.path().join("feedline.manifest"));
    write(&root.join("links.tar"), SHARD);
    write(&root.join("links.tar.fidx"), V1_INDEX);
    write(&manifest, include_bytes!("data/links-v1.manifest"));
    for _ in ["as released", "renewed"] {
        for name in [root, &manifest] {
            assert_eq!(read(name).unwrap(), SAMPLES);
            assert_eq!(misread(name), released_info(&[]));
        }
        Shards::new([root]).keep_indexes().index().unwrap();
        assert_eq!(warnings("links.tar.fidx: it is of version 1").len(), 4);
    }

    let splits = "split_parts: {train: [links.tar]}\nexclude: [links.tar/b, links.tar/c]";
    write(&root.join(".nv-meta/split.yaml"), splits);
    assert_eq!(contents(WebDataset::open(root).unwrap()).unwrap(), SAMPLES[..1]);
    assert_eq!(misread(root), released_info(&[1]));
}

#[test]
fn version_2_has_these_bytes_and_no_flipped_bit_changes_a_sample() {
    warnings("");
    let folder = tempfile::tempdir().unwrap();
    let (path, index) = (folder.path().join("links.tar"), folder.path().join("links.tar.fidx"));
    write(&path, SHARD);
    Shards::new([&folder]).index().unwrap();
    let (pinned, manifest) =
        (include_bytes!("data/links-v2.fidx"), include_bytes!("data/links-v2.manifest"));
    assert_eq!(fs::read(&index).unwrap(), pinned);
    assert_eq!(fs::read(folder.path().join("feedline.manifest")).unwrap(), manifest);
    fuzzing::index(pinned);
    fuzzing::manifest(manifest);

    for bit in 0..pinned.len() * 8 {
        let mut bytes = pinned.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        write(&index, bytes);
        match read(&path) {
            Ok(samples) => assert_eq!(samples, SAMPLES),
            Err(error) => assert!(error.to_string().contains("does not match"), "{error}"),
        }
    }
}
