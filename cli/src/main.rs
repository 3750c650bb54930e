//! The `feedline` command: parses flags, calls one library function, prints.

mod analyze;
mod audit;
mod criteo;
mod terminal;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// Feeds a training run, and proves what it fed.
#[derive(Parser)]
#[command(name = "feedline", version)]
enum Command {
    #[command(alias = "analyze-debug")]
    Analyze(analyze::Args),
    Audit(audit::Args),
    Criteo(criteo::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Analyze(args) => analyze::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Criteo(args) => criteo::run(args),
    };
    outcome.unwrap_or_else(|error| {
        if error.cause().is_some_and(|io: &std::io::Error| io.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        terminal::note(format_args!("error: {error}"));
        ExitCode::from(2)
    })
}
