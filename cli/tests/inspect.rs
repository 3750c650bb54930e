//! `feedline inspect`: what it prints, its page, and how little it reads.

mod common;
#[cfg(feature = "remote")]
#[allow(dead_code)]
#[path = "remote/server.rs"]
mod server;

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use common::{outcome, output, refusal};
use tempfile::{TempDir, tempdir};

fn write(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn archive<D: AsRef<[u8]>>(members: impl IntoIterator<Item = (String, D)>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, data) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(data.as_ref().len() as u64);
        archive.append_data(&mut header, name, data.as_ref()).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Samples whose class is their number.
fn classes(numbers: std::ops::Range<usize>) -> Vec<u8> {
    archive(numbers.map(|n| (format!("{n:06}.cls"), n.to_string())))
}

fn grey_png(width: u32, height: u32) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = png::Encoder::new(&mut file, width, height).write_header().unwrap();
    let pixels: Vec<u8> = (0..width * height).map(|at| at as u8).collect();
    writer.write_image_data(&pixels).and_then(|()| writer.finish()).unwrap();
    file
}

/// A tar of `samples` samples of 1 MiB, of which only the first `written` are more than a hole.
fn sparse_archive(path: &Path, samples: u64, written: u64) {
    let mut file = File::create(path).unwrap();
    for n in 0..written {
        let mut header = tar::Header::new_gnu();
        header.set_path(format!("{n:06}.bin")).unwrap();
        header.set_size((1 << 20) - 512);
        header.set_cksum();
        file.seek(SeekFrom::Start(n << 20)).unwrap();
        file.write_all(header.as_bytes()).unwrap();
    }
    file.set_len((samples << 20) + 1024).unwrap();
}

/// Checks that each of `lines` is within a line of `text`, whatever the columns' widths.
#[track_caller]
fn assert_has(text: &str, lines: &[&str]) {
    let plain = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in lines {
        assert!(text.lines().any(|other| plain(other).contains(line)), "no {line:?} in:\n{text}");
    }
}

/// The values of the field `name` in the samples that are shown.
fn values(text: &str, name: &str) -> Vec<u64> {
    let samples = text.split_once("\nSamples\n").unwrap().1.lines();
    samples.filter_map(|line| line.trim().strip_prefix(name)?.trim().parse().ok()).collect()
}

#[test]
fn a_small_set_is_described_exactly() {
    let folder = tempdir().unwrap();
    let text = output(&folder, "inspect DIGITS/.. --split test --samples 3");
    assert_has(
        &text,
        &[
            "format webdataset",
            "samples 357",
            "shuffle full (the default)",
            "test 357 samples in 2 files",
            "train 1,440 samples in 6 files",
            "cls i64 values 0 to 9",
            "png u8 [8, 8, 1] decoded from PNG",
        ],
    );
    assert!(!text.contains("about"), "{text}");
    assert_eq!(values(&text, "cls").len(), 3);
    assert_eq!(text, output(&folder, "inspect DIGITS/.. --split test --samples 3"));
    assert_ne!(text, output(&folder, "inspect DIGITS/.. --split test --samples 3 --seed 1"));
}

#[test]
fn slices_and_repeated_shards_are_counted_as_a_run_counts_them() {
    let folder = tempdir().unwrap();
    write(&folder, "set/train-0.tar", classes(0..30));
    write(&folder, "set/train-1.tar", classes(30..50));
    write(&folder, "set/validation-0.tar", classes(900..902));
    std::os::unix::fs::symlink("train-0.tar", folder.path().join("set/train-2.tar")).unwrap();
    let text = output(&folder, "inspect set --split train[56%:33]+validation --samples 100");
    assert_has(&text, &["samples 7", "train 50 samples in 2 files", "in all 7 samples"]);
    assert_eq!(values(&text, "cls"), [28, 29, 30, 31, 32, 900, 901]);

    write(&folder, "other/test-0.tar", classes(0..3));
    assert_has(&output(&folder, "inspect other --split test[3:]"), &["samples 0"]);
}

