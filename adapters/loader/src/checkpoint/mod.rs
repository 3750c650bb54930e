//! A folder of checkpoints, which ranks write without waiting for each other.
//!
//! A *run* is one order: its data and settings. A *job* is one launch of a run, from some step.
//!
//! | Case | Result |
//! | --- | --- |
//! | A folder already has two runs' complete checkpoints | Each run prunes only its own. `--resume` and `up_to_for` take the run that fits, and `latest` the highest step. |
//! | A job died before its first save, and the next has other settings | It proceeds if its first rank has rows that the dead job had started. Otherwise delete the subfolder `started`. |
//! | A job died with only some ranks saved, and the next begins at the same step | They count as one job, and each rank's first save abandons its later files. A rank that starts after the others have saved again may resume past steps that it delivered in the first job. Ranks in lockstep cannot. |

mod claim;
mod files;
mod folder;
mod prune;
mod rollback;
mod search;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use antidote::Mutex;
use feedline_core::{Error, Result, State};

use self::files::{ABANDONED, Name, same_run};
use self::folder::Folder;
use crate::{Batches, World, warn};

const KEEP: usize = 3;

/// A folder with a subfolder for each saved step, and in that a file from each rank.
///
/// A checkpoint is complete when sound files cover every row, all from jobs that began at the same
/// step. Files appear whole or not at all, so a kill at any moment leaves the last complete one.
/// Where a [`Stop`](crate::Stop) ended ranks at different steps, the checkpoint is at the lowest.
///
/// A job that begins before the newest checkpoint is a rollback, and its first save abandons the
/// later ones. A folder serves one run: a save with other data or settings is refused.
///
/// ```
/// use feedline_loader::{Checkpoints, Memory, Pipeline, World};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let checkpoints = Checkpoints::new(folder.path());
/// let batches = Pipeline::new(Memory::new(vec![0u8; 100])).batch(8).steps(20);
/// let mut loader = batches.start(World::single())?;
/// while let Some(batch) = loader.next() {
///     batch?;
///     if loader.step() % 10 == 0 {
///         checkpoints.save(&loader.state())?;
///     }
/// }
/// let resumed = batches.steps(30).resume(checkpoints.at(10)?).start(World::new(1, 4))?;
/// assert_eq!(resumed.step(), 10);
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Checkpoints {
    folder: Folder,
    keep: usize,
    rollback_to_zero: bool,
    /// The step last saved under each fingerprint and file name. A save that goes on from there
    /// need not look for other runs' and earlier jobs' files again.
    saved: Arc<Mutex<BTreeMap<(u64, String), u64>>>,
}

