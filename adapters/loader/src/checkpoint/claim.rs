//! Keeping a folder to one run, which also stops ranks that differ in their data or settings.

use feedline_core::{Error, Result, State};

use super::files::{self, same_run};
use super::folder::Folder;

impl Folder {
    /// Refuses a folder that another run uses. Returns this run's newest checkpoint.
    pub(super) fn claim(&self, state: &State) -> Result<Option<State>> {
        if let Some(newest) = self.newest_of_run(state, |_| true)? {
            return Ok(Some(newest));
        }
        for step in self.step_folders()?.into_iter().rev() {
            let saved = files::read_all(&self.step_folder(step))?;
            if let Some((_, other)) = saved.iter().find(|(_, other)| !same_run(other, state)) {
                return Err(self.conflict(&format!("saved step {step}"), other, state));
            }
        }
        if !state.is_complete() {
            match self.compare_starts(state) {
                // Other ranks have completed a checkpoint meanwhile, and pruned the starts.
                Err(error) if files::is_gone(&error) => {}
                compared => compared?,
            }
        }
        Ok(None)
    }

    fn compare_starts(&self, state: &State) -> Result<()> {
        // Writing comes first, so that of two ranks that start at once, at least one sees the other.
        let own = files::write(&self.starts_folder(), state)?;
        let mut others = files::read_all(&self.starts_folder())?;
        others.retain(|(_, other)| !same_run(other, state));
        // A run that had these very rows is an earlier job, which ended before it saved anything.
        let earlier: Vec<_> = others.iter().filter(|(_, other)| other.shares_rows(state)).collect();
        for (path, other) in &others {
            if !earlier.iter().any(|(_, earlier)| same_run(earlier, other)) {
                files::remove(&own)?;
                return Err(self.conflict("started", other, state));
            }
            files::remove(path)?;
        }
        Ok(())
    }

    fn conflict(&self, did: &str, other: &State, state: &State) -> Error {
        let who = if other.is_complete() { "another run" } else { "another rank or run" };
        let differences = other.differences(state).join("; ");
        Error::new(format!("{who} has {did} there with {differences}"))
            .context(self.path.display())
            .cure(
                "give all ranks the same data and settings, and give each run a folder of its own",
            )
    }
}
