//! Times a pipeline's batches on their way to the plugin's first device, and reads some back.
//! `scripts/accelerator.py` runs it, and describes its arguments and output.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use feedline::{Config, Error, Result};
use feedline_xla::{Client, GlobalBatch, GlobalLoader, Mesh, Placement};
use serde_json::json;

const CHECKED_STEPS: usize = 3;
const NO_DEVICE: u8 = 3;

/// A probe of scripts/accelerator.py, for the plugin that PJRT_PLUGIN names.
#[derive(Parser)]
struct Flags {
    pipeline: PathBuf,
    #[arg(value_parser = seconds)]
    seconds: Duration,
    #[arg(value_parser = seconds)]
    pause: Duration,
    dump: PathBuf,
    #[arg(value_parser = ["gpu", "cpu"])]
    device: String,
}

fn seconds(text: &str) -> Result<Duration> {
    Duration::try_from_secs_f64(text.parse().map_err(Error::other)?).map_err(Error::other)
}

fn next(loader: &mut GlobalLoader) -> Result<GlobalBatch> {
    let batch = loader.next().ok_or_else(|| Error::new("the pipeline has ended"))??;
    batch.iter().try_for_each(|(_, array)| array.wait())?;
    Ok(batch)
}

fn timed(loader: &mut GlobalLoader, time: Duration, pause: Duration) -> Result<serde_json::Value> {
    let (started, mut steps, mut waited) = (Instant::now(), 0, 0.0);
    while steps == 0 || started.elapsed() < time {
        let asked = Instant::now();
        next(loader)?;
        (steps, waited) = (steps + 1, waited + asked.elapsed().as_secs_f64());
        std::thread::sleep(pause);
    }
    Ok(json!({"steps": steps, "seconds": started.elapsed().as_secs_f64(), "waited": waited}))
}

fn run(flags: Flags) -> Result<ExitCode> {
    let client = Client::builder().build()?;
    if flags.device == "gpu" && client.platform() == "cpu" {
        eprintln!("PJRT_PLUGIN names the CPU plugin");
        return Ok(NO_DEVICE.into());
    }
    let mesh = Mesh::line("data", client.devices().into_iter().take(1))?;
    let batches = Config::new([flags.pipeline])?.open()?;
    let mut loader = Placement::new(&client, &mesh, ["data"])?.start_global(&batches)?;

    // The first batch may take longer than the warm-up, and later ones pile up behind it.
    next(&mut loader)?;
    timed(&mut loader, flags.seconds / 4, flags.pause)?;
    let mut result = timed(&mut loader, flags.seconds, flags.pause)?;
    for batch in loader.take(CHECKED_STEPS) {
        let batch = batch?;
        for (name, array) in batch.iter() {
            let path = flags.dump.join(format!("{}.{name}.{}", batch.step(), array.dtype()));
            std::fs::write(&path, array.to_host()?.bytes())
                .map_err(|error| Error::at(path.display(), error))?;
        }
    }
    result["device"] = client.platform().into();
    println!("{result}");
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(Flags::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}
