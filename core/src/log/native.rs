//! feedline's own log: postcard frames with checksums.
//!
//! A file is the 7 bytes `FEEDLOG`, a version byte, then frames. A newer version is refused. A run
//! that splits documents or has phases writes version 2, which starts with variant 2. Any other
//! writes version 1.
//!
//! | Bytes of a frame | Content |
//! | --- | --- |
//! | 4 | The payload's length, little-endian |
//! | 4 | That length with every bit inverted, so that damage is not taken for a torn end |
//! | 4 | The payload's CRC-32 (IEEE), little-endian |
//! | length | The payload, in [postcard](https://postcard.jamesmunns.com/wire-format)'s wire format |
//!
//! The payload is an enum. Variant 0, the run, comes first:
//!
//! | Field | Type | Meaning |
//! | --- | --- | --- |
//! | `rank`, `ranks` | u32 | The process, and the world size |
//! | `batch` | u64 | Rows of the global batch at `first_step` |
//! | `rows` | list of (u64, u64) | The half-open row ranges that it takes; empty for its equal share |
//! | `first_step`, `seed` | u64 | |
//! | `shuffle` | string | `full`, `window` or `none` |
//! | `fingerprint` | u64 | Of the pipeline and the data |
//! | `training`, `filtered` | bool | `filtered`: samples may be left out on purpose |
//! | `sources` | list | Each a name, a u64 size, an f64 weight (its largest in any phase) and a list of (shard name, u64 size). The shards are left out past 256 KiB |
//!
//! Variant 2 has those fields, and then:
//!
//! | Field | Type | Meaning |
//! | --- | --- | --- |
//! | `pieces` | enum | 0, `whole`; or a sample is listed once for each piece: 1, `consecutive`, if all but the last are in consecutive rows of their lane; 2, `scattered` |
//! | `phases` | list | From step 0, or none. Each has the u64s `from_step`, `batch` and `skip`, and `shares`: a list of (u32 source, f64 share). |
//!
//! The audit counts a split document once in each epoch. A piece is a repeat if its step has too
//! few rows for it, or if pieces are consecutive and it follows its document's last.
//!
//! Variant 1 is a step: its u64 number, below 2^63, and a list of u64 words for its samples,
//! without padding. Each step starts in source 0, epoch 0.
//!
//! | Word | Meaning |
//! | --- | --- |
//! | 2i | The sample at place i of the source's storage order |
//! | 1 | The next two words are a new source and epoch |
//! | 2k + 1, for k > 0 | The k samples stored after the previous one |
//!
//! Step 3 with samples 5, 6 and 7 of epoch 0 and sample 200 of epoch 1 has the payload `01 03 06 0a
//! 05 01 00 01 90 03`.

use alloc::format;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::details::Details;
use super::{Header, KeyList, MAX_RECORD_BYTES, MAX_STEP_SAMPLES};
use crate::{Error, Result, SampleId};

pub(super) const MAGIC: &[u8; 7] = b"FEEDLOG";
const VERSION: u8 = 2;
/// A frame starts with its payload's length, that length inverted, and the payload's CRC-32.
const FRAME_HEAD: usize = 12;
/// Steps are below this in every kind of log.
const STEPS: u64 = 1 << 63;
/// The word before a new source and epoch. Other odd words are runs, and even ones are indices.
const SWITCH: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) enum Frame<R, W> {
    Header(R),
    Step { step: u64, words: W },
    DetailedHeader(R, Details),
}

type OwnedFrame = Frame<Header, Vec<u64>>;

/// Turns a run and its steps into the bytes of a native log.
#[derive(Debug)]
pub struct NativeEncoder {
    words: Vec<u64>,
}

impl NativeEncoder {
    /// Appends the start of a log to `out`.
    pub fn start(run: &Header, out: &mut Vec<u8>) -> Result<Self> {
        out.extend_from_slice(MAGIC);
        out.push(version_of(run));
        match version_of(run) {
            1 => push_frame(&Frame::Header(run), out)?,
            _ => push_frame(&Frame::DetailedHeader(run, run.details.clone()), out)?,
        }
        Ok(Self { words: Vec::new() })
    }

    /// Appends to `out` the samples that were delivered at `step`.
    pub fn step(&mut self, step: u64, samples: &[SampleId], out: &mut Vec<u8>) -> Result<()> {
        to_words(step, samples, &mut self.words)?;
        push_frame(&Frame::Step { step, words: &self.words }, out)
    }
}

pub(super) fn version_of(run: &Header) -> u8 {
    if run.details == Details::default() { 1 } else { VERSION }
}

pub(super) fn check_version(version: u64) -> Result<()> {
    if (1..=VERSION.into()).contains(&version) {
        return Ok(());
    }
    let message =
        format!("the log has format version {version}, and this feedline reads up to {VERSION}");
    Err(Error::new(message).cure("use a newer feedline"))
}

