//! Abandoning what earlier jobs of this run saved after the step at which this job began.
//!
//! A rank renames only files that hold its own rows, so it never touches what a faster rank of its
//! job has just written. That is enough to leave those checkpoints incomplete.

use std::collections::BTreeSet;
use std::path::PathBuf;

use feedline_core::{Result, State};

use super::files::{self, Name, same_run};
use super::folder::Folder;
use crate::warn;

impl Folder {
    /// Abandons the files that say that these rows have got further than `state`. They are from an
    /// earlier job that began at the same step, and would pass for this one's.
    pub(super) fn abandon_leftovers(&self, state: &State) -> Result<()> {
        let stale =
            self.own_rows(state, |began, step| began == state.began() && step > state.step())?;
        // A complete checkpoint is given up only by a rollback.
        if stale.is_empty()
            || self.newest_of_run(state, |other| other.step() > state.step())?.is_some()
        {
            return Ok(());
        }
        stale.iter().try_for_each(|(path, _)| files::abandon(path))
    }

    /// Abandons the complete checkpoints that this job went back from. Returns false if that has
    /// to wait for a later save, because a resume would be left with no checkpoint at all.
    pub(super) fn roll_back(&self, state: &State) -> Result<bool> {
        let is_later = |began: u64, step: u64| {
            step > if began == state.began() { state.step() } else { state.began() }
        };
        let later = self.own_rows(state, is_later)?;
        // A job with no complete checkpoint there keeps its files. They may be those of ranks that
        // ran ahead of a stop, and so be part of the checkpoint that this job resumed.
        let mut abandoned = BTreeSet::new();
        for began in later.iter().map(|(_, other)| other.began()).collect::<BTreeSet<_>>() {
            let wanted = |other: &State| other.began() == began && is_later(began, other.step());
            abandoned.extend(self.newest_of_run(state, wanted)?.map(|_| began));
        }
        if abandoned.is_empty() {
            return Ok(true);
        }
        if self.newest_of_run(state, |other| !is_later(other.began(), other.step()))?.is_none() {
            return Ok(false);
        }
        // The newest goes last, so that a kill on the way never makes an older one the latest.
        for (path, _) in later.iter().filter(|(_, other)| abandoned.contains(&other.began())) {
            files::abandon(path)?;
        }
        let (folder, began) = (self.path.display(), state.began());
        warn(format_args!(
            "{folder} is rolled back to step {began}: later checkpoints are abandoned"
        ));
        Ok(true)
    }

    /// This run's files that hold any of the rows of `state`, in ascending order of step.
    /// `wanted` takes the step at which a file's job began, and the file's step.
    fn own_rows(
        &self,
        state: &State,
        wanted: impl Fn(u64, u64) -> bool,
    ) -> Result<Vec<(PathBuf, State)>> {
        let mut found = Vec::new();
        for step in self.step_folders()?.into_iter().filter(|&step| step > state.began()) {
            let folder = self.step_folder(step);
            for name in files::names(&folder)? {
                let path = folder.join(&name);
                if Name::parse(&name).is_some_and(|name| wanted(name.began, step))
                    && let Ok(other) = files::read(&path)
                    && same_run(&other, state)
                    && other.shares_rows(state)
                {
                    found.push((path, other));
                }
            }
        }
        Ok(found)
    }
}
