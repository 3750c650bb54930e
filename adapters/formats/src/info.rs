//! What the loader is told of a list of shards.

use feedline_core::Fingerprint;
use feedline_loader::Info;

use crate::index::Signature;
use crate::shard::{Shard, Stored};

struct Part<'a> {
    shard: &'a Shard,
    signature: Signature,
    excluded: &'a [u32],
    bytes: u64,
}

impl<'a> Part<'a> {
    fn new(shard: &'a Shard) -> Self {
        let (signature, bytes) = (shard.summary.signature(), shard.summary.sample_bytes());
        Self { shard, signature, excluded: &shard.excluded, bytes }
    }

    fn samples(&self) -> u64 {
        self.signature.samples.saturating_sub(self.excluded.len() as u64)
    }
}

pub(crate) fn of<'a>(shards: impl Iterator<Item = &'a Shard>) -> Info {
    of_parts(&shards.map(Part::new).collect::<Vec<_>>())
}

/// The shards as version 1 of the order saw them.
pub(crate) fn without_links<'a>(shards: impl Iterator<Item = &'a Shard>) -> Info {
    let part = |shard: &'a Shard| match shard.summary.links.filter(|links| links.count > 0) {
        Some(links) => Part {
            shard,
            signature: links.without,
            excluded: &shard.excluded_without_links,
            bytes: shard.summary.tar_bytes,
        },
        None => Part::new(shard),
    };
    of_parts(&shards.map(part).collect::<Vec<_>>())
}

fn of_parts(parts: &[Part<'_>]) -> Info {
    let fingerprint = parts.iter().fold(Fingerprint::new(), |hash, part| {
        let Signature { samples, entries_hash, probe_hash } = part.signature;
        let hash = hash.word(samples).word(entries_hash).word(probe_hash);
        part.excluded.iter().fold(hash, |hash, &number| hash.word(number.into()))
    });
    let mut info = Info::new(parts.iter().map(Part::samples).sum(), fingerprint)
        .with_bytes(parts.iter().fold(0, |sum, part| part.bytes.saturating_add(sum)))
        .with_parts(parts.iter().map(|part| (part.shard.name.clone(), part.samples())));
    if parts.iter().any(|part| part.shard.summary.gzip) {
        info = info.sequential();
    }
    if parts.iter().any(|part| matches!(part.shard.file, Stored::Remote(_))) {
        info = info.remote();
    }
    info
}