#[test]
fn sides_that_vary_and_fields_that_are_missing_are_told() {
    let folder = tempdir().unwrap();
    let members = [("a.png", grey_png(4, 2)), ("a.txt", "héllo".into()), ("b.png", grey_png(9, 2))];
    write(&folder, "a.tar", archive(members.map(|(name, data)| (name.to_owned(), data))));
    let fields = ["png u8 [2, 4..9, 1]", "txt text 5 characters; missing in 1 of 2"];
    assert_has(&output(&folder, "inspect a.tar"), &fields);
    let text = output(&folder, "inspect a.tar --pp keep('png')");
    assert_has(&text, &["after pp", "PNG of [2, 4..9, 1]"]);
    assert!(!text.contains("txt"), "{text}");
}

#[test]
fn a_set_that_is_sorted_by_class_shows_many_classes() {
    let folder = tempdir().unwrap();
    for (class, n) in (0..10).flat_map(|class| (0..40).map(move |n| (class, n))) {
        write(&folder, &format!("set/c{class}/{n}.png"), grey_png(3, 2));
    }
    let text = output(&folder, "inspect set --samples 10");
    assert_has(&text, &["format images", "train 400 samples in 400 files", "PNG of [2, 3, 1]"]);
    let mut labels = values(&text, "label");
    labels.dedup();
    assert!(labels.len() >= 8 && labels.is_sorted(), "{labels:?}");
}

#[test]
fn only_the_start_of_a_large_file_is_read() {
    let folder = tempdir().unwrap();
    // A scan that reached the hole would fail.
    sparse_archive(&folder.path().join("large.tar"), 50_000, 4000);
    let text = output(&folder, "inspect large.tar --samples 2");
    assert_has(&text, &["samples about 50,000", "48.8 GiB", "estimated from the file's size"]);
    let text = output(&folder, "inspect large.tar --split train[99%:] --samples 1");
    assert_has(&text, &["samples about 500", "samples from before it stand in"]);
}

#[test]
fn a_large_compressed_file_is_estimated_from_its_start() {
    let folder = tempdir().unwrap();
    let mut state = 1u64;
    let mut noise = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 60) as u8
    };
    let sample =
        |n: u32| (format!("{n:06}.bin"), (0..1 << 16).map(|_| noise()).collect::<Vec<u8>>());
    let members = archive((0..10).map(sample));
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&members[..members.len() - 1024]).unwrap();
    // It has no end block, which a whole scan would refuse.
    write(&folder, "large.tar.gz", encoder.finish().unwrap().repeat(120));
    assert_has(
        &output(&folder, "inspect large.tar.gz"),
        &["about 1,200 samples", "shuffle window"],
    );
}

#[test]
fn many_files_are_estimated_until_they_have_a_manifest() {
    let folder = tempdir().unwrap();
    for shard in 0..2100 {
        write(&folder, &format!("set/{shard:04}.tar"), classes(2 * shard..2 * shard + 2));
    }
    let text = output(&folder, "inspect set");
    assert_has(&text, &["about 4,200 samples in 2,100 files", "the samples in 512 of 2,100"]);
    let shown = values(&text, "cls");
    assert!(shown[0] < 1400 && shown[3] > 2800, "{shown:?}");

    output(&folder, "index set");
    write(&folder, "set/0007.tar", classes(0..5));
    assert_has(&output(&folder, "inspect set"), &["train 4,203 samples in 2,100 files"]);
}

#[test]
fn a_sample_that_fails_is_shown_and_sets_the_exit_code() {
    let folder = tempdir().unwrap();
    let class =
        |n: u32| (format!("{n:02}.cls"), if n == 17 { "cat".into() } else { n.to_string() });
    write(&folder, "a.tar", archive((0..40).map(class)));
    let (code, text, _) = outcome(&folder, "inspect a.tar --samples 2 --report a.html");
    assert_has(&text, &["a.tar/17", "error: field cls", "1 of the 40 samples looked at failed"]);
    assert_eq!((code, values(&text, "cls").len()), (1, 2));
    let page = fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert_has(&page, &["<article class=failed><h3>a.tar/17"]);
}

