use std::borrow::Cow;
use std::time::Duration;

use feedline_core::Result;
use feedline_core::periodic::{MonitorState, Progress, Report, Time, Usage};

use crate::clock::Clock;
use crate::profile::Runner;
use crate::section::Sections;
use crate::{Input, Record, Section, Writers};

pub(crate) const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// Watches a training loop: reports its progress, times its sections and takes profiles.
///
/// Dropping it writes a running profile too, but only [`finish`](Self::finish) waits for the
/// device and returns errors.
#[derive(derive_more::Debug)]
#[debug("Monitor {{ step: {step}, .. }}")]
pub struct Monitor {
    pub(crate) clock: Clock,
    pub(crate) progress: Progress,
    pub(crate) sections: Sections,
    pub(crate) profiles: Option<Runner>,
    pub(crate) writers: Writers,
    /// The input, and its figures at the last report.
    pub(crate) input: Option<(Box<dyn Input>, Usage)>,
    pub(crate) next_redraw: Duration,
    pub(crate) step: u64,
    pub(crate) closed: bool,
}

impl Monitor {
    /// Makes each progress report say how long the loop waited for `input` since the last, and why.
    pub fn watch(&mut self, input: impl Input + 'static) {
        let usage = input.usage();
        self.input = Some((Box::new(input), usage));
    }

    /// Does whatever is due now that `step` has finished. Steps count from 1.
    ///
    /// It fails if a writer or the barrier has failed, or if a schedule by steps misses a step.
    #[inline]
    pub fn step(&mut self, step: u64) -> Result<()> {
        let now = self.clock.now();
        let report = self.progress.step(step, now)?;
        self.step = step;
        let redraw = now.is_past(self.next_redraw);
        if let Some(profiles) = &mut self.profiles {
            profiles.step(step, now)?;
        }
        if let Some(report) = report {
            self.report(&report)?;
        }
        if redraw { self.redraw() } else { Ok(()) }
    }

    /// Times a part of the loop until the guard is dropped.
    ///
    /// With a [`Barrier`](crate::Barrier), it is the time that the device takes over the work
    /// queued meanwhile, and the loop does not wait for it.
    pub fn section(&self, name: impl Into<Cow<'static, str>>) -> Section {
        self.sections.on_device(name.into())
    }

    /// Times a part of the loop on this thread, even if there is a barrier.
    pub fn host_section(&self, name: impl Into<Cow<'static, str>>) -> Section {
        self.sections.on_host(name.into())
    }

    /// Sets a note that opens every later progress report. An empty one removes it.
    pub fn set_note(&mut self, note: impl Into<String>) {
        self.progress.set_note(note);
    }

    /// The writers, for your own metrics, notes and artifacts.
    pub fn writers(&self) -> &Writers {
        &self.writers
    }

    /// What [`Builder::resume`](crate::Builder::resume) needs, to be stored with the model.
    pub fn state(&self) -> MonitorState {
        let mut state = MonitorState::at(self.clock.now().exact());
        let mut progress = self.progress.clone();
        self.sections.peek().iter().for_each(|(name, &spent)| progress.add_section(name, spent));
        progress.save(&mut state);
        if let Some(profiles) = &self.profiles {
            profiles.save(&mut state);
        }
        state
    }

    /// Waits for the device's sections, writes a profile that is still running, and ends the bar.
    pub fn finish(mut self) -> Result<()> {
        let device = self.sections.finish();
        let warned = self.profiles.as_mut().map_or(Ok(()), |all| all.warn_if_missed(self.step));
        device.and(warned).and(self.close())
    }

    fn report(&mut self, report: &Report) -> Result<()> {
        for (name, spent) in self.sections.take() {
            self.progress.add_section(&name, spent);
        }
        let mut text = self.progress.describe(report);
        let mut metrics: Vec<(&str, f64)> = report.metrics().to_vec();
        if let Some((input, earlier)) = &mut self.input {
            let usage = input.usage();
            let diagnosis = usage.since(earlier).diagnose();
            *earlier = usage;
            text += &format!("; {diagnosis}");
            metrics.push(("data_wait", diagnosis.waited()));
            metrics.extend(earlier.metrics());
        }
        self.writers.write(report.step, Record::Progress { text: &text, metrics: &metrics })
    }

    fn redraw(&mut self) -> Result<()> {
        self.next_redraw = self.clock.now().exact().saturating_add(REDRAW_EVERY);
        self.writers.write(self.step, Record::Position)?;
        self.sections.check()
    }

    fn close(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.closed, true) {
            return Ok(());
        }
        let profiled = self.profiles.as_mut().map_or(Ok(()), Runner::finish);
        profiled.and(self.writers.write(self.step, Record::End))
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
