//! Files that are stored in groups of rows: the promise, and how often each row is decoded.

mod common;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use common::write;
use feedline_core::{Result, Shuffle};
use feedline_formats::{FileSet, Format, GroupRead, Groups, RecordBuffer, Scanner, Shards};
use feedline_loader::{Pipeline, World};

/// A file is the numbers of rows in its groups. Rows claim a size, so that a few make a large set.
#[derive(Debug)]
struct Counting {
    row_bytes: u64,
    decoded: Arc<AtomicU64>,
}

impl Format for Counting {
    fn name(&self) -> &str {
        "counting"
    }

    fn endings(&self) -> &[&str] {
        &[".rows"]
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        let text = file.blob().location().read(1 << 20)?;
        let words = str::from_utf8(&text).unwrap().split_whitespace();
        let rows: Vec<u64> = words.map(|word| word.parse().unwrap()).collect();
        let (sizes, decoded) = (rows.clone(), Arc::clone(&self.decoded));
        let groups = Groups::new(rows.clone(), &text, move |read: GroupRead| {
            let first: u64 = sizes[..read.group].iter().sum();
            let (mut left, decoded) =
                (first + read.skip..first + sizes[read.group], Arc::clone(&decoded));
            decoded.fetch_add(read.skip, Relaxed);
            Ok(Box::new(move |out: &mut RecordBuffer| {
                for row in left.by_ref().take(read.batch) {
                    decoded.fetch_add(1, Relaxed);
                    out.bytes.extend(row.to_string().bytes());
                    out.end_record();
                }
                Ok(())
            }))
        });
        file.groups(groups.with_sizes(rows.iter().sum::<u64>() * self.row_bytes, 0));
        Ok(())
    }
}

const ROWS: u64 = 12_800;
const BATCH: usize = 128;
/// With this, the set has 1.3 GB.
const LARGE: u64 = 100_000;

fn files(layout: &[(usize, &[u64])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let all = layout.iter().flat_map(|&(count, groups)| std::iter::repeat_n(groups, count));
    for (number, groups) in all.enumerate() {
        let text: String = groups.iter().map(|rows| format!("{rows} ")).collect();
        write(&folder.path().join(format!("{number:04}.rows")), text);
    }
    folder
}

fn open(folder: &Path, row_bytes: u64, decoded: &Arc<AtomicU64>) -> FileSet {
    Shards::new([folder])
        .format(Counting { row_bytes, decoded: Arc::clone(decoded) })
        .open()
        .unwrap()
}

/// The keys of each global batch from `from` to the end of the first epoch, and the rows decoded.
fn epoch(folder: &Path, row_bytes: u64, ranks: usize, from: u64) -> (Vec<Vec<String>>, u64) {
    let (decoded, mut steps) = (Arc::default(), Vec::<Vec<String>>::new());
    for rank in 0..ranks {
        let batches = Pipeline::new(open(folder, row_bytes, &decoded)).seed(3).batch(BATCH).keys();
        let loader = batches.epochs(1).from_step(from).threads(1 + rank % 3);
        for (step, batch) in loader.start(World::new(rank, ranks)).unwrap().enumerate() {
            let batch = batch.unwrap();
            for (key, sample) in batch.keys().zip(batch.iter()) {
                assert_eq!(
                    key.split('/').nth(1).unwrap().as_bytes(),
                    sample.field("bytes").unwrap()
                );
            }
            steps.resize(steps.len().max(step + 1), Vec::new());
            steps[step].extend(batch.keys().map(String::from));
        }
    }
    (steps, decoded.load(Relaxed))
}

#[test]
fn a_large_set_is_decoded_about_once_on_any_ranks_that_its_groups_allow() {
    type Files<'a> = &'a [(usize, &'a [u64])];
    let layouts: [(Files<'_>, usize); 5] = [
        (&[(1, &[ROWS])], 1),
        (&[(1, &[5000, 3000]), (1, &[2400, 2400])], 4),
        (&[(4, &[25; 128])], 8),
        (&[(1, &[ROWS - 1000]), (100, &[10])], 1),
        (&[(1280, &[4, 6])], 8),
    ];
    for (layout, ranks) in layouts {
        let folder = files(layout);
        let (whole, decoded) = epoch(folder.path(), LARGE, 1, 0);
        let mut keys = whole.concat();
        assert!(!keys.is_sorted());
        keys.sort();
        keys.dedup();
        assert_eq!(keys.len() as u64, ROWS);
        assert!(decoded < ROWS * 16 / 10, "{layout:?}: {decoded}");
        let (shared, decoded) = epoch(folder.path(), LARGE, ranks, 0);
        assert!(shared == whole && decoded < ROWS * 16 / 10, "{layout:?}: {decoded}");
        assert!(epoch(folder.path(), LARGE, 16, 61).0 == whole[61..], "{layout:?}");
    }
}

#[test]
fn lanes_that_drift_apart_or_read_in_storage_order_still_share_one_stream() {
    let folder = files(&[(1, &[ROWS])]);
    for shuffle in [Shuffle::Window, Shuffle::None] {
        let decoded = Arc::default();
        let pipeline = Pipeline::new(open(folder.path(), LARGE, &decoded)).shuffle(shuffle);
        let kept = pipeline.filter(|sample| sample.crc32() % 2 == 0).batch(BATCH).steps(30);
        assert_eq!(kept.start(World::single()).unwrap().map(Result::unwrap).count(), 30);
        assert!(decoded.load(Relaxed) < ROWS * 12 / 10, "{shuffle}: {decoded:?}");
    }
}

#[test]
fn a_small_set_is_fully_shuffled_and_decoded_once_for_all_epochs() {
    let (folder, decoded) = (files(&[(2, &[6000, 400])]), Arc::default());
    let batches = Pipeline::new(open(folder.path(), 100, &decoded)).batch(BATCH).epochs(3);
    assert_eq!(batches.describe(World::single()).unwrap().sources[0].shuffle, Shuffle::Full);
    assert_eq!(batches.start(World::single()).unwrap().map(Result::unwrap).count(), 300);
    assert_eq!(decoded.load(Relaxed), ROWS);

    let large = Pipeline::new(open(folder.path(), LARGE, &decoded)).shuffle(Shuffle::Full);
    let refusal = large.batch(BATCH).describe(World::single()).unwrap_err().to_string();
    assert!(refusal.contains("use the window shuffle"), "{refusal}");
}

#[test]
fn an_index_and_a_slice_change_nothing_but_what_is_asked() {
    let folder = files(&[(2, &[3200, 3200])]);
    let before = epoch(folder.path(), LARGE, 1, 0).0;
    let shards = || {
        Shards::new([folder.path()]).format(Counting { row_bytes: LARGE, decoded: Arc::default() })
    };
    shards().index().unwrap();
    assert!(epoch(folder.path(), LARGE, 2, 0).0 == before);

    let slice = shards().split("train[20%:70%]").open().unwrap();
    let loader = Pipeline::new(slice).batch(BATCH).keys().epochs(1).start(World::single()).unwrap();
    let mut keys: Vec<String> =
        loader.flat_map(|it| it.unwrap().keys().map(String::from).collect::<Vec<_>>()).collect();
    let key = |row: u64| format!("{:04}.rows/{}", row / 6400, row % 6400);
    let mut wanted: Vec<String> = (2560..8960).map(key).collect();
    keys.sort();
    wanted.sort();
    assert!(keys == wanted);
}
