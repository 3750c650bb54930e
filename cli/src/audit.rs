//! `feedline audit`.

use std::path::PathBuf;

use feedline_core::{Error, Result};
use feedline_logs::{Audit, Intended};

use crate::analyze::Logs;
use crate::terminal;

/// Say what is wrong with any loader's order, and how to cure it
#[derive(clap::Args)]
#[command(after_help = r#"Exits with 1 if it finds an error. Any loader can write the plain log:
  {"rank": 0, "epoch": 0, "step": 12, "keys": ["a", "b"]}

Examples:
  feedline audit logs/
  feedline audit logs/ --samples 1281167 --report audit.html
  feedline audit logs/ --intended replacement
  feedline audit rank*.jsonl.gz --json"#)]
pub(crate) struct Args {
    #[command(flatten)]
    logs: Logs,
    /// The size of the dataset, to find missing samples and short epochs. feedline's own logs hold it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    samples: Option<u64>,
    /// Repeats that are meant: `replacement`, as by a weighted sampler, or `copies` of each sample in a row
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    intended: Vec<Intended>,
    /// Also write a page with a picture of each finding
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<u8> {
    let log = args.logs.read(|reader| reader)?;
    let audit = Audit::new().samples(args.samples).intended(args.intended);
    let verdict = audit.on_progress(terminal::progress("auditing")).run(&log)?;
    if let Some(path) = &args.report {
        log.report(&verdict, path)?;
    }
    if args.json {
        terminal::print_verdict(serde_json::to_string(&verdict).map_err(Error::other)?)?;
    } else {
        terminal::print_verdict(&verdict)?;
    }
    Ok(u8::from(verdict.has_errors()))
}
