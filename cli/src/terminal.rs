//! Results go to standard output and everything else to standard error. Neither ever panics.

use std::fmt::Display;
use std::io::{self, Write};

use feedline_core::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};

/// Prints a line of the result.
pub(crate) fn print(line: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").map_err(stdout_error)
}

/// Prints a result that also decides the exit code, which a closed pipe must not turn into 0.
pub(crate) fn print_verdict(verdict: impl Display) -> Result<()> {
    print(verdict).or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

pub(crate) fn is_closed_pipe(error: &Error) -> bool {
    error.cause().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe)
}

pub(crate) fn stdout_error(error: io::Error) -> Error {
    Error::at("standard output", error)
}

/// Prints a line of progress, a warning or a summary.
pub(crate) fn note(line: impl Display) {
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(io::stderr(), "{line}");
}

/// A bar with the time left, drawn only on a terminal and cleared when dropped.
pub(crate) fn progress_bar(what: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left");
    ProgressBar::new(0).with_style(style.expect("the template is valid")).with_message(what)
}

/// A callback that shows work done out of a total on a bar, which goes once the work is done.
pub(crate) fn progress(what: &'static str) -> impl Fn(u64, u64) + Send + Sync {
    let bar = progress_bar(what);
    move |done, total| {
        bar.set_length(total);
        if done < total { bar.set_position(done) } else { bar.finish_and_clear() }
    }
}
