//! Tars as people make them, and the ways to name them.

mod common;

use common::{archive, contents, gzip, numbered, read, warnings, write};
use feedline_core::nemo::ShardSampler;
use feedline_formats::{Shards, WebDataset};
use feedline_loader::{Request, Source};
use tar::{Builder, EntryType, Header};

/// What a shard holds, which must not depend on compression or on an index.
fn samples(bytes: &[u8]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.tar");
    let forms = [bytes.to_vec(), gzip(bytes)].map(|bytes| {
        write(&path, bytes);
        let scanned = read(&path).unwrap();
        Shards::new([&path]).index().unwrap();
        assert_eq!(read(&path).unwrap(), scanned);
        scanned
    });
    assert_eq!(forms[0], forms[1]);
    forms[0].iter().map(|line| line["s.tar/".len()..].into()).collect()
}

fn append(
    archive: &mut Builder<Vec<u8>>,
    mut header: Header,
    kind: EntryType,
    name: &str,
    data: &str,
) {
    header.set_entry_type(kind);
    header.set_size(data.len() as u64);
    archive.append_data(&mut header, name, data.as_bytes()).unwrap();
}

#[test]
fn a_key_ends_at_the_first_dot_of_the_base_name() {
    let bytes = archive(&[("d.v1/a.seg.PNG", "1"), ("d.v1/a.CLS", ""), ("größe 猫.TXT", "2")]);
    assert_eq!(samples(&bytes), ["d.v1/a cls= seg.png=1", "größe 猫 txt=2"]);
}

#[test]
fn long_names_come_from_gnu_pax_and_ustar_headers() {
    let (long, deep) = ("x".repeat(300), format!("{}/{}", "p".repeat(120), "q".repeat(90)));
    let mut archive = Builder::new(Vec::new());
    append(
        &mut archive,
        Header::new_ustar(),
        EntryType::XGlobalHeader,
        "pax_global_header",
        "13 comment=a\n",
    );
    append(&mut archive, Header::new_gnu(), EntryType::Regular, &format!("{long}.gnu"), "1");
    archive
        .append_pax_extensions([("path", format!("{long}.pax").as_bytes()), ("mtime", b"1.5")])
        .unwrap();
    append(&mut archive, Header::new_ustar(), EntryType::Regular, "cut", "2");
    append(&mut archive, Header::new_ustar(), EntryType::Regular, &format!("{deep}.ustar"), "3");
    append(&mut archive, Header::new_old(), EntryType::Regular, "old.v7", "4");
    let wanted = [format!("{long} gnu=1 pax=2"), format!("{deep} ustar=3"), "old v7=4".into()];
    assert_eq!(samples(&archive.into_inner().unwrap()), wanted);
}

#[test]
fn members_of_a_sample_may_lie_apart_and_a_repeated_field_starts_another() {
    let members = [
        ("f/a.txt", "1"),
        ("f/._a.txt", "fork"),
        ("f/b.txt", "2"),
        ("f/.DS_Store", "junk"),
        ("f/a.cls", "3"),
        ("f/b.cls", "4"),
        ("f/a.json", "5"),
        ("f/a.TXT", "6"),
        ("f/a.cls", "7"),
    ];
    assert_eq!(
        samples(&archive(&members)),
        ["f/a cls=3 json=5 txt=1", "f/b cls=4 txt=2", "f/a cls=7 txt=6"]
    );
}

#[test]
fn no_member_with_data_is_left_out_without_a_word() {
    warnings("");
    let folder = tempfile::tempdir().unwrap();
    let mut archive = Builder::new(Vec::new());
    append(&mut archive, Header::new_gnu(), EntryType::Directory, "d.d/", "");
    append(&mut archive, Header::new_gnu(), EntryType::Symlink, "latest", "");
    for name in ["a.jpg", "README", "__meta__/x.json"] {
        append(&mut archive, Header::new_gnu(), EntryType::Regular, name, "1");
    }
    write(&folder.path().join("odd.tar"), archive.into_inner().unwrap());
    Shards::new([folder.path()]).index().unwrap();
    assert_eq!(read(folder.path()).unwrap(), ["odd.tar/a jpg=1"]);
    assert_eq!(warnings("no sample: 3; in odd.tar, latest is not named").len(), 1);
}

#[test]
fn index_tells_what_users_would_want_to_know() {
    let folder = tempfile::tempdir().unwrap();
    let usual = archive(&[("a.jpg", "1"), ("a.cls", "2"), ("b.jpg", "3"), ("b.cls", "4")]);
    let shards = [usual.clone(), usual, archive(&[("c.jpg", ""), ("d.jpg", "")]), vec![0; 1024]];
    shards
        .iter()
        .enumerate()
        .for_each(|(at, bytes)| write(&folder.path().join(format!("{at}.tar")), bytes));
    let report = Shards::new([folder.path()]).index().unwrap();
    assert_eq!(
        (report.shards, report.samples, report.fields),
        (4, 6, vec!["cls".into(), "jpg".into()])
    );
    assert_eq!(
        report.warnings,
        [
            "samples with the fields [jpg] and not [cls, jpg]: 2, such as 2.tar/c",
            "shards with no sample: 1, such as 3.tar",
            "1.tar looks like a copy of 0.tar",
        ]
    );
}

