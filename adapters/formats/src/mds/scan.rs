//! A shard starts with the number of its samples, and then each one's offset and the last one's end.
//! Each of these takes 4 bytes.

use std::io::Read;

use feedline_core::{Error, Result};

use super::hash::Verifier;
use super::index::{Shard, ShardFile};
use crate::Scanner;
use crate::stream::{UNFINISHED, read_error};

/// Whether a compression, such as `zstd:7`, can be read.
pub(super) fn is_readable(compression: &str) -> bool {
    matches!(compression.split(':').next(), Some("zstd" | "gz"))
}

pub(super) fn scan(listed: &ShardFile, file: &mut Scanner<'_>) -> Result<()> {
    let shard = &*listed.shard;
    let zip = shard.zip.as_ref().filter(|_| listed.is_compressed);
    if let Some((compression, _)) = zip
        && !is_readable(compression)
    {
        return Err(Error::new(format!("its compression is {compression}, and not zstd or gz"))
            .cure("decompress the shards, and leave them beside index.json"));
    }
    check_size("has", file.blob().size()?, zip.map_or(shard.raw.bytes, |zip| zip.1.bytes))?;
    let header_bytes = 4 * (u64::from(shard.samples) + 2);
    if header_bytes > shard.raw.bytes || shard.raw.bytes > u32::MAX.into() {
        let Shard { samples, raw, .. } = shard;
        return Err(Error::new(format!("no shard has {samples} samples in {} bytes", raw.bytes)));
    }
    let header = match (zip, Verifier::new(&shard.raw.hashes)?) {
        (None, None) => file.blob().read(std::iter::once(0..header_bytes))?,
        (_, verifier) => read_all(listed, file, header_bytes, verifier)?,
    };

    let mut words = header.as_chunks().0.iter().map(|&word| u64::from(u32::from_le_bytes(word)));
    let (samples, mut start) = (words.next().unwrap_or(0), words.next().unwrap_or(0));
    if samples != u64::from(shard.samples) {
        let promised = shard.samples;
        return Err(Error::new(format!(
            "it has {samples} samples, but index.json says {promised}"
        )));
    }
    let damaged = || Error::new("its offsets are damaged").cure("fetch it again");
    for end in words {
        if start < header_bytes || end <= start {
            return Err(damaged());
        }
        file.record(std::mem::replace(&mut start, end)..end);
    }
    if start == shard.raw.bytes { Ok(()) } else { Err(damaged()) }
}

fn check_size(verb: &str, size: u64, promised: u64) -> Result<()> {
    if size == promised {
        return Ok(());
    }
    let error = Error::new(format!("it {verb} {size} bytes, but index.json says {promised}"));
    Err(error.cure(if size < promised { UNFINISHED } else { "fetch both again" }))
}

/// Reads the whole shard to check its plain size and its hash, and gives its header.
fn read_all(
    listed: &ShardFile,
    file: &mut Scanner<'_>,
    header_bytes: u64,
    mut verifier: Option<Verifier<'_>>,
) -> Result<Vec<u8>> {
    // A plain shard's number of samples may look like the magic number of a compression.
    let mut input = if listed.is_compressed { file.stream()? } else { file.stored()? };
    let mut header = Vec::new();
    (&mut input).take(header_bytes).read_to_end(&mut header).map_err(read_error)?;
    let mut update = |bytes: &[u8]| verifier.iter_mut().for_each(|it| it.update(bytes));
    update(&header);
    let (mut size, promised) = (header.len() as u64, listed.shard.raw.bytes);
    loop {
        let buffer = input.fill_buf().map_err(read_error)?;
        let len = buffer.len();
        if len == 0 {
            break;
        }
        update(buffer);
        input.consume(len);
        size += len as u64;
        if size > promised {
            return check_size("inflates to at least", size, promised).map(|()| header);
        }
    }
    check_size("inflates to", size, promised)?;
    verifier.map_or(Ok(()), Verifier::finish).map(|()| header)
}
