//! One fully shuffled epoch of tar shards in the page cache, with every byte checksummed.

use std::hint::black_box;
use std::path::Path;

use criterion::{Criterion, Throughput};
use feedline::{Pipeline, Shards, WebDataset, World};

fn write_shards(folder: &Path, samples: u64, size: usize) {
    let content: Vec<u8> = (0..size).map(|at| (at * 31) as u8).collect();
    for shard in 0..8 {
        let mut archive = tar::Builder::new(Vec::new());
        for sample in 0..samples / 8 {
            let mut header = tar::Header::new_ustar();
            header.set_size(size as u64);
            archive.append_data(&mut header, format!("{sample:08}.bin"), &content[..]).unwrap();
        }
        std::fs::write(folder.join(format!("{shard}.tar")), archive.into_inner().unwrap()).unwrap();
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for (name, samples, size, batch) in
        [("1 KB", 300_000, 1024, 1024), ("110 KB", 8000, 110_000, 64)]
    {
        let folder = tempfile::tempdir().unwrap();
        write_shards(folder.path(), samples, size);
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(samples * size as u64));
        group.bench_function("scan", |bencher| {
            bencher.iter(|| WebDataset::open(folder.path()).unwrap())
        });
        Shards::new([folder.path()]).index().unwrap();
        group.bench_function("epoch", |bencher| {
            bencher.iter(|| {
                let pipeline = Pipeline::new(WebDataset::open(folder.path()).unwrap());
                let batches = pipeline.map(|sample, _| sample.crc32()).batch(batch).epochs(1);
                for batch in batches.start(World::single()).unwrap() {
                    black_box(batch.unwrap());
                }
            });
        });
        group.finish();
    }
    criterion.final_summary();
}
