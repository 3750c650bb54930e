//! Criteo batches from each stored form, and preparation. benches/peers/criteo.py adds the peers.

use std::fmt::Write;
use std::fs;
use std::hint::black_box;
use std::path::Path;

use criterion::{Criterion, Throughput};
use feedline::{Arrays, DType, Pipeline, World};
use feedline_core::{Fingerprint, SampleRng, Shuffle};
use feedline_criteo::{Criteo, CriteoBuilder, Prepare};

const ROWS: usize = 1 << 20;
const RAW_ROWS: usize = 100_000;

/// Values below 2^26, of which a few are common and most are rare.
fn values() -> impl Iterator<Item = u32> {
    let mut rng = SampleRng::keyed(Fingerprint::new());
    std::iter::repeat_with(move || (rng.below(1 << 26) >> rng.below(26)) as u32)
}

fn epoch(source: &CriteoBuilder, shuffle: Shuffle) {
    let source = source.clone().max_ind_range(10_000_000).open().unwrap();
    let batches = Pipeline::new(source).shuffle(shuffle).batch_arrays(2048).epochs(1);
    batches.start(World::single()).unwrap().for_each(|batch| drop(black_box(batch.unwrap())));
}

fn reading(criterion: &mut Criterion, folder: &Path) {
    let (binary, day) = (folder.join("rows.bin"), folder.join("day_0_reordered.npz"));
    let word = |(at, value): (usize, u32)| if at % 40 == 0 { value & 1 } else { value };
    let words = values().enumerate().map(word).take(ROWS * 40);
    fs::write(&binary, words.flat_map(u32::to_le_bytes).collect::<Vec<u8>>()).unwrap();
    let mut arrays = Arrays::default();
    for (name, width) in [("y", 1), ("X_int", 13), ("X_cat", 26)] {
        let [array] = arrays.add([(name, DType::F64, &[ROWS, width][..])]);
        let cells = array.values_mut::<f64>().unwrap();
        cells.iter_mut().zip(values()).for_each(|(cell, value)| *cell = value.into());
    }
    feedline::formats::npy::write_npz(&arrays, &day).unwrap();

    let (binary, day) = (Criteo::builder([binary]), Criteo::builder([day]));
    let mut group = criterion.benchmark_group("criteo/read");
    group.throughput(Throughput::Elements(ROWS as u64));
    for (name, source, shuffle) in [
        ("bin/none", &binary, Shuffle::None),
        ("bin/none/i32", &binary.clone().i32_categories(), Shuffle::None),
        ("bin/window", &binary, Shuffle::Window),
        ("bin/full", &binary, Shuffle::Full),
        ("uncompressed day", &day, Shuffle::None),
    ] {
        group.bench_function(name, |bencher| bencher.iter(|| epoch(source, shuffle)));
    }
}

fn preparing(criterion: &mut Criterion, folder: &Path) {
    let mut text = String::new();
    for (at, value) in values().take(RAW_ROWS * 40).enumerate() {
        match at % 40 {
            0 => write!(text, "\n{}", value & 1),
            1..14 => write!(text, "\t{}", value % 10_000),
            _ => write!(text, "\t{:08x}", value.wrapping_mul(2_654_435_761)),
        }
        .unwrap();
    }
    let raw = folder.join("day_0");
    fs::write(&raw, text).unwrap();
    let prepare = Prepare::new([&raw, &raw]).max_ind_range(10_000_000);
    let mut group = criterion.benchmark_group("criteo");
    group.throughput(Throughput::Elements(2 * RAW_ROWS as u64));
    group.bench_function("prepare", |bencher| bencher.iter(|| prepare.write(folder).unwrap()));
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    reading(&mut criterion, folder.path());
    preparing(&mut criterion, folder.path());
    criterion.final_summary();
}
