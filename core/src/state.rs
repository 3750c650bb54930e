//! Where a run is, and the bytes of a checkpoint. docs/formats.md specifies them.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use crate::lane::LaneState;
use crate::{Error, Fingerprint, Layout, Order, Result, Shuffle, join_rows};

const MAGIC: &[u8; 8] = b"FEEDCKPT";
/// Also the version of the order that the state points into.
const VERSION: u8 = 1;

/// What an order depends on. A [`State`] resumes only a pipeline with the same identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    seed: u64,
    batch: usize,
    /// 0 where the order does not depend on the lanes.
    lanes: usize,
    /// Each different shuffle among the sources.
    shuffles: Vec<String>,
    samples: u64,
    data: u64,
    pipeline: u64,
}

impl Identity {
    /// The identity of a pipeline with no source yet. `pipeline` covers its mix, filters and packer.
    pub fn new(seed: u64, layout: Layout, pipeline: Fingerprint) -> Self {
        let (batch, pipeline) = (layout.batch(), pipeline.finish());
        Self { seed, batch, lanes: 0, shuffles: Vec::new(), samples: 0, data: 0, pipeline }
    }

    /// Adds a source: its order, and a fingerprint of its data.
    #[must_use]
    pub fn source(mut self, order: &Order, data: Fingerprint) -> Self {
        let shuffle = order.shuffle();
        if !self.shuffles.iter().any(|name| name == shuffle.name()) {
            self.shuffles.push(shuffle.name().into());
        }
        let mut pipeline = Fingerprint::new().word(self.pipeline).bytes(shuffle.name().as_bytes());
        if shuffle == Shuffle::Window {
            self.lanes = order.layout().lanes();
            pipeline = pipeline.word(order.window_samples());
        }
        self.pipeline = pipeline.finish();
        self.samples = self.samples.saturating_add(order.samples());
        self.data = data.word(order.samples()).word(self.data).finish();
        self
    }

    /// Says that lanes carry state of their own, so that their number matters.
    #[must_use]
    pub fn stateful_lanes(self, layout: Layout) -> Self {
        Self { lanes: layout.lanes(), ..self }
    }

    /// A hash of all but the lanes.
    pub fn fingerprint(&self) -> u64 {
        let hash = Fingerprint::new().word(self.seed).word(self.batch as u64);
        hash.word(self.data).word(self.pipeline).finish()
    }

    /// What differs between a saved identity and `now`, a phrase each.
    fn differences(&self, now: &Self) -> Vec<String> {
        let mut found = Vec::new();
        let mut compare = |what: &str, then: String, now: String| {
            if then != now {
                found.push(format!("{what} {then}, not {now}"));
            }
        };
        compare("seed", format!("{}", self.seed), format!("{}", now.seed));
        compare("batch size", format!("{}", self.batch), format!("{}", now.batch));
        compare("shuffle", self.shuffles.join(" and "), now.shuffles.join(" and "));
        if self.lanes != 0 && now.lanes != 0 {
            compare("lanes", format!("{}", self.lanes), format!("{}", now.lanes));
        }
        if self.samples != now.samples {
            found.push(format!("other data ({} samples, not {})", self.samples, now.samples));
        } else if self.data != now.data {
            found.push("other data (as many samples, but other contents)".into());
        }
        if found.is_empty() && self.pipeline != now.pipeline {
            found.push("another pipeline (its weights, filters, packing or block size)".into());
        }
        found
    }
}

/// Where a run is: what it has consumed, never what it has prefetched, and no sample data.
///
/// A rank's state covers its own rows; [`State::merge`] joins the ranks' states into one that any
/// world size can resume. Store it with any serde format, or as [`State::to_bytes`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State(Versioned);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Versioned {
    V1(Fields),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Fields {
    identity: Identity,
    step: u64,
    began: u64,
    /// The rows of the last step that lay past the end of a finite run.
    padded: usize,
    /// Whether a signal ended the run here, so that other ranks may have got further.
    stopped: bool,
    rows: Vec<Range<usize>>,
    lanes: Vec<LaneState>,
    /// The lanes that ran past `step`: each one's last earlier state, and the step of that.
    earlier: Vec<(u64, LaneState)>,
}

impl State {
    /// The state of the host that takes `rows`, before `step` of a run that began at step `began`.
    pub fn new(identity: Identity, began: u64, step: u64, rows: Vec<Range<usize>>) -> Self {
        let (padded, stopped, lanes, earlier) = Default::default();
        Self(Versioned::V1(Fields { identity, step, began, padded, stopped, rows, lanes, earlier }))
    }

    /// Adds the states of the host's lanes.
    #[must_use]
    pub fn with_lanes(mut self, lanes: Vec<LaneState>) -> Self {
        self.fields_mut().lanes = lanes;
        self
    }

    /// Says that the last step had `rows` global rows past the end of a finite run.
    #[must_use]
    pub fn with_padding(mut self, rows: usize) -> Self {
        self.fields_mut().padded = rows;
        self
    }

    /// Says that a signal ended the run here. [`State::merge`] then takes ranks that got further.
    #[must_use]
    pub fn stopped(mut self) -> Self {
        self.fields_mut().stopped = true;
        self
    }

