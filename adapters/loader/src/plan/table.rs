//! A [`Description`] as a table for people.

use std::fmt;

use super::{Description, PhaseDescription, SourceDescription};

/// The steps for which a phase with no end is shown.
const OPEN_STEPS: u64 = 1000;

/// What a source gives in some steps, as far as that is known.
#[derive(Clone, Copy)]
struct Usage {
    tokens: Option<f64>,
    epochs: Option<f64>,
}

impl Usage {
    const NONE: Self = Self { tokens: Some(0.0), epochs: Some(0.0) };

    fn plus(self, other: Self) -> Self {
        let sum = |a: Option<f64>, b: Option<f64>| Some(a? + b?);
        Self { tokens: sum(self.tokens, other.tokens), epochs: sum(self.epochs, other.epochs) }
    }
}

impl Description {
    /// What each source gives in `steps` steps of `phase`, after it has given `before`.
    fn usage(&self, phase: &PhaseDescription, steps: f64, before: &[Usage]) -> Vec<Usage> {
        let one = |(at, source): (usize, &SourceDescription)| {
            let (forecast, samples) = (phase.sources[at], source.info.samples().max(1) as f64);
            let left = self
                .epochs
                .map_or(f64::INFINITY, |all| all as f64 - before[at].epochs.unwrap_or(0.0));
            let is_whole = steps.is_infinite()
                || self.eval_rows.is_some_and(|rows| steps * phase.batch as f64 >= rows as f64);
            let Some(per_row) = forecast.samples_per_row.filter(|&it| it > 0.0) else {
                let unknown = Usage { tokens: None, epochs: is_whole.then_some(left) };
                return if forecast.share == 0.0 { Usage::NONE } else { unknown };
            };
            let epochs = if is_whole {
                left
            } else {
                (steps * phase.batch as f64 * per_row / samples).min(left)
            };
            let tokens = forecast.tokens_per_row.map(|tokens| epochs * samples / per_row * tokens);
            Usage { tokens, epochs: Some(epochs) }
        };
        self.sources.iter().enumerate().map(one).collect()
    }

    fn write_rows(
        &self,
        f: &mut fmt::Formatter<'_>,
        heading: &str,
        phase: Option<&PhaseDescription>,
        usage: &[Usage],
    ) -> fmt::Result {
        let name = |source: &SourceDescription| source.name.clone().unwrap_or("data".into());
        let width = self.sources.iter().map(|one| name(one).chars().count()).fold(6, usize::max);
        let tokens = |text: &str| self.row_tokens.map_or(String::new(), |_| format!("{text:>8}  "));
        let (source, samples, share) = ("source", "samples", "share");
        write!(
            f,
            "{source:width$}  {samples:>14}  {share:>6}  shuffle  {}{heading}",
            tokens("tokens")
        )?;
        for (at, (source, usage)) in self.sources.iter().zip(usage).enumerate() {
            let share = match phase.map(|phase| phase.sources[at].share) {
                Some(0.0) => continue,
                Some(share) => format!("{:.1}%", 100.0 * share),
                None => String::new(),
            };
            let is_exact = self.epochs.is_some_and(|all| usage.epochs == Some(all as f64));
            let epochs = match usage.epochs {
                None => "?".into(),
                Some(epochs) if is_exact || !self.replays => format!("{epochs:.2}"),
                Some(epochs) if self.packed => format!("about {epochs:.2}"),
                // Dropped samples use the source up sooner.
                Some(epochs) if source.selective => format!("at least {epochs:.2}"),
                Some(epochs) => format!("{epochs:.2}"),
            };
            let (name, samples, shuffle) =
                (name(source), source.info.samples(), source.shuffle.name());
            let about = if source.packed && self.sources.len() + self.epochs.iter().len() > 1 {
                "~"
            } else {
                ""
            };
            let tokens =
                tokens(&usage.tokens.map_or("?".into(), |it| format!("{about}{}", rounded(it))));
            write!(f, "\n{name:width$}  {samples:>14}  {share:>6}  {shuffle:7}  {tokens}{epochs}")?;
        }
        Ok(())
    }

    /// The steps to show of a phase that ends before step `end`, and the heading of its epochs.
    fn span(&self, from_step: u64, end: Option<u64>) -> (f64, String) {
        match end {
            Some(end) if self.phases.len() == 1 => (end as f64, format!("epochs by step {end}")),
            Some(end) => ((end - from_step) as f64, "epochs".into()),
            None if self.epochs.is_some() => (f64::INFINITY, "epochs".into()),
            None => (OPEN_STEPS as f64, format!("epochs in each {OPEN_STEPS} steps")),
        }
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_reached = |phase: &&PhaseDescription| {
            phase.from_step == 0 || self.end.is_none_or(|end| phase.from_step < end)
        };
        let phases: Vec<&PhaseDescription> = self.phases.iter().filter(is_reached).collect();
        let mut total = vec![Usage::NONE; self.sources.len()];
        for (number, phase) in phases.iter().enumerate() {
            let PhaseDescription { from_step, batch, skip, .. } = phase;
            let end = phases.get(number + 1).map(|next| next.from_step).or(self.end);
            if self.phases.len() > 1 || *skip > 0 {
                write!(f, "{}from step {from_step}", if number > 0 { "\n\n" } else { "" })?;
                end.iter().try_for_each(|end| write!(f, " to {end}"))?;
                write!(f, ", batch {batch}")?;
                if *skip > 0 {
                    write!(f, ", after skipping the data of {skip} steps")?;
                }
                writeln!(f)?;
            }
            let (steps, heading) = self.span(*from_step, end);
            let usage = self.usage(phase, steps, &total);
            self.write_rows(f, &heading, Some(phase), &usage)?;
            total = total.into_iter().zip(usage).map(|(total, own)| total.plus(own)).collect();
        }
        if let Some(end) = self.end.filter(|_| phases.len() > 1) {
            writeln!(f, "\n\nin all")?;
            self.write_rows(f, &format!("epochs by step {end}"), None, &total)?;
        }
        Ok(())
    }
}

/// A count to three digits, such as `1.25 B`.
fn rounded(count: f64) -> String {
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    let Some((unit, name)) = units.into_iter().find(|unit| count >= unit.0) else {
        return format!("{count:.0}");
    };
    let decimals = [10.0, 100.0].iter().filter(|&&limit| count / unit < limit).count();
    format!("{:.decimals$} {name}", count / unit)
}
