//! Applies a `pp` string to each image of a folder on one thread, and prints the milliseconds
//! that one image takes in the best round.
//!
//! Usage: `time_pp FOLDER ROUNDS PP`

use std::error::Error;
use std::time::Instant;
use std::{env, fs, hint};

use feedline_core::{Fingerprint, SampleRng};
use feedline_loader::{Array, Example};
use feedline_ops::Ops;

fn main() -> Result<(), Box<dyn Error>> {
    let [folder, rounds, pp] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: time_pp FOLDER ROUNDS PP".into());
    };
    let pp = Ops::default().compile(pp)?;
    let files = fs::read_dir(folder)?.map(|entry| fs::read(entry?.path()));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    let mut best = f64::INFINITY;
    for _ in 0..rounds.parse::<u32>()? {
        let (mut rng, started) = (SampleRng::keyed(Fingerprint::new()), Instant::now());
        for file in &files {
            let mut example = Example::new().with("image", Array::list(file)).with("label", 7i64);
            pp.apply(&mut example, &mut rng)?;
            hint::black_box(example);
        }
        best = best.min(started.elapsed().as_secs_f64());
    }
    println!("{:.3}", best * 1000.0 / files.len() as f64);
    Ok(())
}
