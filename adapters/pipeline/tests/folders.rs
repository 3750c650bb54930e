//! What a folder is taken for: its format, its splits, and classes of images.

use std::fs;
use std::path::Path;

use feedline::{Config, Result, Shuffle, World};

fn write(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// A shard of `count` samples, whose text is `name`.
fn shard(name: &str, count: usize) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for number in 0..count {
        let mut header = tar::Header::new_ustar();
        header.set_size(name.len() as u64);
        archive.append_data(&mut header, format!("{number}.txt"), name.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

/// A folder of these files, each with one sample.
fn folder(names: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in names.split_whitespace() {
        match name.rsplit('.').next().unwrap() {
            "parquet" => {
                write(folder.path(), name, include_bytes!("data/columns/differ/first.parquet"))
            }
            "tar" => write(folder.path(), name, shard(name, 1)),
            _ => write(folder.path(), name, name),
        }
    }
    folder
}

/// The keys in storage order, each with its label if it has one.
fn keys(path: impl AsRef<Path>, split: &str) -> Result<String> {
    let config = Config::new([path])?.batch(1);
    let config = if split.is_empty() { config } else { config.split(split) };
    let mut keys = Vec::new();
    for batch in config.open()?.keys().eval().start(World::single())? {
        let batch = batch?;
        let label = batch.array("label").map(|it| format!("={}", it.values::<i64>().unwrap()[0]));
        keys.push(batch.keys().collect::<String>() + &label.unwrap_or_default());
    }
    Ok(keys.join(" "))
}

fn refusal(path: impl AsRef<Path>, split: &str) -> String {
    keys(path, split).unwrap_err().to_string()
}

const CARD: &str = "---
license: mit
configs:
- config_name: sample
  data_files: sample/*
- config_name: default
  data_files:
  - split: train
    path: ./data/*/*
  - split: hard
    path: [extra/a.*, extra/a*]
---
# A dataset
";

#[test]
fn a_card_chooses_its_default_configuration_and_names_the_splits() {
    let windows = format!("\u{feff}{}", CARD.replace('\n', "\r\n"));
    let (quoted, mac) = (CARD.replace("configs:", "'configs' :"), CARD.replace('\n', "\r"));
    let cards = [CARD, &windows, &quoted, &mac].map(|card| (card, "parquet"));
    for (card, ending) in cards.into_iter().chain([(CARD, "tar")]) {
        let names = ["data/0/a", "data/1/a", "data/b", "extra/a", "extra/c", "sample/a"];
        let folder = folder(&names.map(|name| format!("{name}.{ending}")).join(" "));
        write(folder.path(), "README.md", card);
        let read = |path: &str, split| {
            keys(folder.path().join(path), split).unwrap().replace(&format!(".{ending}/0"), "")
        };
        assert_eq!(read("", ""), "data/0/a data/1/a");
        assert_eq!(read("", "hard"), "extra/a");
        assert_eq!(read("", "all"), "data/0/a data/1/a extra/a");
        assert_eq!(read("sample", ""), "a");
    }
}

#[test]
fn a_card_may_give_only_a_folder_and_any_other_readme_changes_nothing() {
    let folder = folder("de/train.parquet en/test.parquet en/train.parquet");
    let configs =
        "- {config_name: de, data_dir: de}\n- {config_name: en, data_dir: en, default: yes}";
    write(folder.path(), "README.md", format!("---\nconfigs:\n{configs}\n---\n"));
    assert_eq!(keys(folder.path(), "").unwrap(), "en/train.parquet/0");
    for other in ["# Notes\nconfigs: none", "---\n* a rule: [\n---", "---\nconfigs:\n---"] {
        write(folder.path(), "README.md", other);
        assert_eq!(keys(folder.path(), "").unwrap(), "de/train.parquet/0 en/train.parquet/0");
    }
}

#[test]
fn beside_other_folders_a_card_must_agree_with_its_files_names() {
    let both = folder("a/train.parquet a/old/train.parquet b/train.parquet");
    let card = |files| format!("---\nconfigs:\n- {{config_name: a, data_files: '{files}'}}\n---\n");
    write(both.path(), "a/README.md", card("**/train.parquet"));
    assert_eq!(keys(both.path().join("{a,b}"), "").unwrap().split(' ').count(), 3);
    write(both.path(), "a/README.md", card("train.parquet"));
    assert!(refusal(both.path().join("{a,b}"), "").contains("a/README.md chooses among"));
}

#[test]
fn plain_json_is_not_taken_for_a_compression() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "train.json", "{}\n");
    assert!(refusal(folder.path(), "").contains("give `format`"));
    let named = Config::new([folder.path()]).unwrap().batch(1).format("jsonl").open();
    assert!(named.unwrap_err().to_string().contains("name plain .json files with a glob"));
}

#[test]
fn a_card_that_cannot_choose_is_refused() {
    let folder = folder("sample/a.parquet");
    for (card, words) in [
        (CARD.replace("default", "full"), "configurations sample, full, and no single default"),
        (CARD.into(), "the files of the configuration default are missing"),
        (CARD.replace("./data/*/*", "[sample/*, b.parquet]"), "b.parquet is missing"),
        (CARD.replace("sample/*", "7"), "data_files must be patterns"),
        (CARD.replace("./data/*/*", "data/[a"), "data/[a"),
    ] {
        write(folder.path(), "README.md", card);
        let said = refusal(folder.path(), "");
        assert!(said.contains("README.md") && said.contains(words), "{said}");
    }
}

#[test]
fn names_show_splits_which_are_never_read_as_one_by_default() {
    for (train, other, split) in [
        ("data/train-00000-of-00001.parquet", "data/test-00000-of-00001.parquet", "test"),
        ("data/train-00000-of-00001.parquet", "data/test_hard-00000-of-00001.parquet", "test_hard"),
        ("en/train/0000.parquet", "en/validation/0000.parquet", "val"),
        (
            "text/train-00000-of-00001.parquet",
            "text/unsupervised-00000-of-00001.parquet",
            "unsupervised",
        ),
        ("training_data/train.parquet", "training_data/test.parquet", "test"),
        ("train_test_split/train.parquet", "train_test_split/test.parquet", "test"),
        ("trainset.parquet", "devset.parquet", "validation"),
        ("set-train-0000.tar", "set-validation-00.tar", "validation"),
    ] {
        let folder = folder(&format!("{train} {other} README.md logo.png"));
        for (split, wanted) in [("", train), ("train", train), (split, other)] {
            assert_eq!(keys(folder.path(), split).unwrap(), format!("{wanted}/0"));
        }
        assert_eq!(keys(folder.path(), "all").unwrap().split(' ').count(), 2);
        assert!(refusal(folder.path(), "nothing").contains("the splits are"));
    }
    let unclear = folder("part-0.parquet my_dev_set.parquet");
    assert!(refusal(unclear.path(), "").contains("my_dev_set.parquet is named for a split"));
    assert_eq!(keys(unclear.path(), "train").unwrap(), "part-0.parquet/0");
    let more = folder("train/0.parquet extra/0.parquet eval.parquet test.parquet");
    for (split, wanted) in
        [("train", "train/0"), ("extra", "extra/0"), ("test", "test"), ("eval", "eval")]
    {
        assert_eq!(keys(more.path(), split).unwrap(), format!("{wanted}.parquet/0"));
    }
    assert!(refusal(more.path().join("test.parquet"), "train").contains("has no split train"));
    assert!(
        refusal(folder("train/a.parquet train/unit_test.parquet").path(), "")
            .contains("but lies in train")
    );
    let stale =
        folder("a-00000-of-00001.parquet a-00000-of-00002.parquet a-00001-of-00002.parquet");
    assert!(refusal(stale.path(), "").contains("two series"));
    let hub = folder("data/train-00000-of-00001.parquet data/test-00000-of-00001.parquet");
    assert_eq!(
        keys(hub.path().join("data/*.parquet"), "").unwrap(),
        "train-00000-of-00001.parquet/0"
    );
    assert_eq!(keys(hub.path().join("data/test*"), "").unwrap(), "test-00000-of-00001.parquet/0");
    assert_eq!(
        keys(folder("latest.parquet contest.parquet").path(), "train").unwrap().split(' ').count(),
        2
    );
}

#[test]
fn a_series_with_a_file_missing_is_refused_unless_its_files_are_named() {
    let folder = folder("train-00000-of-00003.parquet train-00002-of-00003.parquet");
    assert!(refusal(folder.path(), "").contains("one of 3 files, and only 2"));
    assert_eq!(keys(folder.path().join("*.parquet"), "").unwrap().split(' ').count(), 2);
}

#[test]
fn several_formats_are_an_error_unless_some_only_describe_the_others() {
    let error = refusal(folder("a.tar b.parquet").path(), "");
    assert!(error.contains("webdataset (a.tar), parquet (b.parquet)"), "{error}");
    let described = folder("a.tar a.parquet metadata.parquet mean.npy cover.jpg");
    assert_eq!(keys(described.path(), "").unwrap(), "a.tar/0");
    assert!(
        refusal(folder("a.parquet _delta_log/0.json").path(), "")
            .contains("rows that were deleted")
    );
}

#[test]
fn slices_are_of_the_storage_order_and_may_be_joined() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "a.tar", shard("a", 3));
    write(folder.path(), "b.tar", shard("b", 3));
    assert_eq!(keys(folder.path(), "train[2:-2]").unwrap(), "a.tar/2 b.tar/0");
    assert_eq!(keys(folder.path(), "train[-1:]+train[:25%]").unwrap(), "b.tar/2 a.tar/0 a.tar/1");
    assert!(refusal(folder.path(), "train[:1%]").contains("holds no samples; train has 6"));
    let batches = Config::new([folder.path()]).unwrap().split("train[4:]").batch(2).open().unwrap();
    assert_eq!(batches.locate("b.tar/1", 1).unwrap().len(), 1);
    assert!(batches.locate("b.tar/0", 1).is_err());
}

