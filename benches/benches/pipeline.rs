//! The jobs that benches/peers/pipeline.py times beside the peers. It makes the data, and names its
//! folder in `FEEDLINE_DATA`; without that, only the resume is measured.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use feedline::image::Image;
use feedline::{
    Array, Arrays, Batches, Config, Error, Example, Memory, Mix, Packing, Pipeline, WebDataset,
    World, decode,
};

fn drain(batches: &Batches<Arrays>) {
    for batch in batches.start(World::single()).unwrap() {
        black_box(batch.unwrap());
    }
}

/// The time to the first batch of a packed mix, new and resumed after a million real steps.
fn resume(criterion: &mut Criterion) {
    let source = || {
        let documents = Pipeline::new(Memory::new((0..100_000u32).collect()));
        Ok(documents.map(|number, _| {
            Example::new().with("tokens", Array::list(&vec![number; 1 + number as usize % 255]))
        }))
    };
    let mix = Mix::new().source("web", 0.7, source).source("code", 0.3, source).open().unwrap();
    let batches = mix.batch_packed(4, Packing::new().key("tokens", 256));
    let state = std::cell::LazyCell::new(|| {
        batches.clone().from_step(1_000_000).start(World::single()).unwrap().state()
    });
    let first =
        |batches: Batches<Arrays>| batches.start(World::single()).unwrap().next().unwrap().unwrap();
    criterion.bench_function("first batch/new", |bencher| bencher.iter(|| first(batches.clone())));
    criterion.bench_function("first batch/resumed", |bencher| {
        let state = &*state;
        bencher.iter(|| first(batches.clone().resume(state.clone())));
    });
}

fn main() {
    let criterion = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300));
    let mut criterion = criterion.measurement_time(Duration::from_secs(2)).configure_from_args();
    resume(&mut criterion);
    let Some(data) = std::env::var_os("FEEDLINE_DATA").map(PathBuf::from) else {
        return eprintln!(
            "SKIPPED: packing and JPEG need the data that benches/peers/pipeline.py makes"
        );
    };
    let mut group = criterion.benchmark_group("job");
    group.sampling_mode(SamplingMode::Flat);
    group.bench_function("pack", |bencher| {
        bencher.iter(|| {
            drain(&Config::new([data.join("pack.toml")]).unwrap().open().unwrap().steps(500))
        });
    });
    group.bench_function("jpeg", |bencher| {
        bencher.iter(|| {
            let images = Pipeline::new(WebDataset::open(data.join("jpeg")).unwrap()).try_map(
                |sample, rng| {
                    let image = Image::decode_random_resized_crop(
                        sample.field("jpg")?,
                        224,
                        224,
                        0.08,
                        rng,
                    )?;
                    let image = image.into_rgb().to_array();
                    Ok::<_, Error>(
                        Example::new()
                            .with("image", image)
                            .with("label", decode::class(sample.field("cls")?)?),
                    )
                },
            );
            drain(&images.batch_arrays(64).epochs(1));
        });
    });
    group.finish();
}
