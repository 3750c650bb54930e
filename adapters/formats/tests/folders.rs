//! A folder or a glob gives each of its shards once, or an error that names a file.

mod common;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use common::{archive, gzip, numbered, read, write};
use feedline_formats::{Shards, WebDataset};
use feedline_loader::{Info, Source};
use tempfile::TempDir;

/// `set/a.tar` and `set/b.tar`, of two samples each.
fn two_shards() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("set/a.tar"), numbered(0, 2));
    write(&folder.path().join("set/b.tar"), numbered(2, 2));
    folder
}

fn info(name: impl AsRef<Path>) -> Info {
    WebDataset::open(name).unwrap().info()
}

fn names(info: &Info) -> String {
    info.parts().iter().map(|part| &*part.0).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_refused(file: &str, names: &[&str], words: &str) {
    let folder = two_shards();
    // It would pass for an archive with no member.
    write(&folder.path().join("set").join(file), [0; 2048]);
    for name in names {
        let error = read(folder.path().join(name)).expect_err(file).to_string();
        assert!(error.contains(file) && error.contains(words), "{name}: {error}");
    }
}

#[test]
fn an_unfinished_download_is_refused() {
    let files = "c.tar.part C.tar.crdownload c.tar.tmp c.tar.incomplete c.tar.6eF3a1Bc .c.tar.Xy12zQ \
        c.tar.0a1b2c3d.partial c.tar_.gstmp c.tar123456 b.tar.aria2 .c.tar.part \
        .azDownload-01234567-89ab-cdef-0123-456789abcdef-c.tar";
    for file in files.split_whitespace() {
        assert_refused(file, &["set", "se*", "set/*", "set/*.tar", "**/*.tar"], "unfinished");
    }
    for file in
        ["c.tgz.tmp", "c.tar.gz.part", "c.txz.part", "d/c.tar.part", "Unconfirmed 1.crdownload"]
    {
        assert_refused(file, &["set", "se*", "set/*"], "unfinished");
    }
    assert_refused("c.tar.part", &["set/{a.tar,c.tar.part}"], "unfinished");
}

#[test]
fn a_compression_that_cannot_be_read_is_refused() {
    for file in "c.tar.xz c.txz c.tar.bz2 c.tbz2 c.tar.lz4 c.TAR.Z".split(' ') {
        assert_refused(file, &["set", "se*", "set/*"], "compression");
    }
}

#[test]
fn version_1_read_the_splits_of_a_folder_as_one() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("train-0.tar"), numbered(0, 2));
    write(&folder.path().join("test-0.tar"), numbered(2, 3));
    let (train, all) =
        (info(folder.path()), Shards::new([folder.path()]).split("all").open().unwrap());
    assert_eq!(train.samples(), 2);
    assert_eq!(format!("{:?}", train.misread().unwrap().0), format!("{:?}", all.info()));
}

#[test]
fn side_files_and_spare_copies_change_nothing() {
    let folder = two_shards();
    let (set, wanted) = (folder.path().join("set"), read(folder.path().join("set")).unwrap());
    let files = "a.tar.idx a.tar.md5 a.tar.sha256 a.tar.json a.parquet a_stats.json ._a.tar ._c.tar.part \
        .a.tar.fidx.Ab3dE9 .feedline.manifest.Ab3dE9 .nv-meta/index.tar.tmp .a.tar.crc gone.tar.md5 \
        README.md _SUCCESS c.parquet.tmp .DS_Store";
    files.split_whitespace().for_each(|file| write(&set.join(file), "x"));
    Shards::new([&set]).index().unwrap();
    for name in ["set", "se*", "set/*", "set/{a.tar,a.tar.md5,a_stats.json,b.tar}"] {
        assert_eq!(read(folder.path().join(name)).unwrap(), wanted, "{name}");
        assert!(info(folder.path().join(name)).misread().is_none());
    }
    ["a.tar.bak", "b.tar.zst"].into_iter().for_each(|file| write(&set.join(file), "x"));
    assert_eq!(read(&set).unwrap(), wanted);
    // A glob is not concerned with a download that it would never match.
    write(&set.join("val.tar.part"), "x");
    assert_eq!(read(set.join("[ab].tar")).unwrap(), wanted);
}

#[test]
fn a_shard_beside_its_compressed_form_is_read_once() {
    let folder = two_shards();
    let (set, alone) = (folder.path().join("set"), info(folder.path().join("set")));
    write(&set.join("a.tar.gz"), gzip(&numbered(0, 2)));
    write(&set.join("b.tgz"), gzip(&numbered(2, 2)));
    // Under names of their own, the same files are all read, as they were in version 1.
    let copy = tempfile::tempdir().unwrap();
    for (at, name) in ["a.tar", "a.tar.gz", "b.tar", "b.tgz"].into_iter().enumerate() {
        fs::copy(set.join(name), copy.path().join(format!("{at}.tar"))).unwrap();
    }
    for name in ["", "*", "{a.tar,a.tar.gz,b.tar,b.tgz}"] {
        let now = info(set.join(name));
        let (then, fault) = now.misread().unwrap();
        assert_eq!(
            (&*names(then), fault),
            ("a.tar a.tar.gz b.tar b.tgz", "it read a.tar.gz as well as a.tar")
        );
        assert_eq!(
            format!("{then:?}"),
            format!("{:?}", info(&copy).with_parts(then.parts().to_vec()))
        );
        assert_eq!(
            format!("{now:?}"),
            format!("{:?}", alone.clone().misread_as(then.clone(), fault))
        );
    }
    assert_eq!(Shards::new([&set]).index().unwrap().samples, 4);
    assert_eq!(names(&info(set.join("feedline.manifest"))), "a.tar b.tar");
}

#[test]
fn other_data_under_the_same_stem_and_headers_is_read_too() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("a.tar"), archive(&[("0.txt", "old")]));
    write(&folder.path().join("a.tgz"), gzip(&archive(&[("0.txt", "new")])));
    assert_eq!(read(&folder).unwrap(), ["a.tar/0 txt=old", "a.tgz/0 txt=new"]);
}

#[test]
fn a_shard_that_a_link_also_reaches_is_read_once_by_its_own_name() {
    let folder = two_shards();
    let root = folder.path();
    symlink("set", root.join("latest")).unwrap();
    symlink("a.tar", root.join("set/0.tar")).unwrap();
    fs::hard_link(root.join("set/b.tar"), root.join("set/c.tar")).unwrap();
    for name in ["", "*", "*/*.tar", "**/*.tar", "{latest,set}"] {
        let now = info(root.join(name));
        assert_eq!(
            (&*names(&now), now.misread().unwrap().0.samples()),
            ("set/a.tar set/b.tar", 16)
        );
    }
    symlink("..", root.join("set/up")).unwrap();
    assert_eq!(info(root).samples(), 4);
    assert_eq!(names(&info(root.join("set/0.tar"))), "0.tar");
}

#[test]
fn a_name_that_is_given_twice_still_comes_twice() {
    let folder = two_shards();
    let twice = info(folder.path().join("set/{a,b,a}.tar"));
    assert_eq!((&*names(&twice), twice.misread().is_none()), ("a.tar b.tar a.tar", true));
}