#[test]
fn a_damaged_record_does_not_hide_the_others() {
    let folder = tempdir().unwrap();
    let mut bytes = classes(100..140);
    write(&folder, "a.tar", &bytes);
    output(&folder, "index a.tar");
    bytes[9 * 1024 + 512] = b'7';
    write(&folder, "a.tar", &bytes);
    let (code, text, _) = outcome(&folder, "inspect a.tar --samples 40");
    assert_eq!((code, values(&text, "cls").len()), (1, 39), "{text}");
}

#[test]
fn bad_input_is_refused_by_its_name_and_leaves_no_page() {
    let folder = tempdir().unwrap();
    write(&folder, "cut.tar", &classes(0..9)[..3000]);
    refusal(&folder, "inspect cut.tar --report a.html", &["cut.tar", "ends inside"]);
    refusal(&folder, "inspect absent.tar --report a.html", &["absent.tar"]);
    refusal(&folder, "inspect DIGITS --pp kep('cls') --report a.html", &["kep"]);
    refusal(&folder, "inspect DIGITS --report absent/a.html", &["absent/a.html"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn users_text_stays_text_in_a_terminal_and_in_the_page() {
    let folder = tempdir().unwrap();
    let text = format!("\x1b[2J\u{202e}</div><script>&amp;{}", "long ".repeat(9000));
    let members = [("<i>\x07.<b>.txt", text.as_bytes()), ("z.<b>.txt", b"short")];
    write(&folder, "a.tar", archive(members.map(|(name, data)| (name.to_owned(), data))));
    let printed = output(&folder, "inspect a.tar --report a.html");
    let page = fs::read_to_string(folder.path().join("a.html")).unwrap();
    for shown in [&printed, &page] {
        assert!(!shown.contains(['\x1b', '\x07', '\u{202e}']) && shown.len() < 12_000, "{shown}");
    }
    assert_has(&printed, &[r#"<b> "\u{1b}[2J\u{202e}</div>"#, "(45,024 characters)"]);
    assert_has(
        &page,
        &["&lt;/div&gt;&lt;script&gt;&amp;amp;", "a.tar/&lt;i&gt;", "<b>&lt;b&gt;</b>"],
    );
    assert_has(&page, &["<small>characters</small>", "5 to 45,024"]);
    assert!(!page.contains("<script") && !page.contains("<i>"));
}

#[test]
fn the_page_has_bounded_thumbnails() {
    let folder = tempdir().unwrap();
    write(&folder, "set/a/wide.png", grey_png(1000, 500));
    output(&folder, "inspect set --report a.html");
    let page = fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert_has(&page, &["width=320 height=160", "src='data:image/png;base64,iVBOR"]);
    assert!(!page.contains("://") && !page.contains("Scaled"));
}

#[test]
fn each_source_of_a_pipeline_file_is_shown() {
    let folder = tempdir().unwrap();
    write(&folder, "a.tar", classes(0..5));
    write(&folder, "b.tar", archive(["0.txt", "1.cls", "2.txt"].map(|name| (name.into(), "1"))));
    let sources = [
        "name = 'a'\npath = 'a.tar'\nshuffle = 'none'",
        "name = 'b'\npath = 'b.tar'\nrequire = ['txt']",
        "name = 'later'\npath = 'absent.tar'\nweight = 0",
    ];
    write(&folder, "p.toml", sources.map(|it| format!("[[source]]\n{it}\n")).concat());
    let text = output(&folder, "inspect p.toml");
    assert_has(&text, &["shuffle none (the default is full)", "a:a.tar/000004", "b:b.tar/2"]);
    assert_has(&text, &["`require` drops 1 of the 3", "later has weight 0"]);
}

#[cfg(feature = "remote")]
#[test]
fn a_server_sends_little_and_its_secrets_are_not_shown() {
    let folder = tempdir().unwrap();
    sparse_archive(&folder.path().join("large.tar"), 120, 120);
    let server = server::Server::new(&folder);
    let url = format!("{}/large.tar?token=hush", server.address.replace("://", "://me:hush@"));
    let (code, text, errors) =
        outcome(&folder, &format!("inspect {url} --samples 2 --report a.html"));
    let page = fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert_has(&text, &["about 120 samples"]);
    assert!(code == 0 && [text, errors, page].iter().all(|it| !it.contains("hush")));
    let sent: usize = server.take().iter().map(|request| request.bytes_sent).sum();
    assert!(sent < 64 << 20, "{sent}");
}

#[test]
fn nulls_and_mixed_types_are_counted() {
    let folder = tempdir().unwrap();
    let lines =
        [r#"{"ids": [1, 2], "x": 1}"#, r#"{"ids": [7], "x": "a"}"#, r#"{"ids": null, "x": 3}"#];
    write(&folder, "a.jsonl", lines.join("\n"));
    let text = output(&folder, "inspect a.jsonl");
    assert_has(&text, &["ids i64 [1..2] values 1 to 7; null in 1 of 3", "ids null"]);
    assert_has(&text, &["x i64 values 1 to 3; this type in 2 of 3", "this type in 1 of 3"]);
}

#[test]
fn a_bad_line_of_a_large_file_is_named_without_reading_the_rest() {
    let folder = tempdir().unwrap();
    let line = format!("{{\"text\": \"{}\" oops}}\n", "a".repeat(9982));
    write(&folder, "a.jsonl", line.repeat(4000));
    let file = File::options().write(true).open(folder.path().join("a.jsonl")).unwrap();
    file.set_len(50_000_000_000).unwrap();
    let (code, text, _) = outcome(&folder, "inspect a.jsonl");
    assert_has(&text, &["about 5,000,000 samples", "error: line "]);
    assert_eq!(code, 1);
}

#[test]
fn the_splits_of_tfds_are_counted_from_its_metadata() {
    let (folder, data) = (tempdir().unwrap(), "DIGITS/../../../adapters/pipeline/tests/data");
    let text = output(&folder, &format!("inspect {data}/records/tfds/rows --pp keep('image')"));
    assert_has(&text, &["format tfds", "train 6 samples in 2 files", "validation 2 samples"]);
    assert!(!text.contains("about"), "{text}");
}

#[test]
fn floats_are_scaled_for_display_and_random_ops_follow_the_seed() {
    let folder = tempdir().unwrap();
    write(&folder, "set/a/0.png", grey_png(16, 16));
    output(&folder, "inspect set --pp decode|value_range(-1,1) --report a.html");
    let page = fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert_has(&page, &["f32 [16, 16, 3]", "Scaled for display: -1.0 is black, 1.0 is white"]);
    let crop =
        |seed| output(&folder, &format!("inspect set --pp decode|random_crop(2) --seed {seed}"));
    assert!(crop(1) == crop(1) && crop(1) != crop(2));
}

#[test]
fn a_link_in_a_large_archive_is_never_shown_with_other_bytes() {
    let folder = tempdir().unwrap();
    let mut archive = tar::Builder::new(Vec::new());
    for n in 0..400 {
        let mut header = tar::Header::new_gnu();
        if n >= 10 {
            header.set_entry_type(tar::EntryType::Link);
            header.set_size(0);
            archive.append_link(&mut header, format!("{n}.cls"), "0.cls").unwrap();
        } else {
            header.set_size(1);
            archive.append_data(&mut header, format!("{n}.cls"), &b"7"[..]).unwrap();
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(15_000);
        archive.append_data(&mut header, format!("{n}.bin"), &[0; 15_000][..]).unwrap();
    }
    let bytes = archive.into_inner().unwrap();
    (0..8).for_each(|shard| write(&folder, &format!("set/{shard}.tar"), &bytes));
    let text = output(&folder, "inspect set");
    assert_has(&text, &["about 3,200 samples", "cls i64 all 7"]);
}