    /// Takes from an earlier state of the same pipeline the lanes that this one lacks, so that they
    /// are replayed from there and not from step 0. Any other state changes nothing.
    #[doc(hidden)]
    #[must_use]
    pub fn with_earlier(mut self, earlier: &Self) -> Self {
        let (own, then) = (self.fields(), earlier.fields());
        if then.step > own.step || !then.identity.differences(&own.identity).is_empty() {
            return self;
        }
        for lane in &then.lanes {
            if self.lane(lane.lane()).is_none_or(|(step, _)| step < then.step) {
                let known = &mut self.fields_mut().earlier;
                known.retain(|(_, other)| other.lane() != lane.lane());
                known.push((then.step, lane.clone()));
            }
        }
        self
    }

    fn fields(&self) -> &Fields {
        let Versioned::V1(fields) = &self.0;
        fields
    }

    fn fields_mut(&mut self) -> &mut Fields {
        let Versioned::V1(fields) = &mut self.0;
        fields
    }

    /// The next step, which is also the number of finished steps.
    pub fn step(&self) -> u64 {
        self.fields().step
    }

    /// The step at which the run that made this state began.
    pub fn began(&self) -> u64 {
        self.fields().began
    }

    /// The rows of the global batch.
    pub fn batch(&self) -> usize {
        self.fields().identity.batch
    }

    /// The [`Identity::fingerprint`] of the run.
    pub fn fingerprint(&self) -> u64 {
        self.fields().identity.fingerprint()
    }

    /// The settings and data in which this state's run differs from `other`'s, a phrase each.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        self.fields().identity.differences(&other.fields().identity)
    }

    /// The rows that this state covers.
    pub fn rows(&self) -> &[Range<usize>] {
        &self.fields().rows
    }

    /// The rows of the last step that lay past the end of a finite run.
    pub fn padding(&self) -> usize {
        self.fields().padded
    }

    /// The lanes' states. A pipeline that never skips, mixes or packs has none.
    pub fn lanes(&self) -> &[LaneState] {
        &self.fields().lanes
    }

    /// The latest that is known of lane `number`, and the step at which it was so.
    #[doc(hidden)]
    pub fn lane(&self, number: usize) -> Option<(u64, &LaneState)> {
        let Fields { step, lanes, earlier, .. } = self.fields();
        let known = lanes.iter().map(|lane| (*step, lane));
        let earlier = earlier.iter().map(|(step, lane)| (*step, lane));
        known.chain(earlier).find(|(at, lane)| lane.lane() == number && at <= step)
    }

    /// Whether some lanes ran past this step, and no earlier state of theirs is known.
    #[doc(hidden)]
    pub fn lacks_lanes(&self) -> bool {
        let Fields { identity, lanes, earlier, .. } = self.fields();
        !lanes.is_empty() && lanes.len() + earlier.len() < identity.lanes
    }

    /// Whether a signal ended the run here.
    pub fn is_stopped(&self) -> bool {
        self.fields().stopped
    }

    /// Whether the state covers every row of the global batch.
    pub fn is_complete(&self) -> bool {
        matches!(self.rows(), [rows] if *rows == (0..self.batch()))
    }

    /// Refuses a pipeline that would not go on with the same order, naming what differs.
    pub fn check(&self, pipeline: &Identity) -> Result<()> {
        match self.fields().identity.differences(pipeline).join("; ") {
            found if found.is_empty() => Ok(()),
            found => Err(Error::new(format_args!("the checkpoint was saved with {found}")).cure(
                format_args!(
                    "resume with the settings and data of that run, or start a new order from step {}",
                    self.step()
                ),
            )),
        }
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
        let all = merged.fields_mut();
        for Self(Versioned::V1(one)) in states {
            if let Some(difference) = all.identity.differences(&one.identity).first() {
                return Err(Error::new(format_args!("ranks disagree: one has {difference}")));
            }
            if one.began != all.began || (one.step != all.step && !all.stopped) {
                return Err(Error::new(format_args!(
                    "ranks disagree: one is at step {} of a run from step {}, and one at step {} of a run from step {}",
                    all.step, all.began, one.step, one.began
                )));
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

    /// The bytes of a checkpoint file: versioned and checksummed.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::from(MAGIC);
        bytes.push(VERSION);
        let mut bytes =
            postcard::to_extend(self.fields(), bytes).expect("a vector takes any state");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads what [`State::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if !bytes.starts_with(MAGIC) {
            return Err(Error::new("not a feedline checkpoint"));
        }
        let sound = bytes
            .split_last_chunk()
            .filter(|(body, sum)| crc32fast::hash(body) == u32::from_le_bytes(**sum));
        match sound.and_then(|(body, _)| body.get(MAGIC.len()..)) {
            Some([VERSION, fields @ ..]) => match postcard::take_from_bytes(fields) {
                Ok((fields, [])) => Ok(Self(Versioned::V1(fields))),
                _ => Err(Error::new("the checkpoint is malformed")),
            },
            Some([version, ..]) => Err(Error::new(format_args!(
                "the checkpoint has format version {version}, and this feedline reads version {VERSION}"
            ))
            .cure("upgrade feedline")),
            _ => Err(Error::new("the checkpoint is damaged: its checksum is wrong")),
        }
    }
}
