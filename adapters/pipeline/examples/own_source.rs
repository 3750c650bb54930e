//! A pipeline with a source and a map of its own: noisy sine waves, of which the loud ones are kept.
//! It stops on one rank, goes on as two, and shows that the batches are those of an unbroken run.
//!
//!     cargo run --example own_source

use feedline::{
    Array, Example, Fingerprint, Info, Pipeline, Request, Result, SampleRng, Source, World,
};

/// A billion waves, each of which follows from its number.
struct Waves;

struct Wave {
    pitch: f32,
    volume: f32,
}

impl Source for Waves {
    type Sample = Wave;

    fn info(&self) -> Info {
        Info::new(1_000_000_000, Fingerprint::new().bytes(b"waves, version 1"))
    }

    fn read(&self, request: &mut Request, out: &mut Vec<Wave>) -> Result<()> {
        let wave =
            |index: &u64| Wave { pitch: (index % 997) as f32 / 997.0, volume: (index % 10) as f32 };
        out.extend(request.indices().iter().map(wave));
        Ok(())
    }
}

fn record(wave: Wave, rng: &mut SampleRng) -> Example {
    let level =
        |time: u8| wave.volume * (wave.pitch * f32::from(time)).sin() + rng.unit() as f32 - 0.5;
    let sound: Vec<f32> = (0..128).map(level).collect();
    Example::new().with("sound", Array::list(&sound)).with("pitch", wave.pitch)
}

fn main() -> Result<()> {
    let batches =
        Pipeline::new(Waves).seed(7).filter(|wave| wave.volume >= 3.0).map(record).batch_arrays(8);

    let mut unbroken = batches.start(World::single())?;
    unbroken.by_ref().take(100).try_for_each(|batch| batch.map(drop))?;
    let resumed = batches.resume(unbroken.state());

    let mut halves = Vec::new();
    for rank in 0..2 {
        for batch in resumed.start(World::new(rank, 2))?.take(1) {
            let batch = batch?;
            println!(
                "step {}, rank {rank}: {:.3?}",
                batch.step(),
                batch.array("pitch")?.values::<f32>()?
            );
            halves.extend_from_slice(batch.array("sound")?.values::<f32>()?);
        }
    }
    let whole = unbroken.next().expect("the run is endless")?;
    println!("step {}, alone:  {:.3?}", whole.step(), whole.array("pitch")?.values::<f32>()?);
    assert_eq!(whole.array("sound")?.values::<f32>()?, halves);
    Ok(())
}
