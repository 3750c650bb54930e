//! The bytes of a snapshot.
//!
//! `step-000000000500.snapshot` holds these in order, little-endian. A newer version is refused.
//!
//! | Bytes | Contents |
//! | --- | --- |
//! | 8 | `FEEDBURN` |
//! | 1 | The version, 1 |
//! | 8 | The number of finished steps |
//! | 6 x 8 | The length of each part |
//! | The parts | The loader's checkpoint; the monitor's state as JSON, or `null`; the model, the optimizer and the scheduler, each as burnpack; the bytes of `with_extra` |
//! | 4 | The CRC-32 of all before it |

use std::io::{self, Read, Write};

use burn::tensor::Bytes;
use feedline_core::{Error, Result, State};

use super::Snapshot;
use crate::Position;

const MAGIC: &[u8; 8] = b"FEEDBURN";
const VERSION: u8 = 1;
const PARTS: usize = 6;

impl Snapshot {
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let state = self.position.state.to_bytes();
        let monitor = serde_json::to_vec(&self.monitor)?;
        let Self { model, optimizer, scheduler, extra, .. } = self;
        write(out, self.step(), [&state, &monitor, model, optimizer, scheduler, extra])
    }

    /// The inner error says how the bytes are damaged. The outer one is for intact bytes that this
    /// version cannot read.
    pub(super) fn read(bytes: &[u8]) -> Result<Result<Self, &'static str>> {
        let body = match unseal(bytes) {
            Ok(body) => body,
            Err(damage) => return Ok(Err(damage)),
        };
        let (step, [state, monitor, records @ .., extra]) = split(body)?;
        let [model, optimizer, scheduler] =
            records.map(|record| Bytes::from_bytes_vec(record.to_vec()).shared());
        let position = Position { step, state: State::from_bytes(state)? };
        let monitor = serde_json::from_slice(monitor).map_err(Error::other)?;
        Ok(Ok(Self {
            position,
            model,
            optimizer,
            scheduler,
            monitor,
            extra: extra.into(),
            lineage: None,
        }))
    }
}

/// The loader's state in a snapshot, without reading the rest. It has a checksum of its own.
pub(super) fn read_state(mut file: impl Read) -> Option<State> {
    let (mut head, mut state) = ([0; MAGIC.len() + 1 + 8 * (1 + PARTS)], Vec::new());
    file.read_exact(&mut head).ok()?;
    let words = head.strip_prefix(MAGIC)?.strip_prefix(&[VERSION])?;
    file.take(u64::from_le_bytes(words.as_chunks().0[1])).read_to_end(&mut state).ok()?;
    State::from_bytes(&state).ok()
}

fn write(out: &mut dyn Write, step: u64, parts: [&[u8]; PARTS]) -> io::Result<()> {
    let mut head = [&MAGIC[..], &[VERSION], &step.to_le_bytes()].concat();
    head.extend(parts.iter().flat_map(|part| (part.len() as u64).to_le_bytes()));
    let mut sum = crc32fast::Hasher::new();
    for bytes in [&head[..]].into_iter().chain(parts) {
        sum.update(bytes);
        out.write_all(bytes)?;
    }
    out.write_all(&sum.finalize().to_le_bytes())
}

/// What lies between the magic and the checksum.
fn unseal(bytes: &[u8]) -> Result<&[u8], &'static str> {
    let (sealed, sum) = bytes.split_last_chunk().ok_or("it is cut short")?;
    let body = sealed.strip_prefix(MAGIC).ok_or("it does not start as a snapshot does")?;
    (crc32fast::hash(sealed) == u32::from_le_bytes(*sum))
        .then_some(body)
        .ok_or("its checksum is wrong")
}

fn split(mut body: &[u8]) -> Result<(u64, [&[u8]; PARTS])> {
    let malformed = || Error::new("the snapshot is malformed");
    let version = *body.split_off_first().ok_or_else(malformed)?;
    if version != VERSION {
        return Err(Error::new(format!(
            "the snapshot has format version {version}, and this feedline reads version {VERSION}"
        ))
        .cure("upgrade feedline"));
    }
    let head = body.split_off(..8 * (1 + PARTS)).ok_or_else(malformed)?;
    let word = |at: usize| u64::from_le_bytes(head.as_chunks().0[at]);
    let mut parts = [&[][..]; PARTS];
    for (at, part) in parts.iter_mut().enumerate() {
        let len = usize::try_from(word(1 + at)).map_err(|_| malformed())?;
        *part = body.split_off(..len).ok_or_else(malformed)?;
    }
    body.is_empty().then_some((word(0), parts)).ok_or_else(malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECES: [&[u8]; PARTS] = [b"s", b"null", b"mm", b"", b"l", b"x"];
    const FILE: &[u8] = b"FEEDBURN\x01\x2c\x01\0\0\0\0\0\0\
        \x01\0\0\0\0\0\0\0\x04\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\
        \x01\0\0\0\0\0\0\0snullmmlx\x28\x83\x14\x59";

    #[test]
    fn version_1_has_these_bytes() {
        let mut written = Vec::new();
        write(&mut written, 300, PIECES).unwrap();
        assert_eq!(written, FILE);
        assert_eq!(split(unseal(FILE).unwrap()).unwrap(), (300, PIECES));
    }

    #[test]
    fn any_cut_or_changed_byte_is_damage() {
        for at in 0..FILE.len() {
            let mut changed = FILE.to_vec();
            changed[at] ^= 0x10;
            assert!(unseal(&changed).is_err() && unseal(&FILE[..at]).is_err(), "byte {at}");
        }
    }

    #[test]
    fn a_newer_version_or_a_false_length_is_refused() {
        let changed = |at: usize, byte: u8| {
            let mut body = unseal(FILE).unwrap().to_vec();
            body[at] = byte;
            split(&body).unwrap_err().to_string()
        };
        assert!(changed(0, 2).contains("format version 2"));
        assert!(changed(16, 0xff).contains("malformed") && changed(9, 0).contains("malformed"));
    }
}