/// Replaces `words` with those that stand for the samples of `step`.
pub(super) fn to_words(step: u64, samples: &[SampleId], words: &mut Vec<u64>) -> Result<()> {
    if step >= STEPS {
        return Err(step_too_large());
    }
    if samples.len() > MAX_STEP_SAMPLES {
        return Err(too_many_samples());
    }
    words.clear();
    let (mut pass, mut rest) = ((0, 0), samples);
    while let [first, others @ ..] = rest {
        if first.index >> 63 != 0 {
            return Err(Error::new(format!("sample {} is beyond 2^63", first.index)));
        }
        if (first.source, first.epoch) != pass {
            pass = (first.source, first.epoch);
            words.extend([SWITCH, first.source.into(), first.epoch]);
        }
        words.push(first.index << 1);
        let run = run_after(*first, others);
        if run > 0 {
            words.push((run as u64) << 1 | 1);
        }
        rest = &others[run..];
    }
    Ok(())
}

/// Replaces `keys` with the samples that `words` stand for.
pub(super) fn from_words(words: &[u64], keys: &mut KeyList) -> Result<()> {
    let malformed = || Error::new("the list of samples is malformed");
    keys.clear();
    let (mut source, mut epoch, mut next) = (0, 0, None);
    let mut words = words.iter().copied();
    while let Some(word) = words.next() {
        if word == SWITCH {
            source = words.next().and_then(|word| word.try_into().ok()).ok_or_else(malformed)?;
            epoch = words.next().ok_or_else(malformed)?;
            next = None;
            continue;
        }
        let (first, count) =
            if word & 1 == 0 { (word >> 1, 1) } else { (next.ok_or_else(malformed)?, word >> 1) };
        if count > (MAX_STEP_SAMPLES - keys.len()) as u64 {
            return Err(too_many_samples());
        }
        if first + count > 1 << 63 {
            return Err(malformed());
        }
        (first..first + count).for_each(|index| keys.push_id(SampleId { source, epoch, index }));
        next = Some(first + count);
    }
    Ok(())
}

/// How many of `others` follow `first` in storage order.
fn run_after(first: SampleId, others: &[SampleId]) -> usize {
    let differs = |id: &SampleId, place: usize| {
        u64::from(id.source ^ first.source)
            | (id.epoch ^ first.epoch)
            | (id.index ^ (first.index + 1 + place as u64))
    };
    if others.first().is_none_or(|next| differs(next, 0) != 0) {
        return 0;
    }
    // Whole blocks are compared without a branch, since click logs pass at 10^8 rows a second.
    let mut run = 0;
    for block in others.as_chunks::<16>().0 {
        if block.iter().enumerate().fold(0, |any, (at, id)| any | differs(id, run + at)) != 0 {
            break;
        }
        run += block.len();
    }
    (run..others.len()).find(|&place| differs(&others[place], place) != 0).unwrap_or(others.len())
}

fn push_frame(frame: &Frame<&Header, &[u64]>, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    out.extend_from_slice(&[0; FRAME_HEAD]);
    *out = postcard::to_extend(frame, core::mem::take(out)).map_err(Error::new)?;
    let (head, payload) = out[start..].split_at_mut(FRAME_HEAD);
    if payload.len() > MAX_RECORD_BYTES {
        out.truncate(start);
        return Err(Error::new(format!("a frame is over {} MiB", MAX_RECORD_BYTES >> 20)));
    }
    let length = payload.len() as u32;
    let fields = [length, !length, crc32fast::hash(payload)];
    head.copy_from_slice(fields.map(u32::to_le_bytes).as_flattened());
    Ok(())
}

/// The frame at the start of `bytes` and its size, or `None` if only a part of it is there.
pub(super) fn read_frame(bytes: &[u8]) -> Result<Option<(OwnedFrame, usize)>> {
    let Some((head, rest)) = bytes.split_first_chunk::<FRAME_HEAD>() else { return Ok(None) };
    let [length, inverse, crc] = [0, 1, 2].map(|at| u32::from_le_bytes(head.as_chunks().0[at]));
    if length != !inverse || length as usize > MAX_RECORD_BYTES {
        return Err(Error::new("the frame's length is damaged"));
    }
    let Some(payload) = rest.get(..length as usize) else { return Ok(None) };
    if crc32fast::hash(payload) != crc {
        return Err(Error::new("the frame does not match its checksum"));
    }
    match postcard::take_from_bytes(payload) {
        Ok((Frame::Step { step: STEPS.., .. }, _)) => Err(step_too_large()),
        Ok((frame, [])) => Ok(Some((frame, FRAME_HEAD + payload.len()))),
        _ => Err(Error::new("the frame is malformed")),
    }
}

pub(super) fn too_many_samples() -> Error {
    Error::new(format!("a step has more than {MAX_STEP_SAMPLES} samples on one rank"))
}

fn step_too_large() -> Error {
    Error::new("a step's number is 2^63 or more")
}