#[test]
fn a_zstd_shard_is_its_tar_and_a_small_one_takes_a_full_shuffle() {
    let folder = tempfile::tempdir().unwrap();
    let (path, packed) =
        (folder.path().join("a.tar.zst"), zstd::encode_all(&shard("a", 600)[..], 3).unwrap());
    fs::write(&path, &packed).unwrap();
    let wanted = (0..600).map(|number| format!("a.tar.zst/{number}")).collect::<Vec<_>>().join(" ");
    assert_eq!(keys(&path, "").unwrap(), wanted);
    let config = Config::new([folder.path()]).unwrap().batch(4);
    assert_eq!(
        config.open().unwrap().describe(World::single()).unwrap().sources[0].shuffle,
        Shuffle::Full
    );
    config.index(false).unwrap();
    assert_eq!(keys(&path, "").unwrap(), wanted);
    fs::write(&path, &packed[..packed.len() - 1]).unwrap();
    assert!(refusal(&path, "").contains("a.tar.zst: the compressed data ends early"));
}

#[test]
fn pictures_are_numbered_and_ordered_as_torchvision_does() {
    let pets = folder(
        "cat/z.png cat/sub/a.JPG cat/test_1.png cat-2/a.webp Dog/a.jpeg cat/.DS_Store cat/._z.png stray.png",
    );
    let wanted = "Dog/a.jpeg=0 cat/test_1.png=1 cat/z.png=1 cat/sub/a.JPG=1 cat-2/a.webp=2";
    assert_eq!(keys(pets.path(), "").unwrap(), wanted);
    assert_eq!(keys(pets.path().join("cat-2"), "").unwrap(), "./a.webp");
    fs::create_dir(pets.path().join("bird")).unwrap();
    assert!(refusal(pets.path(), "").contains("bird has none of the images"));

    let splits = folder("train/cat/a.png train/dog/a.png val/dog/b.png test/c.png");
    assert_eq!(keys(splits.path(), "").unwrap(), "train/cat/a.png=0 train/dog/a.png=1");
    assert_eq!(keys(splits.path(), "validation").unwrap(), "val/dog/b.png=1");
    assert_eq!(keys(splits.path(), "test").unwrap(), "test/c.png");
}

