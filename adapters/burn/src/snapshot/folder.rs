//! A folder of snapshots.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use feedline_core::{Error, Result, State};
use feedline_loader::warn;
use feedline_storage::file;

use super::{Snapshot, format};

const KEEP: usize = 3;

/// A folder with one file for each saved step. A file appears whole or not at all, so a kill at
/// any moment leaves a model, an optimizer, a scheduler and a feed that belong together.
#[derive(Clone, Debug)]
pub struct Snapshots {
    folder: PathBuf,
    keep: usize,
}

impl Snapshots {
    /// The snapshots in `folder`, which the first save makes. Each process needs its own.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), keep: KEEP }
    }

    /// How many snapshots a save leaves, up to its own step: at least 1, and by default 3.
    #[must_use]
    pub fn keep(self, snapshots: usize) -> Self {
        Self { keep: snapshots.max(1), ..self }
    }

    /// Writes a snapshot, prunes those older than the ones to keep, and returns its path.
    ///
    /// After a rollback, it adds `.abandoned` to the names of the snapshots that came after the one
    /// restored, which are then yours to delete. A folder that holds another run's snapshots, or
    /// another rank's at this step, is refused.
    pub fn save(&self, snapshot: &Snapshot) -> Result<PathBuf> {
        let (step, path) = (snapshot.step(), self.path(snapshot.step()));
        let mut steps = self.steps_of_run(snapshot)?;
        file::create_folder(&self.folder)?;
        file::write(&path, |out| snapshot.write(out))?;
        if let Some(lineage) = &snapshot.lineage {
            // The newest goes last, so that a kill on the way never makes an older one the latest.
            for old in steps.extract_if(.., |at| *at > lineage[0] && !lineage.contains(at)) {
                let old = self.path(old);
                fs::rename(&old, old.with_extension("snapshot.abandoned"))
                    .map_err(|error| Error::at(old.display(), error))?;
            }
        }
        if let Some(later) = steps.last().filter(|&&last| last > step) {
            let folder = self.folder.display();
            warn(format_args!(
                "{folder} already has a snapshot at step {later}, which a resume takes until this run passes it"
            ));
        }
        let older = steps.into_iter().rev().filter(|&at| at < step);
        for old in older.skip(self.keep - 1).map(|step| self.path(step)) {
            if let Err(error) = fs::remove_file(&old) {
                warn(format_args!("{} could not be pruned: {error}", old.display()));
            }
        }
        Ok(path)
    }

    /// The steps of the snapshots with the data and settings of `snapshot`. It fails if saving that
    /// would hide or overwrite another run's, or another rank's.
    fn steps_of_run(&self, snapshot: &Snapshot) -> Result<Vec<u64>> {
        let own = snapshot.position().state();
        let refuse = |step: u64, whose: String| {
            Err(Error::new(format!("{} is of {whose}", self.path(step).display()))
                .cure("give each run, and each of its processes, a folder of its own"))
        };
        let another_run =
            |other: &State| format!("another run, with {}", other.differences(own).join("; "));
        let (mut steps, mut foreign) = (Vec::new(), None);
        for step in self.steps()? {
            let file = file::open(&self.path(step)).ok();
            let Some(other) = file.and_then(|(file, _)| format::read_state(file)) else { continue };
            let is_own =
                other.fingerprint() == own.fingerprint() && other.differences(own).is_empty();
            match (is_own, step == snapshot.step()) {
                (false, true) => return refuse(step, another_run(&other)),
                (false, false) => foreign = Some((step, other)),
                (true, true) if !other.shares_rows(own) => {
                    return refuse(step, "another rank".into());
                }
                (true, _) => steps.push(step),
            }
        }
        match foreign {
            Some((step, other)) if steps.is_empty() => refuse(step, another_run(&other)),
            _ => Ok(steps),
        }
    }

    /// The newest sound snapshot, or nothing if the folder has none at all. A damaged one is named
    /// in a warning, or in an error if no older one is sound.
    pub fn latest(&self) -> Result<Option<Snapshot>> {
        let mut damage = None;
        for step in self.steps()?.into_iter().rev() {
            if let Some(error) = damage.take() {
                warn(error);
            }
            match self.read(step)? {
                Ok(snapshot) => return Ok(Some(snapshot)),
                Err(error) => damage = Some(error),
            }
        }
        damage.map_or(Ok(None), Err)
    }

    /// The snapshot at `step`.
    pub fn at(&self, step: u64) -> Result<Snapshot> {
        self.read(step)?
    }

    /// The steps that have a file, in ascending order.
    pub fn steps(&self) -> Result<Vec<u64>> {
        let entries: Vec<_> =
            match fs::read_dir(file::local(&self.folder)?).and_then(Iterator::collect) {
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                entries => entries.map_err(|error| Error::at(self.folder.display(), error))?,
            };
        let step = |name: &str| {
            let step = name.strip_prefix("step-")?.strip_suffix(".snapshot")?.parse().ok()?;
            self.path(step).ends_with(name).then_some(step)
        };
        let mut steps: Vec<u64> = entries
            .iter()
            .filter_map(|entry: &fs::DirEntry| step(entry.file_name().to_str()?))
            .collect();
        steps.sort_unstable();
        Ok(steps)
    }

    fn path(&self, step: u64) -> PathBuf {
        self.folder.join(format!("step-{step:012}.snapshot"))
    }

    /// The inner error is damage, for which an older snapshot can stand in.
    fn read(&self, step: u64) -> Result<Result<Snapshot>> {
        let path = self.path(step);
        let bytes = fs::read(&path).map_err(|error| Error::at(path.display(), error))?;
        let snapshot = Snapshot::read(&bytes).map_err(|error| error.context(path.display()))?;
        Ok(snapshot.map_err(|why| Error::new(format!("{} is damaged: {why}", path.display()))))
    }
}
