//! feedline beside burn's own loader, with the same dataset, batcher and threads; and uploads.
//!
//! Each rate is the median of seven rounds, each of a new loader's first two epochs on two threads.
//!
//! `cargo bench -p feedline-burn --bench loader [-- epochs first upload]`.
//! `BENCH_DEVICE=wgpu` picks the device.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataloader::{self, DataLoader};
use burn::data::dataset::{Dataset, DatasetError, InMemDataset};
use burn::prelude::*;
use feedline::{Array, Example, Layout, Memory, Order, Pipeline, Result};
use feedline_burn::{DataLoaderBuilder, Feed};

const THREADS: usize = 2;
const ROUNDS: usize = 7;

type Item = [f32; 8];
type Loader = Arc<dyn DataLoader<Tensor<2>>>;

/// Arithmetic that the compiler cannot shorten, as a stand-in for decoding. There is one copy of
/// it, so that both loaders run the same instructions.
#[inline(never)]
fn work(item: Item, rounds: u32) -> Item {
    (0..rounds).fold(item, |item, _| black_box(item.map(|value| value * 0.5 + 1.0)))
}

/// Items that are computed, each with this much work.
struct Computed {
    len: usize,
    rounds: u32,
}

impl Dataset<Item> for Computed {
    fn get(&self, index: usize) -> Result<Item, DatasetError> {
        Ok(work([index as f32; 8], self.rounds))
    }

    fn len(&self) -> usize {
        self.len
    }
}

/// Stacks items into one tensor, after this much work on each.
struct Stack(u32);

impl Batcher<Item, Tensor<2>> for Stack {
    fn batch(&self, mut items: Vec<Item>, device: &Device) -> Tensor<2> {
        items.iter_mut().filter(|_| self.0 > 0).for_each(|item| *item = work(*item, self.0));
        let shape = [items.len(), 8];
        Tensor::from_data(TensorData::new(items.into_flattened(), shape), device)
    }
}

/// burn's loader and feedline's, built by the same words.
fn both(
    dataset: impl Dataset<Item> + 'static,
    batch: usize,
    rounds: u32,
    device: &Device,
) -> [Loader; 2] {
    let dataset = Arc::new(dataset);
    macro_rules! build {
        ($builder:ty) => {{
            let builder = <$builder>::new(Stack(rounds)).batch_size(batch).shuffle(7);
            builder.num_workers(THREADS).set_device(device.clone()).build(Arc::clone(&dataset))
        }};
    }
    [build!(dataloader::DataLoaderBuilder<_, _>), build!(DataLoaderBuilder<_, _>)]
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Items a second over a new loader's first two epochs, so that nothing is prefetched off the clock.
fn rate(loader: Loader) -> f64 {
    let started = Instant::now();
    let epoch = |_| loader.iter().map(|batch| batch.unwrap().dims()[0]).sum::<usize>();
    (0..2).map(epoch).sum::<usize>() as f64 / started.elapsed().as_secs_f64()
}

/// The same for the dataset and the batcher alone, with the order made beforehand: the limit.
fn bare_rate(dataset: &impl Dataset<Item>, batch: usize, rounds: u32, device: &Device) -> f64 {
    let mut order = vec![0; 2 * dataset.len()];
    let layout = Layout::new(batch).unwrap();
    Order::builder(dataset.len() as u64, layout).build().unwrap().fill(0, 0, &mut order);
    let make = |indices: &[u64]| {
        let items = dataset.get_many(indices.iter().map(|&index| index as usize).collect());
        black_box(Stack(rounds).batch(items.unwrap(), device));
    };
    let started = Instant::now();
    std::thread::scope(|scope| {
        for share in order.chunks(order.len().div_ceil(THREADS)) {
            scope.spawn(|| share.chunks(batch).for_each(make));
        }
    });
    order.len() as f64 / started.elapsed().as_secs_f64()
}

fn compare(
    case: &str,
    dataset: impl Dataset<Item> + 'static,
    batch: usize,
    rounds: u32,
    device: &Device,
) {
    let dataset = Arc::new(dataset);
    let round = |_| {
        let [theirs, ours] = both(Arc::clone(&dataset), batch, rounds, device).map(rate);
        [theirs, ours, bare_rate(&dataset, batch, rounds, device)]
    };
    let rates: Vec<[f64; 3]> = (0..ROUNDS).map(round).collect();
    let [theirs, ours, bare] = [0, 1, 2].map(|at| median(rates.iter().map(|it| it[at]).collect()));
    println!(
        "| {case} | {theirs:.0} | {ours:.0} | {:.2}x | {:.2}x |",
        ours / theirs,
        bare / theirs
    );
}

fn first_batch(device: &Device) {
    let seconds = both(Computed { len: 100_000_000, rounds: 0 }, 256, 0, device).map(|loader| {
        let started = Instant::now();
        let mut batches = loader.iter();
        batches.next().unwrap().unwrap();
        started.elapsed().as_secs_f64()
    });
    println!("\nfirst batch of 10^8 items: burn {:.3} s, feedline {:.5} s", seconds[0], seconds[1]);
}

/// Batches of 64 images of 224x224 floats, from samples in memory to the device.
fn upload(device: &Device) -> Result<()> {
    const STEPS: u64 = 40;
    let image = Example::new().with("image", Array::list(&vec![1.0f32; 224 * 224 * 3]));
    let batches = Pipeline::new(Memory::new(vec![image; 64])).batch_arrays(64).threads(THREADS);
    let feed = Feed::arrays(batches.steps(STEPS), |batch| batch.float::<2>("image")).on(device);
    let (started, mut bytes) = (Instant::now(), 0);
    for batch in feed.steps() {
        bytes += 4 * batch?.shape().num_elements();
    }
    device.sync().map_err(feedline::Error::other)?;
    let rate = bytes as f64 / 1e9 / started.elapsed().as_secs_f64();
    println!("collate and upload to {device:?}: {rate:.2} GB/s");
    Ok(())
}

fn epochs(device: &Device) {
    println!("| Case | burn, items/s | feedline, items/s | Ratio | No loader |");
    for (len, batch) in
        [(60_000, 32), (60_000, 256), (2_000_000, 32), (2_000_000, 256), (2_000_000, 2048)]
    {
        let items = InMemDataset::new((0..len).map(|n| [n as f32; 8]).collect());
        compare(
            &format!("{len} items of 32 bytes in memory, batch {batch}"),
            items,
            batch,
            0,
            device,
        );
    }
    let computed = |rounds| Computed { len: 4096, rounds };
    compare("costly items, batch 64", computed(10_000), 64, 0, device);
    compare("a costly batcher, batch 64", computed(0), 64, 10_000, device);
}

fn main() -> Result<()> {
    let device = &feedline_burn::device(&std::env::var("BENCH_DEVICE").unwrap_or("flex".into()))?;
    let named: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let wanted = |part: &str| named.is_empty() || named.iter().any(|name| name == part);
    if wanted("epochs") {
        epochs(device);
    }
    if wanted("first") {
        first_batch(device);
    }
    if wanted("upload") { upload(device) } else { Ok(()) }
}
