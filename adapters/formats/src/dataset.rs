//! Shards as one source.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use feedline_core::nemo::ShardSampler;
use feedline_core::{Error, Result, Shuffle};
use feedline_loader::{Info, Recycler, Request, Source, warn};

use crate::pages::Pages;
use crate::sample::Block;
use crate::shard::{Shard, Stored};
use crate::{Sample, Shards, info};

/// Spare buffers never outnumber those that were once in use together, so this is only a backstop.
const SPARE_BLOCKS: usize = 1 << 12;

/// A set of tar shards. Its samples are numbered through the shards in their order, and a sample's
/// key is its shard's name, a slash, and its key there: `shard-003.tar/000417`.
#[derive(Debug)]
pub struct WebDataset {
    pub(crate) shards: Vec<Shard>,
    pub(crate) bytes: u64,
    pub(crate) blocks: Recycler<Block>,
    pub(crate) pages: Pages,
    /// Whether any shard is in a store.
    pub(crate) remote: bool,
    /// The shards in the order in which they are stored, or in NeMo's.
    parts: Vec<usize>,
    /// The first sample of each part, and then the total.
    starts: Vec<u64>,
    in_nemo_order: bool,
    /// What version 1 of the order read, and why, if that was some shards twice.
    read_twice: Option<(Info, String)>,
    pub(crate) warned_of_first_dot: AtomicBool,
}

impl WebDataset {
    /// Opens the shards of a file, a folder, a glob, a brace pattern or a URL. [`Shards`] has more
    /// options.
    pub fn open(shards: impl AsRef<Path>) -> Result<Self> {
        Shards::new([shards]).open()
    }

    pub(crate) fn new(shards: Vec<Shard>, read_twice: Option<(Info, String)>) -> Self {
        let bytes =
            shards.iter().fold(0u64, |sum, shard| sum.saturating_add(shard.summary.tar_bytes));
        let (parts, blocks) = ((0..shards.len()).collect(), Recycler::new(SPARE_BLOCKS));
        let remote = shards.iter().any(|shard| matches!(shard.file, Stored::Remote(_)));
        Self {
            shards,
            bytes,
            blocks,
            pages: Pages::default(),
            remote,
            parts: Vec::new(),
            starts: Vec::new(),
            in_nemo_order: false,
            read_twice,
            warned_of_first_dot: AtomicBool::new(false),
        }
        .with_parts(parts)
    }

    fn with_parts(mut self, parts: Vec<usize>) -> Self {
        self.starts = vec![0];
        for (part, &shard) in parts.iter().enumerate() {
            self.starts.push(self.starts[part] + self.shards[shard].samples());
        }
        Self { parts, ..self }
    }

    /// The number of shards.
    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    /// One rank's shards in the order in which NeMo would read them in its next `passes` passes,
    /// for moving a running job over. It warns if the resume repeats samples.
    ///
    /// The result is that rank's own data: run it unshuffled, which is its default, for one epoch,
    /// with the rank's batch size and `World::single()`.
    pub fn in_nemo_order(self, sampler: &ShardSampler, passes: u64) -> Result<Self> {
        if sampler.shards() != self.shards() {
            let (theirs, ours) = (sampler.shards(), self.shards());
            return Err(Error::new(format!(
                "the sampler is for {theirs} shards, but there are {ours}"
            )));
        }
        sampler.resume_warning().into_iter().for_each(warn);
        let parts = (0..passes).flat_map(|pass| sampler.pass(pass)).collect();
        Ok(Self { in_nemo_order: true, read_twice: None, ..self }.with_parts(parts))
    }

    /// The shard of sample `index`, and its entry there.
    pub(crate) fn place(&self, index: u64) -> Result<(usize, u32)> {
        let part = self.starts.partition_point(|&start| start <= index) - 1;
        let &shard = self
            .parts
            .get(part)
            .ok_or_else(|| Error::new(format!("there is no sample {index}")))?;
        Ok((shard, self.shards[shard].entry_number((index - self.starts[part]) as u32)))
    }
}

impl Source for WebDataset {
    type Sample = Sample;

    fn info(&self) -> Info {
        let shards = || self.parts.iter().map(|&shard| &self.shards[shard]);
        let ordered =
            |info: Info| if self.in_nemo_order { info.with_shuffle(Shuffle::None) } else { info };
        let misread = self.read_twice.clone().or_else(|| {
            let linked = shards().find(|shard| shard.summary.link_count() > 0)?;
            Some((
                info::without_links(shards()),
                format!("it left out the links in {}", linked.name),
            ))
        });
        let info = ordered(info::of(shards()));
        match misread {
            Some((then, fault)) => info.misread_as(ordered(then), fault),
            None => info,
        }
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<Sample>) -> Result<()> {
        self.read_samples(request, out)
    }

    fn key(&self, _index: u64, sample: &Sample, out: &mut String) {
        out.push_str(&self.shards[sample.shard()].name);
        out.push('/');
        out.push_str(sample.key());
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        let mut indices = Vec::new();
        for (&shard, start) in self.parts.iter().zip(&self.starts) {
            let shard = &self.shards[shard];
            let Some(key) = key.strip_prefix(&shard.name).and_then(|key| key.strip_prefix('/'))
            else {
                continue;
            };
            for (number, _) in shard.find(&[key])? {
                if let Err(excluded) = shard.excluded.binary_search(&number) {
                    indices.push(start + u64::from(number) - excluded as u64);
                }
            }
        }
        Ok(indices)
    }
}
