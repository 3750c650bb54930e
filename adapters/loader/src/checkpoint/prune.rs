//! Deleting a run's old checkpoints, and nothing else.

use std::fs;
use std::path::Path;

use feedline_core::{Result, State};

use super::files::{self, ABANDONED, Name, same_run};
use super::folder::Folder;
use super::search::Jobs;
use crate::warn;

impl Folder {
    pub(super) fn prune(&self, saved: &State, keep: usize) -> Result<()> {
        // The names alone tell most ranks that others have yet to write, so few read any file.
        let names = files::names(&self.step_folder(saved.step()))?;
        let rows = names.iter().filter_map(|name| Name::parse(name)).map(|name| name.rows);
        if rows.fold(0, usize::saturating_add) < saved.batch() {
            return Ok(());
        }
        let mut steps = self.step_folders()?;
        steps.retain(|&step| step <= saved.step());
        let mut kept = 0;
        while kept < keep
            && steps.len() > keep - kept
            && let Some(step) = steps.pop()
        {
            let (jobs, own) = (self.read(step, drop)?, |other: &State| same_run(other, saved));
            kept += usize::from(self.complete(&jobs, &Jobs::new(), own, drop).is_some());
        }
        let old = steps.into_iter().filter(|_| kept == keep);
        for folder in old.map(|step| self.step_folder(step)).chain([self.starts_folder()]) {
            if let Err(error) = remove_run(&folder, saved) {
                warn(format_args!("{} could not be pruned: {error}", folder.display()));
            }
        }
        Ok(())
    }
}

/// Removes from `folder` the files of the run of `state`, and the folder if that empties it.
fn remove_run(folder: &Path, state: &State) -> Result<()> {
    let is_own = |name: &&String| match name.strip_prefix('.') {
        // A write that was killed leaves `.NAME.RANDOM`.
        Some(name) => name.rsplit_once('.').is_some_and(|(name, _)| Name::parse(name).is_some()),
        None => {
            Name::parse(name.strip_suffix(ABANDONED).unwrap_or(name)).is_some()
                && files::read(&folder.join(name)).is_ok_and(|other| same_run(&other, state))
        }
    };
    let names = files::names(folder)?;
    let own: Vec<_> = names.iter().filter(is_own).collect();
    own.iter().try_for_each(|name| files::remove(&folder.join(name)))?;
    if !own.is_empty() {
        // It fails if anything else is there, or a slower rank has just written.
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}
