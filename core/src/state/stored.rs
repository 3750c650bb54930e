//! The versions of a checkpoint, as bytes and as a serde value.
//!
//! A file is the 8 bytes `FEEDCKPT`, the version as a byte, the fields below in
//! [postcard](https://postcard.jamesmunns.com/wire-format), and the CRC-32 of all that, in 4
//! little-endian bytes. In postcard an integer is a varint, and a list or a string is its length
//! and then its items. An optional value is the byte 0, or 1 and the value.
//!
//! | Field | Type | Meaning |
//! | --- | --- | --- |
//! | seed, batch | integers | The batch is that of step 0, as are the shuffles, samples and fingerprints below |
//! | lanes | integer | 0 if the order does not depend on them |
//! | shuffles | list of strings | Each different shuffle among the sources |
//! | samples | integer | Of all sources |
//! | data, pipeline | integers | Fingerprints, which are only compared |
//! | pack_long | optional | 0 for `split`, 1 for `truncate` or 2 for `drop`, if there is a packer |
//! | contents | list of optional integers | For each source that has had a weight, a hash of all its samples' checksums, if its indexes have them |
//! | settings | list | The phases before `step`, and names for what the fingerprints cover. Each has a name, an optional source, an optional step from which it holds, a string for messages, and a hash that is compared. |
//! | history | optional | The job's fingerprint, a list of the rotated sources, a list of the epochs with a fresh start, a byte, 1 if all ranks share one lane, the step at which version 1 of the order was corrected, or 0, and a byte, 1 if the job began in version 1. A state without it points into version 1 of the order. |
//! | step | integer | The next step |
//! | began | integer | The step at which the run began |
//! | padded | integer | The global rows so far that lay past the end of a finite run |
//! | stopped | a byte, 0 or 1 | Whether a signal ended the run here, so that other ranks may have got further |
//! | batch | integer | The batch at step `began` |
//! | rows | list of (start, end) | The rows of that batch that the state covers |
//! | lane states | list | Empty if no lane skips, mixes or packs |
//! | earlier | list of (step, lane state) | In a merged state, the last earlier state of each lane that ran past `step`. A lane in `rows` with no state starts from step 0, or from the last fresh start. |
//!
//! A lane's state is its number; for each source that has had a weight, a list of the next
//! positions in its streams; a like list of the samples kept; a list of the waiting documents,
//! oldest first, each as (source, epoch, index, the tokens already delivered); how many of the last
//! of those were given back; and a list of what each group's sources, and then each of several
//! groups, have given since the weights changed. That list is empty if it equals the samples kept.
//!
//! As a serde value, a `State` is these fields under the variant `V2`. Version 1, and the variant
//! `V1`, lack `pack_long`, the contents, the settings, the history, the second batch, the tokens
//! delivered and a lane's last two fields.
//!
//! In a folder, a rank's file is `step-000000000017/from-BEGAN.rows-COUNT.HASH.state`, where the
//! hash is docs/order.md's of its rows' starts and ends, in 16 hexadecimal digits. If another run
//! has that name, the hash starts with this run's fingerprint. A rollback adds `.abandoned` to the
//! name. Until the first checkpoint is complete, `started/` holds each rank's state at its start,
//! under the same names.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Identity;
use super::fields::Fields;
use crate::lane::{LaneState, Waiting};
use crate::{Error, Result, SampleId};

const MAGIC: &[u8; 8] = b"FEEDCKPT";
const VERSION: u8 = 2;

#[derive(Serialize, Deserialize)]
pub(super) enum Versioned {
    V1(FieldsV1),
    V2(Fields),
}

impl From<Versioned> for Fields {
    fn from(stored: Versioned) -> Self {
        match stored {
            Versioned::V1(fields) => fields.into(),
            Versioned::V2(fields) => fields,
        }
    }
}

pub(super) fn encode(fields: &Fields) -> Vec<u8> {
    let mut bytes = Vec::from(MAGIC);
    bytes.push(VERSION);
    let mut bytes = postcard::to_extend(fields, bytes).expect("a vector takes any state");
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

pub(super) fn decode(bytes: &[u8]) -> Result<Fields> {
    if !bytes.starts_with(MAGIC) {
        return Err(Error::new("not a feedline checkpoint"));
    }
    let sound = bytes
        .split_last_chunk()
        .filter(|(body, sum)| crc32fast::hash(body) == u32::from_le_bytes(**sum));
    match sound.and_then(|(body, _)| body.get(MAGIC.len()..)) {
            Some([1, fields @ ..]) => parse::<FieldsV1>(fields).map(Fields::from),
            Some([VERSION, fields @ ..]) => parse(fields),
            Some([version, ..]) => Err(Error::new(format_args!(
                "the checkpoint has format version {version}, and this feedline reads up to version {VERSION}"
            ))
            .cure("upgrade feedline")),
            _ => Err(Error::new("the checkpoint is damaged: its checksum is wrong")),
        }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((fields, [])) => Ok(fields),
        _ => Err(Error::new("the checkpoint is malformed")),
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct FieldsV1 {
    identity: IdentityV1,
    step: u64,
    began: u64,
    padded: usize,
    stopped: bool,
    rows: Vec<Range<usize>>,
    lanes: Vec<LaneV1>,
    earlier: Vec<(u64, LaneV1)>,
}

#[derive(Serialize, Deserialize)]
struct IdentityV1 {
    seed: u64,
    batch: usize,
    lanes: usize,
    shuffles: Vec<String>,
    samples: u64,
    data: u64,
    pipeline: u64,
}

#[derive(Serialize, Deserialize)]
struct LaneV1 {
    lane: usize,
    cursors: Vec<u64>,
    kept: Vec<u64>,
    waiting: Vec<SampleId>,
}

impl From<FieldsV1> for Fields {
    fn from(old: FieldsV1) -> Self {
        let IdentityV1 { seed, batch, lanes, shuffles, samples, data, pipeline } = old.identity;
        Self {
            identity: Identity {
                seed,
                batch,
                lanes,
                shuffles,
                samples,
                data,
                pipeline,
                long: None,
                contents: Vec::new(),
                settings: Vec::new(),
            },
            history: None,
            step: old.step,
            began: old.began,
            padded: old.padded,
            stopped: old.stopped,
            batch,
            rows: old.rows,
            lanes: old.lanes.into_iter().map(LaneState::from).collect(),
            earlier: old.earlier.into_iter().map(|(step, lane)| (step, lane.into())).collect(),
        }
    }
}

impl From<LaneV1> for LaneState {
    fn from(LaneV1 { lane, cursors, kept, waiting }: LaneV1) -> Self {
        let waiting = waiting.into_iter().map(|id| Waiting { id, offset: 0 }).collect();
        Self { lane, cursors, kept, waiting, ..Self::default() }
    }
}
