//! `feedline run`.

use std::io;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use feedline::logs::Format;
use feedline::monitor::{Monitor, ProfilePlan, Profiles, Schedule, TensorBoard, Terminal};
use feedline::{Batches, Checkpoints, Description, Error, Remainder, Result, Run, Stop};

use crate::flags::{DataFlags, RankFlags, WithFlag};
use crate::terminal;

/// Stream one rank's batches through the whole pipeline, and sum up the throughput
///
/// Without --steps, --epochs or --eval the run is endless.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedline run data/digits/train --batch 64 --epochs 1000
  feedline run 'train/shard-{0000..0999}.tar' --batch 1024 --steps 5000 --save state --log logs
  feedline run pipeline.toml --steps 9000 --resume state --save state --save-every 100
  feedline run pipeline.toml --from-step 81250 --steps 81251 --print --dump spike")]
pub(crate) struct Args {
    /// The most batches that are ready or being made [default: 8]
    #[arg(long, value_name = "N")]
    prefetch: Option<usize>,
    /// The most bytes of samples and batches that are held ahead [default: 805306368, or 768 MiB]
    #[arg(long, value_name = "BYTES")]
    read_ahead: Option<u64>,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    ranks: RankFlags,
    #[command(flatten)]
    length: Length,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    watch: Watch,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Start and end")]
struct Length {
    /// Start at step N, counted from 0; with --resume, from the newest checkpoint up to N
    #[arg(long, value_name = "N")]
    from_step: Option<u64>,
    /// Go on from the newest complete checkpoint in DIR, on any world size
    #[arg(long, value_name = "DIR")]
    resume: Option<PathBuf>,
    /// Stop before step N
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// End after N passes of one source; filtered samples are masked
    #[arg(long, value_name = "N")]
    epochs: Option<u64>,
    /// The last batch of --epochs: pad (and mask), drop, or short (one rank only) [default: pad]
    #[arg(long, value_name = "KIND", requires = "epochs")]
    remainder: Option<Remainder>,
    /// One pass in storage order, padded, in which each sample and each token comes once
    #[arg(long, conflicts_with = "epochs")]
    eval: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    /// Print a JSON line a step, with the keys and their checksums
    #[arg(long)]
    print: bool,
    /// Write each batch's decoded arrays to DIR/step-000007.npz, or step-000007.rank-1.npz
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// Checkpoint in DIR at the end, and on SIGTERM or SIGINT
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Also checkpoint at each multiple of N steps
    #[arg(long, value_name = "N", requires = "save")]
    save_every: Option<NonZeroU64>,
    /// The complete checkpoints to keep [default: 3]
    #[arg(long, value_name = "N", requires = "save")]
    keep: Option<NonZeroUsize>,
    /// Record what is delivered in DIR, for `analyze` and `audit`
    #[arg(long, value_name = "DIR")]
    log: Option<PathBuf>,
    /// native, or energon for Energon's JSON lines [default: native]
    #[arg(long, value_name = "KIND", requires = "log")]
    log_format: Option<Format>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Progress and profiles")]
struct Watch {
    /// Print a progress line after every N steps
    #[arg(long, value_name = "N")]
    progress_every: Option<NonZeroU64>,
    /// Write TensorBoard events to DIR
    #[arg(long, value_name = "DIR")]
    metrics: Option<PathBuf>,
    /// Write a Chrome trace to DIR
    #[arg(long, value_name = "DIR")]
    profile: Option<PathBuf>,
    /// Start the trace once N steps are finished [default: 10 after the start]
    #[arg(long, value_name = "N", requires = "profile")]
    profile_at: Option<u64>,
}

impl Watch {
    fn monitor(self, run: &Description, printing: bool) -> Result<Option<Monitor>> {
        if self.progress_every.is_none() && self.metrics.is_none() && self.profile.is_none() {
            return Ok(None);
        }
        let mut monitor =
            Monitor::builder().world(&run.world).first_step(run.start).total_steps(run.end);
        if printing {
            monitor = monitor.terminal(Terminal::plain(io::stderr()));
        }
        if let Some(steps) = self.progress_every {
            monitor = monitor.progress(Schedule::new().every_steps(steps.get()));
        }
        if let Some(folder) = self.metrics {
            monitor = monitor.writer(TensorBoard::new(folder));
        }
        if let Some(folder) = self.profile {
            let plan = ProfilePlan::new()
                .first_step(self.profile_at.unwrap_or(run.start.saturating_add(10)));
            monitor = monitor.profiles(Profiles::new(folder).plan(plan));
        }
        monitor.build().map(Some)
    }
}

pub(crate) fn run(args: Args) -> Result<u8> {
    let Args { prefetch, read_ahead, data, ranks, length, output, watch } = args;
    let world = ranks.world()?;
    let mut batches = data.open(|config| {
        let config = if output.print { config.checksums() } else { config };
        if output.dump.is_some() { config } else { config.without_decoding() }
    })?;
    batches = batches.with(prefetch, Batches::prefetch).with(read_ahead, Batches::read_ahead);
    batches = batches.with(length.from_step, Batches::from_step);
    batches = batches.with(length.steps, Batches::steps);
    batches = batches.with(length.epochs, Batches::epochs);
    batches = batches.with(length.remainder, Batches::remainder);
    if length.eval {
        batches = batches.eval();
    }
    let description;
    if let Some(folder) = &length.resume {
        let last = length.from_step.unwrap_or(u64::MAX);
        let state = Checkpoints::new(folder).up_to_for(last, &batches, &world)?;
        terminal::note(format_args!("resuming at step {}", state.step()));
        let step = length.from_step.unwrap_or(state.step());
        batches = batches.resume_at(state, step);
        description =
            batches.describe(world.clone()).map_err(|error| error.context(folder.display()))?;
        if let Some(end) = description.end.filter(|&end| end <= step) {
            terminal::note(format_args!("no step is left, since the run stops before step {end}"));
        }
    } else {
        description = batches.describe(world.clone())?;
    }
    let is_mix = description.sources.iter().any(|source| source.name.is_some());
    let has_plan = is_mix || description.row_tokens.is_some() || description.phases.len() > 1;
    if world.rank() == 0 && has_plan {
        terminal::note(batches.estimate(world.clone())?);
    }

    // With nothing to save, a signal may as well end the process.
    let saves = output.save.is_some();
    let stop = if saves { Stop::on_signals()? } else { Stop::new() };
    let mut run = Run::new(batches.stop_on(&stop), world);
    run = run.with(watch.monitor(&description, output.print)?, Run::monitor);
    run = run.with(output.dump, Run::dump);
    if output.print {
        run = run.print(io::stdout().lock());
    }
    if let Some(folder) = output.log {
        run = run.log(folder, output.log_format.unwrap_or_default());
    }
    if let Some(folder) = output.save {
        let mut checkpoints = Checkpoints::new(folder);
        if let Some(keep) = output.keep {
            checkpoints = checkpoints.keep(keep.get());
        }
        if length.resume.is_some() && length.from_step == Some(0) {
            checkpoints = checkpoints.rollback_to_zero();
        }
        run = run.save(checkpoints).with(output.save_every, Run::save_every);
    }
    let summary = run.finish();
    let Some(signal) = stop.signal() else {
        if saves && summary.as_ref().is_err_and(terminal::is_closed_pipe) {
            let problem = "standard output was closed, so the run ended without its last save";
            return Err(Error::new(problem));
        }
        terminal::note(summary?);
        return Ok(0);
    };
    match summary {
        Ok(summary) => {
            terminal::note(format_args!("{summary}\nstopped, and saved at step {}", summary.step()))
        }
        Err(error) => terminal::note(format_args!("stopped, and not saved: {error}")),
    }
    Ok(128 + signal)
}
