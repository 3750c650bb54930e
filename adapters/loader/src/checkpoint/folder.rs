//! The subfolders of a folder of checkpoints.

use std::path::PathBuf;

use feedline_core::Result;

use super::files;

#[derive(Clone, Debug)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
}

impl Folder {
    /// Where ranks leave their states until the first checkpoint is complete.
    pub(super) fn starts_folder(&self) -> PathBuf {
        self.path.join("started")
    }

    /// The steps that have a subfolder, in ascending order. A model's `step-300` is none of them.
    pub(super) fn step_folders(&self) -> Result<Vec<u64>> {
        let step = |name: &String| {
            let step = name.strip_prefix("step-")?.parse().ok()?;
            let folder = self.step_folder(step);
            (folder.ends_with(name) && folder.is_dir()).then_some(step)
        };
        let mut steps: Vec<u64> = files::names(&self.path)?.iter().filter_map(step).collect();
        steps.sort_unstable();
        Ok(steps)
    }

    pub(super) fn step_folder(&self, step: u64) -> PathBuf {
        self.path.join(format!("step-{step:012}"))
    }
}
