//! `feedline index`.

use std::path::PathBuf;
use std::process::ExitCode;

use feedline::{IndexReport, Result, Shards};

use crate::terminal;

/// Check shards, and store an index beside each
///
/// With indexes, a run starts without reading the shards' headers. They stay good when they are
/// copied elsewhere with the shards.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedline index data/digits/train
  feedline index 'train/shard-{0000..0999}.tar'")]
pub(crate) struct Args {
    /// Shards: files, a folder, a glob or a brace pattern
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// Only this split of an Energon data set
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let shards = args.split.into_iter().fold(Shards::new(args.data), Shards::split);
    let IndexReport { shards, samples, bytes, fields, warnings, .. } =
        shards.on_progress(terminal::progress("indexing")).index()?;
    warnings.iter().for_each(feedline::warn);
    let (megabytes, fields) = (bytes as f64 / 1e6, fields.join(", "));
    terminal::print(format_args!(
        "{shards} shards, {samples} samples, {megabytes:.1} MB; fields: {fields}"
    ))?;
    Ok(ExitCode::SUCCESS)
}
