//! The `feedline` command: parses flags, calls one library function, prints.

mod analyze;
mod audit;
mod criteo;
mod flags;
mod index;
mod inspect;
mod locate;
mod order;
mod run;
mod shards;
mod terminal;

use std::ffi::OsString;

use clap::Parser;

/// Feeds a training run, and proves what it fed.
#[derive(Parser)]
#[command(name = "feedline", version)]
enum Command {
    Run(Box<run::Args>),
    Inspect(inspect::Args),
    Order(order::Args),
    Locate(locate::Args),
    Index(index::Args),
    #[command(alias = "analyze-debug")]
    Analyze(analyze::Args),
    Audit(audit::Args),
    Shards(shards::Args),
    Criteo(criteo::Args),
}

/// Runs the command with these arguments, of which the first is its name, and gives its exit code.
/// Bad usage and `--help` end the process.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Command::parse_from(arguments) {
        Command::Run(args) => run::run(*args),
        Command::Inspect(args) => inspect::run(args),
        Command::Order(args) => order::run(args),
        Command::Locate(args) => locate::run(args),
        Command::Index(args) => index::run(args),
        Command::Shards(args) => shards::run(args),
        Command::Analyze(args) => analyze::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Criteo(args) => criteo::run(args),
    };
    outcome.unwrap_or_else(|error| {
        if terminal::is_closed_pipe(&error) {
            return 0;
        }
        terminal::note(format_args!("error: {error}"));
        2
    })
}
