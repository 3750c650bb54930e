//! `feedline criteo`.

use std::path::PathBuf;

use feedline_core::Result;
use feedline_criteo::{Convert, Prepare, Split, sort_days};

use crate::terminal;

/// Turn Criteo click logs into the .bin files that `run` reads fastest
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Raw days to {train,test,val}_data.bin and the counts files
    ///
    /// The days are tab-separated text, plain or gzip. Categories are numbered as DLRM numbers
    /// them. A single file, such as Kaggle's train.txt, is cut into seven days. If it is
    /// interrupted, the same command goes on from the last finished day.
    #[command(after_help = "Examples:
  feedline criteo prepare day_{0..23}.gz --out binary --max-ind-range 40000000
  feedline criteo prepare train.txt --out kaggle --sub-sample-rate 0.875 --seed 1")]
    Prepare {
        #[command(flatten)]
        job: Job,
        /// Take each category modulo N before numbering it; 0 or -1 for no modulus
        #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
        #[arg(value_parser = clap::value_parser!(i64).range(-1..))]
        max_ind_range: i64,
        /// Drop each row that has no click with this probability
        #[arg(long, value_name = "RATE", default_value_t = 0.0)]
        sub_sample_rate: f64,
        /// Seeds the choice of dropped rows
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
    },
    /// DLRM's day_N_reordered.npz files to {train,test,val}_data.bin
    #[command(after_help = "Example:
  feedline criteo convert day_{0..23}_reordered.npz --out binary")]
    Convert(Job),
}

#[derive(clap::Args)]
struct Job {
    /// The days, in order; day_* is taken by number. The last is halved into test and val, and the others are train
    #[arg(required = true, value_name = "DAY")]
    days: Vec<PathBuf>,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Worker threads, which the result does not depend on [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
}

pub(crate) fn run(args: Args) -> Result<u8> {
    let (Command::Prepare { job, .. } | Command::Convert(job)) = &args.command;
    let threads = job.threads.unwrap_or(0).into();
    let progress = terminal::progress("writing");
    let written = match args.command {
        Command::Prepare { max_ind_range, sub_sample_rate, seed, .. } => Prepare::new(&job.days)
            .max_ind_range(max_ind_range.max(0) as u64)
            .sub_sample_rate(sub_sample_rate)
            .seed(seed)
            .threads(threads)
            .on_progress(progress)
            .write(&job.out),
        Command::Convert(_) => {
            Convert::new(&job.days).threads(threads).on_progress(progress).write(&job.out)
        }
    }?;

    let (resumed, days) = (written.resumed_days(), written.day_rows().len());
    if resumed > 0 {
        terminal::note(format_args!("an earlier run had finished {resumed} of the {days} days"));
    }
    let [train, test, val] = [Split::Train, Split::Test, Split::Val].map(|it| written.rows(it));
    let mut names: Vec<String> = job.days.iter().map(|day| day.display().to_string()).collect();
    sort_days(&mut names, String::clone);
    let last = &names[names.len() - 1];
    terminal::print(format_args!(
        "{}: {train} train rows, and {test} test and {val} val rows from {last}",
        job.out.display()
    ))?;
    Ok(0)
}
