use std::fmt::Display;
use std::io::{self, Write};

use feedline_core::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::{Record, RunInfo, Writer};

/// Writes for people: a bar on a terminal, and plain lines in a job's log.
///
/// Several ranks may share one terminal, so they write plain lines that begin with the rank.
#[derive(derive_more::Debug)]
#[debug("Terminal {{ .. }}")]
pub struct Terminal {
    out: Box<dyn Write + Send>,
    may_draw: bool,
    bar: Option<ProgressBar>,
    prefix: String,
}

impl Terminal {
    /// Writes to standard error.
    pub fn stderr() -> Self {
        Self { may_draw: true, ..Self::plain(io::stderr()) }
    }

    /// Writes plain lines to `out`, even if it is a terminal.
    pub fn plain(out: impl Write + Send + 'static) -> Self {
        Self { out: Box::new(out), may_draw: false, bar: None, prefix: String::new() }
    }

    fn start(&mut self, step: u64, run: &RunInfo) {
        let target = ProgressDrawTarget::stderr();
        if run.ranks > 1 {
            self.prefix = format!("rank {}: ", run.rank);
        } else if self.may_draw && !target.is_hidden() {
            let template = match run.total_steps {
                Some(_) => "{wide_bar} {pos}/{len}{msg}",
                None => "{spinner} step {pos}{msg}",
            };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar = ProgressBar::with_draw_target(run.total_steps, target).with_style(style);
            self.bar = Some(bar.with_position(step).with_finish(ProgressFinish::Abandon));
        }
    }

    fn line(&mut self, step: u64, text: impl Display) {
        // One write, so that the lines of ranks which share a log do not mingle.
        let line = format!("{}[{step}] {text}\n", self.prefix);
        let mut write = || self.out.write_all(line.as_bytes());
        // A closed terminal is no reason to stop training.
        let _ = match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        };
    }
}

impl Writer for Terminal {
    fn write(&mut self, step: u64, record: &Record<'_>) -> Result<()> {
        match (*record, &self.bar) {
            (Record::Start(run), _) => self.start(step, &run),
            (Record::Position, Some(bar)) => bar.set_position(step),
            (Record::Progress { text, .. }, Some(bar)) => {
                bar.set_position(step);
                bar.set_message(format!("\n{text}"));
            }
            (Record::End, Some(bar)) => {
                bar.set_position(step);
                bar.abandon();
                self.bar = None;
                // The bar leaves the cursor at the end of its last line.
                let _ = writeln!(self.out);
            }
            (Record::Position | Record::End, None) => {}
            (Record::Progress { text, .. }, None) => self.line(step, text.replace('\n', ": ")),
            (Record::Scalars(values), _) => {
                let values: Vec<_> =
                    values.iter().map(|&(name, value)| scalar(name, value)).collect();
                self.line(step, values.join(", "));
            }
            (Record::Note(text), _) => self.line(step, text),
            (Record::Artifact { name, location }, _) => {
                // A profile's name already begins with its step.
                let name = name.strip_prefix(&format!("[{step}] ")).unwrap_or(name);
                self.line(step, format_args!("{name}: {location}"));
            }
            (Record::Warning(text), _) => self.line(step, format_args!("warning: {text}")),
        }
        Ok(())
    }
}

/// Shows six significant digits, unless the value is a whole number.
fn scalar(name: &str, value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e15 {
        return format!("{name}={value}");
    }
    format!("{name}={:?}", format!("{value:.5e}").parse().unwrap_or(value))
}
