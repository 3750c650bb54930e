//! One epoch's indices for 10^8 samples, beside shuffling a vector with `rand`.
//!
//! Do not build with `lto = "off"`: small functions are then not inlined, and `full` takes twice as long.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use feedline_core::{Layout, Order, Shuffle};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

const SAMPLES: u64 = 100_000_000;
const BATCH: usize = 4000;

fn epoch(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("epoch of 10^8");
    group.throughput(Throughput::Elements(SAMPLES)).sampling_mode(SamplingMode::Flat);
    group.sample_size(10).warm_up_time(Duration::from_millis(1));
    for shuffle in [Shuffle::Full, Shuffle::Window] {
        let order = Order::builder(SAMPLES, Layout::new(BATCH).unwrap()).shuffle(shuffle);
        let (order, mut indices) = (order.build().unwrap(), [0; BATCH]);
        group.bench_function(shuffle.name(), |bencher| {
            bencher.iter(|| {
                for step in 0..SAMPLES / BATCH as u64 {
                    order.fill(step, 0, black_box(&mut indices));
                }
            });
        });
    }
    // The peer's best case: its fastest generator, 32-bit indices, and the vector already made.
    let mut indices: Vec<u32> = (0..SAMPLES as u32).collect();
    let mut rng = SmallRng::seed_from_u64(7);
    group.bench_function("rand", |bencher| {
        bencher.iter(|| black_box(&mut indices).shuffle(&mut rng))
    });
    group.finish();
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    epoch(&mut criterion);
    criterion.final_summary();
}
