//! Times a pipeline's images on their way to a wgpu device, and reads some back.
//! `scripts/accelerator.py` runs it, and describes its arguments and output.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use burn::prelude::*;
use clap::Parser;
use feedline::{Config, DType, Error, Result};
use feedline_burn::{Feed, Steps, Upload};
use serde_json::json;

const CHECKED_STEPS: usize = 3;
const NO_DEVICE: u8 = 3;

/// A probe of scripts/accelerator.py, for a pipeline with the fields image and label.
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

/// Each field's name, and its values as floats.
type Fields = [(&'static str, Tensor<1>); 2];

fn upload(batch: &Upload) -> Result<Fields> {
    let image: Tensor<4> = match batch.host().array("image")?.dtype() {
        DType::F32 => batch.float("image")?,
        _ => batch.int("image")?.float(),
    };
    Ok([("image", image.flatten(0, 3)), ("label", batch.int("label")?.float())])
}

fn next(steps: &mut Steps<'_, Fields>) -> Result<()> {
    // The upload was on another thread's stream, so only a read shows that it has ended.
    for (_, values) in steps.next().ok_or_else(|| Error::new("the pipeline has ended"))?? {
        values.slice(-1).try_into_scalar::<f32>().map_err(Error::other)?;
    }
    Ok(())
}

fn timed(
    loader: &mut Steps<'_, Fields>,
    time: Duration,
    pause: Duration,
) -> Result<serde_json::Value> {
    let (started, mut steps, mut waited) = (Instant::now(), 0, 0.0);
    while steps == 0 || started.elapsed() < time {
        let asked = Instant::now();
        next(loader)?;
        (steps, waited) = (steps + 1, waited + asked.elapsed().as_secs_f64());
        std::thread::sleep(pause);
    }
    Ok(json!({"steps": steps, "seconds": started.elapsed().as_secs_f64(), "waited": waited}))
}

fn find_device(needs_gpu: bool) -> Result<(Device, String)> {
    let device = feedline_burn::device("wgpu")?;
    let identity = device.identity().ok_or_else(|| Error::new("wgpu does not name its device"))?;
    if needs_gpu && identity.physical.is_none() {
        return Err(Error::new(format!("wgpu finds no GPU, but only {}", identity.name))
            .cure("install the GPU's Vulkan driver, or name it in VK_DRIVER_FILES"));
    }
    Ok((device, identity.name))
}

fn run(flags: Flags) -> Result<ExitCode> {
    let found = find_device(flags.device == "gpu").inspect_err(|error| eprintln!("{error}"));
    let Ok((device, name)) = found else { return Ok(NO_DEVICE.into()) };
    let feed = Feed::arrays(Config::new([flags.pipeline])?.open()?, upload).on(&device);
    let mut loader = feed.steps();

    // The first batch may take longer than the warm-up, and later ones pile up behind it.
    next(&mut loader)?;
    timed(&mut loader, flags.seconds / 4, flags.pause)?;
    let mut result = timed(&mut loader, flags.seconds, flags.pause)?;
    for (step, fields) in (feed.step()..).zip(loader.take(CHECKED_STEPS)) {
        for (name, values) in fields? {
            let path = flags.dump.join(format!("{step}.{name}.f32"));
            std::fs::write(&path, values.try_into_data().map_err(Error::other)?.as_bytes())
                .map_err(|error| Error::at(path.display(), error))?;
        }
    }
    result["device"] = name.into();
    println!("{result}");
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(Flags::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}
