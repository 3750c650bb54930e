//! The versions of a checkpoint, as bytes and as a serde value. docs/formats.md specifies them.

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