#[test]
fn keys_are_relative_to_the_folder_named_or_else_the_one_that_holds_all() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("set");
    for (at, name) in ["x/a/1.tar", "x/b/0.tgz", "x/a/._1.tar", "x/a/0.tar"].iter().enumerate() {
        write(&root.join(name), numbered(at, 1));
    }
    Shards::new([&root]).index().unwrap();
    let keys = |name: &str| read(root.join(name)).unwrap().join(" ").replace(" txt=000", "=");
    assert_eq!(keys(""), "x/a/0.tar/0003=3 x/a/1.tar/0000=0 x/b/0.tgz/0001=1");
    assert_eq!(keys("x/*/*"), "a/0.tar/0003=3 a/1.tar/0000=0 b/0.tgz/0001=1");
    assert_eq!(keys("x/a/{1..0}.tar"), "1.tar/0000=0 0.tar/0003=3");
    for (name, words) in [("x/a/{0..2}.tar", "2.tar"), ("y*", "matches no file")] {
        assert!(read(root.join(name)).unwrap_err().to_string().contains(words));
    }
}

#[test]
fn an_energon_data_set_gives_its_splits_without_what_it_excludes() {
    let folder = tempfile::tempdir().unwrap();
    (0..4).for_each(|shard| {
        write(&folder.path().join(format!("p/{shard}.tar")), numbered(3 * shard, 3))
    });
    let yaml = "\u{feff}split_parts:\r\n  train:\r\n  - p/{0..2}.tar\r\n  val: [p/3.tar]\r\n  test: []\r\nexclude:\r\n- p/1.tar\r\n- p/2.tar/{0006,0007}\r\n- p/0.tar/0001\r\n";
    write(&folder.path().join(".nv-meta/split.yaml"), yaml);
    let open = |split| Shards::new([folder.path()]).split(split).open();
    assert_eq!(open("train").unwrap().find("p/2.tar/0008").unwrap(), [2]);
    assert_eq!(
        contents(open("train").unwrap()).unwrap(),
        ["p/0.tar/0000 txt=0000", "p/0.tar/0002 txt=0002", "p/2.tar/0008 txt=0008"]
    );
    assert_eq!(contents(open("val").unwrap()).unwrap().len(), 3);
    assert!(
        open("test").unwrap_err().to_string().contains("split.yaml: the split test has no shard")
    );
}

#[test]
fn shards_are_read_in_nemo_order_from_a_count_of_consumed_samples() {
    warnings("");
    let folder = tempfile::tempdir().unwrap();
    (0..8).for_each(|shard| write(&folder.path().join(format!("{shard}.tar")), numbered(0, 2)));
    let sampler = ShardSampler::builder(8, 2)
        .rank(1, 2)
        .data_sharding(true)
        .consumed_samples(11)
        .build()
        .unwrap();
    let set = WebDataset::open(folder.path()).unwrap().in_nemo_order(&sampler, 2).unwrap();
    let shards: String = contents(set).unwrap().iter().map(|line| &line[..1]).collect();
    assert_eq!((&*shards, warnings("3 of the 11").len()), ("776655776644", 1));
}

#[test]
fn a_clone_has_the_same_fields() {
    let folder = tempfile::tempdir().unwrap();
    write(
        &folder.path().join("s.tar"),
        archive(&[("a.x", "1"), ("b.y", "56789"), ("b.x", "1234")]),
    );
    let mut samples = Vec::new();
    WebDataset::open(folder.path())
        .unwrap()
        .read(&mut Request::new(&[0, 1]), &mut samples)
        .unwrap();
    let clone = samples[1].clone();
    assert_eq!(
        (clone.key(), &*common::text(&clone), clone.crc32()),
        ("b", "x=1234 y=56789", 0xcbf4_3926)
    );
}

#[test]
fn files_that_a_dot_in_their_keys_merges_get_a_warning_that_names_the_rule() {
    warnings("");
    let folder = tempfile::tempdir().unwrap();
    for (shard, names, merged) in [
        ("dates.tar", ["22.01.txt", "22.02.txt"], true),
        ("kaggle.tar", ["cat.0.jpg", "cat.1.jpg"], true),
        ("stereo.tar", ["22.left.png", "22.right.png"], false),
    ] {
        let path = folder.path().join(shard);
        write(&path, archive(&names.map(|name| (name, "1"))));
        assert_eq!(read(&path).unwrap().len(), 1);
        assert_eq!(warnings(shard).concat().contains("first dot"), merged);
    }
}

#[test]
fn a_gzip_file_may_be_padded_with_zeros() {
    let (folder, plain) = (tempfile::tempdir().unwrap(), numbered(0, 3));
    let (head, tail) = plain.split_at(1500);
    write(
        &folder.path().join("s.tgz"),
        [gzip(head), vec![0; 3], gzip(tail), vec![0; 100_000]].concat(),
    );
    let wanted = ["s.tgz/0000 txt=0000", "s.tgz/0001 txt=0001", "s.tgz/0002 txt=0002"];
    assert_eq!(read(&folder).unwrap(), wanted);
    Shards::new([&folder]).index().unwrap();
    assert_eq!(read(&folder).unwrap(), wanted);
}