#[test]
fn folders_of_splits_are_never_taken_for_classes() {
    for (files, train, held_out) in [
        (
            "train/a/0.png train/b/0.png test/b/0.png unlabeled/0.png",
            "train/a/0.png=0 train/b/0.png=1",
            "test/b/0.png=1",
        ),
        (
            "seg_train/a/0.png seg_test/a/0.png __MACOSX/._a",
            "seg_train/a/0.png=0",
            "seg_test/a/0.png=0",
        ),
        (
            "train/n1/0.png train/n2/0.png test/images/0.png",
            "train/n1/0.png=0 train/n2/0.png=1",
            "test/images/0.png",
        ),
        (
            "train/b/0.png test/a/0.png test/b/0.png",
            "train/b/0.png=0",
            "test/a/0.png=1 test/b/0.png=0",
        ),
    ] {
        let folder = folder(files);
        assert_eq!(keys(folder.path(), "").unwrap(), train);
        assert_eq!(keys(folder.path(), "test").unwrap(), held_out);
    }
    let classes = folder("bus/0.png test_tube/0.png train/0.png __MACOSX/._a");
    assert_eq!(keys(classes.path(), "").unwrap(), "bus/0.png=0 test_tube/0.png=1 train/0.png=2");
    assert!(
        refusal(folder("pets/cat/0.png pets/dog/0.png").path(), "")
            .contains("pets is the only class")
    );
    let raw = Config::new([classes.path()]).unwrap().batch(1).pp("value_range(-1, 1)");
    write(classes.path(), "bus/0.png", b"\x89PNG and so on");
    let first = raw.open().unwrap().eval().start(World::single()).unwrap().next().unwrap();
    assert!(first.unwrap_err().to_string().contains("put decode before"));
}

#[test]
fn an_index_of_pictures_never_changes_and_shows_damage() {
    let pets = folder("cat/a.png dog/b.png");
    let config = Config::new([pets.path()]).unwrap().batch(2);
    let fingerprint = || config.open().unwrap().describe(World::single()).unwrap().fingerprint;
    let before = fingerprint();
    assert_eq!(config.index(false).unwrap()[0].samples, 2);
    let stored = fs::read(pets.path().join("feedline.images.fidx")).unwrap();
    assert_eq!((&stored[..], fingerprint()), (&include_bytes!("data/v1.images.fidx")[..], before));
    assert_eq!(config.open().unwrap().locate("dog/b.png", 1).unwrap().len(), 1);

    write(pets.path(), "dog/b.png", "dog/B.png");
    assert!(refusal(pets.path(), "").contains("dog/b.png does not match its index"));
    assert!(config.index(false).unwrap()[0].warnings[0].contains("dog/b.png"));
    assert_eq!(keys(pets.path(), "").unwrap(), "cat/a.png=0 dog/b.png=1");
}
