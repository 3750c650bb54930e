//! `feedline locate`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use feedline::{Checkpoints, Config, Result, Sighting, World};

use crate::flags::DataFlags;
use crate::terminal;

/// Say where a sample comes up
///
/// Give the data and the order's flags as for `run`. Rows are those of the global batch.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedline locate data/digits/train --batch 64 --key digits-00.tar/0292 --epochs 3
  feedline locate pipeline.toml --key web:shard-003.tar/000417 --epochs 2 --json")]
pub(crate) struct Args {
    /// The sample's key, as `run --print` shows it
    #[arg(long, value_name = "KEY")]
    key: String,
    /// Look in the first N epochs of the sample's source
    #[arg(long, value_name = "N", default_value_t = 1)]
    epochs: u64,
    /// In a run that has --epochs, which masks the filtered samples that an endless one passes over
    #[arg(long)]
    finite: bool,
    /// In the job whose checkpoints are in DIR, if it was resumed for more epochs or upgraded
    #[arg(long, value_name = "DIR")]
    resume: Option<PathBuf>,
    /// Print a JSON line for each place
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataFlags,
}

pub(crate) fn run(args: Args) -> Result<u8> {
    let mut batches = args.data.open(Config::without_decoding)?;
    if args.finite {
        batches = batches.epochs(args.epochs);
    }
    if let Some(folder) = &args.resume {
        let state = Checkpoints::new(folder).up_to_for(u64::MAX, &batches, &World::single())?;
        batches = batches.resume(state);
    }
    let sightings = batches.locate(&args.key, args.epochs)?;
    let seen: BTreeSet<u64> = sightings.iter().map(|one| one.id.epoch).collect();
    let is_absent = |epoch: &u64| !seen.contains(epoch);
    let absent: Vec<String> =
        (0..args.epochs).filter(is_absent).take(10).map(|it| it.to_string()).collect();
    if !absent.is_empty() {
        terminal::note(format_args!(
            "{} is in the data, but is not delivered in epoch {}: it is dropped, a phase skips it, or its source has no weight by then",
            args.key,
            absent.join(", ")
        ));
    }
    for Sighting { place, id, .. } in sightings {
        let (step, row, epoch) = (place.step, place.row, id.epoch);
        terminal::print(match args.json {
            true => format!(r#"{{"step": {step}, "row": {row}, "epoch": {epoch}}}"#),
            false => format!("epoch {epoch}: step {step}, row {row}"),
        })?;
    }
    Ok(0)
}
