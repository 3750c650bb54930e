//! Where a run is.

mod fields;
mod identity;
mod refusal;
mod setting;
mod stored;

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use self::fields::Fields;
pub use self::fields::History;
pub use self::identity::Identity;
pub use self::setting::Setting;
use self::stored::Versioned;
use crate::lane::LaneState;
use crate::order::gcd;
use crate::{Error, Result, join_rows};

/// Where a run is: what it has consumed, never what it has prefetched, and no sample data.
///
/// A rank's state covers its own rows; [`State::merge`] joins the ranks' states into one that any
/// world size can resume. Store it with any serde format, or as [`State::to_bytes`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Versioned", into = "Versioned")]
pub struct State(Fields);

impl From<Versioned> for State {
    fn from(stored: Versioned) -> Self {
        Self(stored.into())
    }
}

impl From<State> for Versioned {
    fn from(state: State) -> Self {
        Self::V2(state.0)
    }
}

impl State {
    /// The state of the host that takes `rows`, before `step` of a run that began at step `began`.
    pub fn new(identity: Identity, began: u64, step: u64, rows: Vec<Range<usize>>) -> Self {
        let fingerprint = identity.fingerprint();
        Self(Fields {
            batch: identity.batch,
            identity: identity.before(step),
            history: Some(History { fingerprint, ..History::default() }),
            step,
            began,
            padded: 0,
            stopped: false,
            rows,
            lanes: Vec::new(),
            earlier: Vec::new(),
        })
    }

    /// The bytes of a checkpoint file: versioned and checksummed.
    pub fn to_bytes(&self) -> Vec<u8> {
        stored::encode(&self.0)
    }

