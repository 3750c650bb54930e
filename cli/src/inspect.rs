//! `feedline inspect`.

use std::path::PathBuf;

use feedline::{Config, Result};

use crate::flags::{SourceFlags, WithFlag};
use crate::terminal;

/// Show the data's format, splits, size and fields, and a few samples
///
/// It reads little of a large set. A count that it had to estimate is marked "about". The exit code
/// is 1 if a sample fails to decode.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedline inspect data/digits/train
  feedline inspect imagenet2012/5.1.0 --split validation --pp 'decode|resize(224)' --report look.html
  feedline inspect pipeline.toml --samples 2")]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceFlags,
    /// The samples to show of each source [default: 4, or 12 with --report]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=10_000))]
    samples: Option<u16>,
    /// The seed, which chooses the samples and keys the random ops [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Also write one self-contained page, with the images and histograms of lengths
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

pub(crate) fn run(Args { source, samples, seed, report }: Args) -> Result<u8> {
    let samples = samples.unwrap_or(if report.is_some() { 12 } else { 4 });
    let inspection = source.config()?.with(seed, Config::seed).inspect(samples.into())?;
    if let Some(path) = report {
        inspection.report(path)?;
    }
    terminal::print_verdict(&inspection)?;
    Ok(u8::from(inspection.failures() > 0))
}
