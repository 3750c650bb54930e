//! `feedline analyze`, and the flags that pick a loader, which `audit` shares.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use feedline_core::{Error, Result};
use feedline_logs::{Drawing, Log, LoggedLoader, Modality, Reader};
use serde_json::json;

use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Logs {
    /// Log files, or folders of them: feedline's, Energon's or plain, gzipped or not
    #[arg(required = true, value_name = "LOG")]
    paths: Vec<PathBuf>,
    /// The loader to read, where the logs hold several
    #[arg(long, value_name = "ID", conflicts_with = "force_loading_order")]
    loader: Option<u64>,
    /// The kinds of loader to pick from: train, val or train,val
    #[arg(long, value_name = "KINDS", default_value = "train", value_delimiter = ',')]
    include_modality: Vec<Modality>,
    /// Take the order in which Energon's workers read from disk, in place of batches
    #[arg(long)]
    force_loading_order: bool,
}

impl Logs {
    pub(crate) fn read(&self, adjust: fn(Reader<'_>) -> Reader<'_>) -> Result<Log> {
        let mut reader = adjust(Reader::new(&self.paths))
            .modalities(self.include_modality.iter().copied())
            .loader(self.loader)
            .loading_order(self.force_loading_order)
            .on_progress(terminal::progress("reading logs"));
        if io::stdin().is_terminal() {
            reader = reader.choose(ask);
        }
        let log = reader.read()?;
        log.warnings().iter().for_each(feedline::warn);
        Ok(log)
    }
}

fn ask(loaders: &[&LoggedLoader]) -> Result<u64> {
    terminal::note("Several loaders fit:");
    loaders.iter().for_each(|loader| terminal::note(format_args!("  {loader}")));
    terminal::note("Which id?");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).map_err(|error| Error::at("standard input", error))?;
    answer.trim().parse().map_err(|_| Error::new("no loader was picked"))
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Rows {
    /// As Energon draws it: a first epoch is always a diagonal
    FirstSight,
    /// By place in storage, so that a first epoch shows its shuffle
    Storage,
}

/// Draw which samples came at which steps, as Energon's analyze-debug does
#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedline analyze logs/
  feedline analyze logs/ --rows storage --heatmap-path shuffle.png
  feedline analyze logs/ --include-modality val --skip 100 --json")]
pub(crate) struct Args {
    #[command(flatten)]
    logs: Logs,
    /// Where to write the PNG
    #[arg(long, value_name = "FILE", default_value = "heatmap.png")]
    heatmap_path: PathBuf,
    /// The most pixels across
    #[arg(long, value_name = "N", default_value_t = 1000)]
    heatmap_steps: u64,
    /// The most pixels down
    #[arg(long, value_name = "N", default_value_t = 1000)]
    heatmap_samples: u64,
    /// How much to brighten the picture
    #[arg(long, value_name = "X", default_value_t = 10.0)]
    heatmap_gain: f32,
    /// Leave out the steps before this one
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Draw every rank in white
    #[arg(long)]
    no_colors: bool,
    /// The order of the rows
    #[arg(long, value_enum, default_value = "first-sight")]
    rows: Rows,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<u8> {
    let drawing = Drawing::new()
        .size(args.heatmap_steps, args.heatmap_samples)?
        .gain(args.heatmap_gain)?
        .skip(args.skip)
        .colors(!args.no_colors)
        .storage_rows(args.rows == Rows::Storage);
    let log = args.logs.read(|reader| reader.key_memory(usize::MAX))?;
    log.notes().iter().for_each(|note| terminal::note(format_args!("note: {note}")));
    let picture = log.draw(&drawing)?;
    picture.save(&args.heatmap_path)?;
    let path = args.heatmap_path.display();
    if args.json {
        terminal::print(json!({
            "unique_keys": picture.unique_keys(),
            "steps": picture.steps(),
            "loader": log.loader().id(),
            "heatmap": path.to_string(),
            "steps_per_pixel": picture.steps_per_pixel(),
            "samples_per_pixel": picture.samples_per_pixel(),
        }))?;
    } else {
        terminal::print(format_args!("loader {}\n{path}: {picture}", log.loader()))?;
    }
    Ok(0)
}