    /// Reads what [`State::to_bytes`] wrote, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        stored::decode(bytes).map(Self)
    }

    /// Adds the choices that the job's earlier launches made.
    #[must_use]
    pub fn with_history(mut self, history: History) -> Self {
        self.0.history = Some(history);
        self
    }

    /// Says that a phase has given the batch this many rows, at the step at which the run began.
    #[must_use]
    pub fn with_batch(mut self, rows: usize) -> Self {
        self.0.batch = rows;
        self
    }

    /// Adds the states of the host's lanes.
    #[must_use]
    pub fn with_lanes(mut self, lanes: Vec<LaneState>) -> Self {
        self.0.lanes = lanes;
        self
    }

    /// Says that `rows` global rows so far lay past the end of a finite run.
    #[must_use]
    pub fn with_padding(mut self, rows: usize) -> Self {
        self.0.padded = rows;
        self
    }

    /// Says that a signal ended the run here. [`State::merge`] then takes ranks that got further.
    #[must_use]
    pub fn stopped(mut self) -> Self {
        self.0.stopped = true;
        self
    }

    /// Takes from an earlier state of the same pipeline the lanes that this one lacks, so that they
    /// are replayed from there and not from step 0. Any other state changes nothing.
    #[doc(hidden)]
    #[must_use]
    pub fn with_earlier(mut self, earlier: &Self) -> Self {
        let (own, then) = (&self.0, &earlier.0);
        let same_job = earlier.fingerprint() == self.fingerprint()
            && then.identity.lanes == own.identity.lanes
            && then.identity.changes(&own.identity, then.step).is_empty();
        if then.step > own.step || !same_job {
            return self;
        }
        for lane in &then.lanes {
            if self.lane(lane.lane()).is_none_or(|(step, _)| step < then.step) {
                let known = &mut self.0.earlier;
                known.retain(|(_, other)| other.lane() != lane.lane());
                known.push((then.step, lane.clone()));
            }
        }
        self
    }

    /// The next step, which is also the number of finished steps.
    pub fn step(&self) -> u64 {
        self.0.step
    }

    /// The step at which the run that made this state began.
    pub fn began(&self) -> u64 {
        self.0.began
    }

    /// The rows of the global batch, at the step at which the run began.
    pub fn batch(&self) -> usize {
        self.0.batch
    }

    /// A hash that is the same in all the states of one job, and differs between orders.
    pub fn fingerprint(&self) -> u64 {
        self.0.fingerprint()
    }

    /// The choices that the job's earlier launches made. A state of version 1 has none.
    pub fn history(&self) -> Option<&History> {
        self.0.history.as_ref()
    }

    /// The settings and data in which this state's run differs from `other`'s, a phrase each.
    /// Phases do not count: a job that is rolled back may go on with other ones.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        self.0.differences(&other.0, 0)
    }

    /// The rows that this state covers.
    pub fn rows(&self) -> &[Range<usize>] {
        &self.0.rows
    }

    /// Whether the two states cover a common part of their batches.
    pub fn shares_rows(&self, other: &Self) -> bool {
        let scaled = |rows: &Range<usize>, batch: usize| {
            rows.start as u128 * batch as u128..rows.end as u128 * batch as u128
        };
        self.rows().iter().map(|rows| scaled(rows, other.batch())).any(|own| {
            let mut others = other.rows().iter().map(|rows| scaled(rows, self.batch()));
            others.any(|other| own.start < other.end && other.start < own.end)
        })
    }

    /// The rows so far that lay past the end of a finite run.
    pub fn padding(&self) -> usize {
        self.0.padded
    }

    /// The lanes' states. A pipeline that never skips, mixes or packs has none.
    pub fn lanes(&self) -> &[LaneState] {
        &self.0.lanes
    }

    /// The newest saved state of lane `number`, with its step.
    #[doc(hidden)]
    pub fn lane(&self, number: usize) -> Option<(u64, &LaneState)> {
        let Fields { step, lanes, earlier, .. } = &self.0;
        let known = lanes.iter().map(|lane| (*step, lane));
        let earlier = earlier.iter().map(|(step, lane)| (*step, lane));
        known.chain(earlier).find(|(at, lane)| lane.lane() == number && at <= step)
    }

    /// Whether some lanes ran past this step, and no earlier state of theirs is known.
    #[doc(hidden)]
    pub fn lacks_lanes(&self) -> bool {
        let Fields { identity, lanes, earlier, .. } = &self.0;
        !lanes.is_empty() && lanes.len() + earlier.len() < identity.lanes
    }

    /// Whether the state covers a row of lane `number` of `lanes`.
    #[doc(hidden)]
    pub fn covers_lane(&self, number: usize, lanes: usize) -> bool {
        let edge = |lane: usize| lane as u128 * self.batch() as u128;
        let scaled = |row: usize| row as u128 * lanes as u128;
        self.rows()
            .iter()
            .any(|it| edge(number) < scaled(it.end) && scaled(it.start) < edge(number + 1))
    }

    /// Whether the state has every lane that it covers, at its own step, and none has dropped a sample.
    #[doc(hidden)]
    pub fn is_level(&self) -> bool {
        let known: BTreeSet<u128> = self.lanes().iter().map(|lane| lane.lane() as u128).collect();
        // The number of lanes is only what a file claims, so no loop may run to it.
        let (lanes, batch) = (self.0.identity.lanes as u128, self.batch().max(1) as u128);
        let mut covered = self.rows().iter().flat_map(|rows| {
            rows.start as u128 * lanes / batch
                ..(rows.end as u128 * lanes).div_ceil(batch).min(lanes)
        });
        self.lanes().iter().all(|lane| !lane.has_dropped(0))
            && covered.all(|lane| known.contains(&lane))
    }

    /// Whether a signal ended the run here.
    pub fn is_stopped(&self) -> bool {
        self.0.stopped
    }

    /// Whether the state covers every row of the global batch.
    pub fn is_complete(&self) -> bool {
        matches!(self.rows(), [rows] if *rows == (0..self.batch()))
    }

    /// Refuses a pipeline that would not have given the same steps so far, naming what differs.
    pub fn check(&self, pipeline: &Identity) -> Result<()> {
        refusal::check(&self.0.identity, pipeline, self.step())
    }

    /// Fills in the content hashes that `pipeline` lacks from this state, so that a run without
    /// indexes passes on the hashes of an earlier run that had them.
    pub fn complete(&self, mut pipeline: Identity) -> Identity {
        pipeline.learn_contents(&self.0.identity);
        pipeline
    }

    /// Joins the states that ranks took at one step of one run. Replicas may repeat rows.
    ///
    /// If the lowest rank was [stopped](State::stopped), others may be at later steps. The result is
    /// at the lowest, and a resume replays from step 0 the lanes that ran ahead. A folder of
    /// checkpoints does better, with their earlier states.
    pub fn merge(states: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut states: Vec<Self> = states.into_iter().collect();
        states.sort_by_key(|state| (state.step(), !state.is_stopped()));
        let mut states = states.into_iter();
        let mut merged = states.next().ok_or_else(|| Error::new("there are no states to merge"))?;
        let all = &mut merged.0;
        for Self(mut one) in states {
            if let Some(difference) = all.differences(&one, all.step).first() {
                return Err(Error::new(format_args!("ranks disagree: one has {difference}")));
            }
            if one.began != all.began || (one.step != all.step && !all.stopped) {
                return Err(Error::new(format_args!(
                    "ranks disagree: one is at step {} of a run from step {}, and one at step {} of a run from step {}",
                    all.step, all.began, one.step, one.began
                )));
            }
            if one.batch != all.batch {
                // A job was started again from the same step, with a phase that changes the batch there.
                let common = (all.batch.checked_mul(one.batch).filter(|&product| product > 0))
                    .map(|product| product / gcd(all.batch as u64, one.batch as u64) as usize)
                    .ok_or_else(|| Error::new("ranks disagree on the batch"))?;
                all.scale_rows(common);
                one.scale_rows(common);
            }
            all.identity.learn_contents(&one.identity);
            // A job that goes on from a checkpoint of version 1 saves over it, rank by rank.
            if all.history.is_none() {
                (all.history, all.identity) = (one.history, one.identity);
            } else if one.history.is_some() && one.history != all.history {
                return Err(Error::new("ranks disagree: they went on from different checkpoints"));
            }
            all.rows.extend(one.rows);
            if one.step == all.step {
                all.lanes.extend(one.lanes);
            }
            all.earlier.extend(one.earlier.into_iter().filter(|(step, _)| *step <= all.step));
        }
        join_rows(&mut all.rows);
        all.lanes.sort_by_key(LaneState::lane);
        all.lanes.dedup();
        all.earlier.sort_by_key(|(step, lane)| (lane.lane(), Reverse(*step)));
        all.earlier.dedup_by_key(|(_, lane)| lane.lane());
        all.earlier.retain(|(_, lane)| {
            all.lanes.binary_search_by_key(&lane.lane(), LaneState::lane).is_err()
        });
        match all.lanes.windows(2).find(|pair| pair[0].lane() == pair[1].lane()) {
            Some(pair) => {
                Err(Error::new(format_args!("replicas disagree on lane {}", pair[0].lane())))
            }
            None => Ok(merged),
        }
    }
}