impl Checkpoints {
    /// The checkpoints in `folder`, which the first save makes.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = Folder { path: folder.into() };
        Self { folder, keep: KEEP, rollback_to_zero: false, saved: Arc::default() }
    }

    /// How many complete checkpoints a save leaves: at least 1, and by default 3.
    #[must_use]
    pub fn keep(self, checkpoints: usize) -> Self {
        Self { keep: checkpoints.max(1), ..self }
    }

    /// Makes a job from step 0 a rollback too. Otherwise it is taken for a job that was meant to
    /// resume, and the later checkpoints stay.
    #[must_use]
    pub fn rollback_to_zero(self) -> Self {
        Self { rollback_to_zero: true, ..self }
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder.path
    }

    /// Takes a loader's state at its start, and fails if the folder shows another run, or a rank
    /// with other data or settings. Without this call, the first save finds that out.
    pub fn start(&self, state: &State) -> Result<()> {
        if let Some(newest) = self.folder.claim(state)?
            && newest.step() > state.step()
            && state.began() == 0
            && !self.rollback_to_zero
        {
            let (folder, step) = (self.folder.path.display(), newest.step());
            warn(format_args!(
                "{folder} already has a checkpoint at step {step}, which a resume takes until this run passes it"
            ));
        }
        Ok(())
    }

    /// Writes this rank's file. The rank that completes a checkpoint prunes those older than the
    /// ones to keep.
    pub fn save(&self, state: &State) -> Result<()> {
        let key = (state.fingerprint(), files::name_of(state));
        let is_first = self.saved.lock().get(&key).is_none_or(|&last| state.step() < last);
        if is_first {
            self.folder.claim(state)?;
        }
        if is_first || state.is_stopped() {
            self.folder.abandon_leftovers(state)?;
        }
        if let Err(error) = files::write(&self.folder.step_folder(state.step()), state) {
            // A rank far ahead has pruned the step, which it does only for a later checkpoint.
            let is_pruned =
                files::is_gone(&error) && self.folder.step_folders()?.last() > Some(&state.step());
            return if is_pruned { Ok(()) } else { Err(error) };
        }
        // A job that was started again by mistake must not destroy the checkpoint that it missed.
        let may_roll_back = is_first && (state.began() > 0 || self.rollback_to_zero);
        if !may_roll_back || self.folder.roll_back(state)? {
            self.saved.lock().insert(key, state.step());
        }
        self.folder.prune(state, self.keep)
    }

    /// The newest complete checkpoint, if there is any. Damaged files are named in a warning.
    pub fn latest(&self) -> Result<Option<State>> {
        self.folder.newest(|_| true)
    }

    /// The newest complete checkpoint that is not after `step`. If there is none, the error says why.
    pub fn up_to(&self, step: u64) -> Result<State> {
        if let Some(state) = self.folder.newest(|state| state.step() <= step)? {
            return Ok(state);
        }
        let (folder, steps) = (self.folder.path.display(), self.steps()?);
        let error = Error::new(format!("{folder} holds no complete checkpoint"));
        let Some(&last) = steps.iter().rfind(|&&at| at <= step) else {
            return Err(match steps.first() {
                Some(first) => {
                    error.cure(format!("its first is at step {first}, after step {step}"))
                }
                None if self.folder.path.is_dir() => error.cure("nothing has been saved there"),
                None => error.cure("there is no such folder"),
            });
        };
        let all = self.folder.read(last, drop)?.into_values().flatten().collect::<Vec<_>>();
        let is_one_job = all.len() > 1 && all.iter().all(|state| state.began() == all[0].began());
        Err(match State::merge(all) {
            Err(why) if is_one_job => error.cure(why),
            _ => error.cure("one is complete when every rank of a run has saved the same step"),
        })
    }

    /// As [`Checkpoints::up_to`], but in a folder that holds several runs it takes the one that
    /// `batches` can resume. If there is none, it gives the newest, whose refusal says what differs.
    pub fn up_to_for<B: Default + Send + 'static>(
        &self,
        step: u64,
        batches: &Batches<B>,
        world: &World,
    ) -> Result<State> {
        let (mut state, mut refused) = (self.up_to(step)?, Vec::new());
        while batches.clone().resume(state.clone()).describe(world.clone()).is_err() {
            refused.push(state);
            let is_untried = |other: &State| {
                other.step() <= step && !refused.iter().any(|run| same_run(run, other))
            };
            match self.folder.search(is_untried, |_, _| ())? {
                Some(next) => state = next,
                None => return Ok(refused.remove(0)),
            }
        }
        Ok(state)
    }

    /// The complete checkpoint at `step`, such as the step that a model was saved at.
    pub fn at(&self, step: u64) -> Result<State> {
        let mut damage = None;
        let note = |at, error| {
            if at == step {
                damage = Some(error);
            }
        };
        if let Some(state) = self.folder.search(|state| state.step() == step, note)? {
            return Ok(state);
        }
        let names = files::names(&self.folder.step_folder(step))?;
        let cure = match names.iter().any(|name| name.ends_with(ABANDONED)) {
            true => "a job that began at an earlier step has abandoned it",
            false => "every rank must save at that step, and enough checkpoints must be kept",
        };
        let missing = Error::new(format!("there is no complete checkpoint at step {step}"));
        Err(damage.unwrap_or(missing.context(self.folder.path.display()).cure(cure)))
    }

    /// The steps that a rank has saved, complete or not, in ascending order.
    pub fn steps(&self) -> Result<Vec<u64>> {
        let mut steps = Vec::new();
        for step in self.folder.step_folders()? {
            let names = files::names(&self.folder.step_folder(step))?;
            steps.extend(names.iter().any(|name| Name::parse(name).is_some()).then_some(step));
        }
        Ok(steps)
    }
}
