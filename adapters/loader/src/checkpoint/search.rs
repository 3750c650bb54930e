//! Finding the complete checkpoints among the ranks' files.

use std::collections::BTreeMap;

use feedline_core::{Error, Result, State};

use super::files::{self, Name, same_run};
use super::folder::Folder;
use crate::warn;

const SEARCHES: usize = 4;

/// Ranks' states, by the step at which their job began and its fingerprint.
pub(super) type Jobs = BTreeMap<(u64, u64), Vec<State>>;

impl Folder {
    /// As [`Self::search`], for a resume: damaged files are named in a warning.
    pub(super) fn newest(&self, wanted: impl Fn(&State) -> bool) -> Result<Option<State>> {
        // Running ranks may complete a step that the search has passed, and prune those before it.
        for _ in 0..SEARCHES {
            let mut damage = Vec::new();
            if let Some(state) = self.search(&wanted, |_, error| damage.push(error))? {
                damage.into_iter().for_each(warn);
                return Ok(Some(state));
            }
        }
        self.search(wanted, |_, error| warn(error))
    }

    /// The newest complete checkpoint of the run of `state` that is `wanted`.
    pub(super) fn newest_of_run(
        &self,
        state: &State,
        wanted: impl Fn(&State) -> bool,
    ) -> Result<Option<State>> {
        self.search(|other| same_run(other, state) && wanted(other), |_, _| ())
    }

    /// The newest complete checkpoint whose ranks' states are `wanted`.
    pub(super) fn search(
        &self,
        wanted: impl Fn(&State) -> bool,
        mut damaged: impl FnMut(u64, Error),
    ) -> Result<Option<State>> {
        let (mut steps, mut ahead) = (self.step_folders()?, Jobs::new());
        while let Some(step) = steps.pop() {
            let mut here = |error| damaged(step, error);
            let jobs = self.read(step, &mut here)?;
            let Some(mut state) = self.complete(&jobs, &ahead, &wanted, here) else {
                jobs.into_iter().for_each(|(job, all)| ahead.entry(job).or_default().extend(all));
                continue;
            };
            // The lanes that ran ahead are replayed from their last earlier states.
            let mut earlier = jobs;
            while state.lacks_lanes() {
                state = earlier.values().rev().flatten().fold(state, State::with_earlier);
                let Some(step) = steps.pop().filter(|_| state.lacks_lanes()) else { break };
                earlier = self.read(step, |error| damaged(step, error))?;
            }
            return Ok(Some(state));
        }
        Ok(None)
    }

    /// The state of the latest `wanted` job that covers every row, with its ranks that got further
    /// if it was stopped.
    pub(super) fn complete(
        &self,
        jobs: &Jobs,
        ahead: &Jobs,
        wanted: impl Fn(&State) -> bool,
        mut damaged: impl FnMut(Error),
    ) -> Option<State> {
        jobs.iter().rev().filter(|(_, states)| wanted(&states[0])).find_map(|(job, states)| {
            let further = ahead.get(job).filter(|_| states.iter().any(State::is_stopped));
            let merged = State::merge(states.iter().chain(further.into_iter().flatten()).cloned());
            let folder = self.step_folder(states[0].step());
            let merged = merged.map_err(|error| damaged(error.context(folder.display())));
            merged.ok().filter(State::is_complete)
        })
    }

    pub(super) fn read(&self, step: u64, mut damaged: impl FnMut(Error)) -> Result<Jobs> {
        let (folder, mut jobs) = (self.step_folder(step), Jobs::new());
        for name in files::names(&folder)?.iter().filter(|name| Name::parse(name).is_some()) {
            let path = folder.join(name);
            match files::read(&path) {
                Ok(state) if state.step() == step => {
                    jobs.entry((state.began(), state.fingerprint())).or_default().push(state);
                }
                Ok(state) => {
                    damaged(Error::new(format!("{} holds step {}", path.display(), state.step())));
                }
                Err(error) if files::is_gone(&error) => {}
                Err(error) => damaged(error),
            }
        }
        Ok(jobs)
    }
}
