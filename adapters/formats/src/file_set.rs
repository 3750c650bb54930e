//! Files of one format, as one source.

use std::sync::Arc;

use feedline_core::nemo::ShardSampler;
use feedline_core::{Error, Fingerprint, Result, Shuffle};
use feedline_loader::{Arrays, Example, Info, Request, Source, warn};

use crate::access;
use crate::chunks::rows::collate;
use crate::chunks::settings::Chunks;
use crate::columns::Columns;
use crate::format::{Columnar, Format, Part};
use crate::read::files::Files;
use crate::read::{chunks, groups, members, ranges, rows};
use crate::sample::{Block, Sample};
use crate::scanner::Records;
use crate::shard::Shard;
use crate::table::StoredRows;

/// Files of one [`Format`], with any record at hand in one read. [`Shards`](crate::Shards) opens one.
///
/// Its samples are numbered through the files in their order. A sample's key is its file's name, a
/// slash, and its key or number there: `shard-003.tar/000417`.
#[derive(Debug)]
pub struct FileSet {
    files: Files,
    /// The shards in the order in which they are stored, or in NeMo's.
    parts: Vec<usize>,
    /// The first sample of each part, and then the total.
    starts: Vec<u64>,
    info: Info,
}

impl FileSet {
    /// `read_twice` is what version 1 of the order read, and why, if that was some shards twice.
    pub(crate) fn new(files: Files, read_twice: Option<(Info, String)>) -> Self {
        let parts = (0..files.shards.len()).collect();
        Self::with_parts(files, parts, read_twice, None)
    }

    fn with_parts(
        files: Files,
        parts: Vec<usize>,
        read_twice: Option<(Info, String)>,
        shuffle: Option<Shuffle>,
    ) -> Self {
        let shards = || parts.iter().map(|&shard| &files.shards[shard]);
        let describe = |part: fn(&Shard) -> Part<'_>| {
            let info = files.format.describe(&shards().map(part).collect::<Vec<_>>());
            match shuffle {
                Some(shuffle) => info.with_shuffle(shuffle),
                None => info,
            }
        };
        let mut info =
            access::describe(describe(Shard::part), &shards().collect::<Vec<_>>(), files.is_held);
        let linked = shards().find(|shard| shard.summary.without_links.is_some());
        let without_links = |shard: &Shard| {
            (
                describe(Shard::part_without_links),
                format!("it left out the links in {}", shard.name),
            )
        };
        if let Some((then, fault)) = read_twice.or_else(|| linked.map(without_links)) {
            info = info.misread_as(then, fault);
        }
        let add = |hash: Fingerprint, shard: &Shard| Some(hash.word(shard.summary.contents?));
        if let Some(contents) = shards().try_fold(Fingerprint::new(), add) {
            info = info.with_contents(contents.finish());
        }
        if files.format.columnar().is_some() {
            info = info.columnar();
        }
        let mut starts = vec![0u64];
        for (part, (_, samples)) in info.parts().iter().enumerate() {
            starts.push(starts[part].saturating_add(*samples));
        }
        Self { files, parts, starts, info }
    }

    /// The format of its files.
    pub fn format(&self) -> &Arc<dyn Format> {
        &self.files.format
    }

    /// A sample's values, unless its fields are to be decoded by their endings. Those that were
    /// not among [`Shards::columns`](crate::Shards::columns) may be left out.
    #[inline]
    pub fn decode(&self, sample: &Sample) -> Option<Result<Example>> {
        self.files.shards[sample.shard()].format.decode(sample, self.columns())
    }

    /// The fields that are wanted.
    pub fn columns(&self) -> &Columns {
        &self.files.schema.columns
    }

    /// Whether [`FileSet::collate`] takes the samples of `other`.
    pub fn can_collate(&self, other: &Self) -> bool {
        let (own, other) = (self.format(), other.format());
        match own.chunks() {
            Some(_) => other.chunks().is_some(),
            None => own.columnar().is_some() && own.name() == other.name(),
        }
    }

    /// Writes a batch from samples that are not decoded, as [`Source::fill`] would. `None` is
    /// padding.
    pub fn collate(&self, samples: &[Option<&Sample>], out: &mut Arrays) -> Result<()> {
        match self.format().chunks() {
            Some(chunks) => collate(chunks.length, samples, out),
            None => self.columnar()?.collate(samples, out),
        }
    }

    fn columnar(&self) -> Result<&dyn Columnar> {
        self.format().columnar().ok_or_else(|| Error::new("the format does not write batches"))
    }

    /// The number of files.
    pub fn shards(&self) -> usize {
        self.files.shards.len()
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
        if let Some(warning) = sampler.resume_warning() {
            warn(warning);
        }
        let parts = (0..passes).flat_map(|pass| sampler.pass(pass)).collect();
        Ok(Self::with_parts(self.files, parts, None, Some(Shuffle::None)))
    }

    /// The part that holds sample `index`.
    #[inline]
    fn part_of(&self, index: u64) -> Result<usize> {
        let part = self.starts.partition_point(|&start| start <= index) - 1;
        (part < self.parts.len())
            .then_some(part)
            .ok_or_else(|| Error::new(format!("there is no sample {index}")))
    }

    /// The number of each sample's shard, and of its record there.
    fn places(&self, indices: &[u64]) -> Result<Vec<(usize, u64)>> {
        let mut places = Vec::with_capacity(indices.len());
        for &index in indices {
            let part = self.part_of(index)?;
            let shard = self.parts[part];
            places.push((shard, self.files.shards[shard].record(index - self.starts[part])));
        }
        Ok(places)
    }

    /// Lends the stored rows of a request to `take`, if the files are [`Table`](crate::Table)s.
    pub fn read_rows<R>(
        &self,
        request: &mut Request<'_>,
        take: impl FnOnce(&[StoredRows<'_>]) -> Result<R>,
    ) -> Result<R> {
        let (mut runs, mut rest) = (Vec::new(), request.indices());
        while let Some(&index) = rest.first() {
            let part = self.part_of(index)?;
            let (first, last) = (self.starts[part], self.starts[part + 1] - 1);
            // The top bit is set for an index outside the part. A loop that cannot stop early is
            // vector code, and most requests lie in one part.
            let outside = |index: &u64| index.wrapping_sub(first) | last.wrapping_sub(*index);
            let count = match runs.is_empty()
                && rest.iter().fold(0, |any, it| any | outside(it)) >> 63 == 0
            {
                true => rest.len(),
                false => rest.iter().take_while(|index| outside(index) >> 63 == 0).count(),
            };
            let (shard, indices) = (self.parts[part], rest.split_off(..count).unwrap_or_default());
            let shift = self.files.shards[shard].rows.start.wrapping_sub(first);
            runs.push(rows::Run { shard, indices, shift });
        }
        rows::read(&self.files, (&runs, request.indices()), request, take)
    }

    /// Appends the key of sample `index`, if the files' records are known by their numbers.
    pub fn numbered_key(&self, index: u64, out: &mut String) {
        if let Ok(part) = self.part_of(index) {
            let shard = &self.files.shards[self.parts[part]];
            let record = shard.record(index - self.starts[part]);
            out.extend([&shard.name, "/", itoa::Buffer::new().format(record)]);
        }
    }
}

impl Source for FileSet {
    type Sample = Sample;

    fn info(&self) -> Info {
        self.info.clone()
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<Sample>) -> Result<()> {
        let Files { shards, .. } = &self.files;
        if let Some(Chunks { length, .. }) = self.format().chunks() {
            let places = self.places(request.indices())?;
            let block = chunks::samples(&self.files, &places, request, length)?;
            out.extend(Block::into_samples(block));
            return Ok(());
        }
        if shards[0].summary.is_table {
            let block = self.read_rows(request, |stored| rows::samples(&self.files, stored))?;
            out.extend(Block::into_samples(block));
            return Ok(());
        }
        let places = self.places(request.indices())?;
        let mut read = || match (shards[0].records(), shards[0].summary.groups) {
            (Some(Records::Members(_)), _) => members::read(&self.files, &places, request),
            (_, Some(_)) => groups::read(&self.files, &places, request),
            _ => ranges::read(&self.files, &places, request, None),
        };
        let block = read().or_else(|error| {
            // `feedline index` may have run meanwhile.
            let mut numbers: Vec<usize> = places.iter().map(|place| place.0).collect();
            numbers.sort_unstable();
            numbers.dedup();
            let renewed = numbers.into_iter().filter(|&number| shards[number].renew_index());
            if renewed.count() > 0 { read() } else { Err(error) }
        })?;
        out.extend(Block::into_samples(block));
        Ok(())
    }

    fn will_read(&self, indices: &[u64]) {
        let (files, first) = (&self.files, &self.files.shards[0]);
        // Groups and tables are read in large pieces. Any error comes again at the read.
        let _ = self.places(indices).and_then(|places| match first.records() {
            _ if files.remote => Ok(()),
            _ if self.format().chunks().is_some() => chunks::will_read(files, &places),
            Some(Records::Members(_)) => members::will_read(files, &places),
            _ if first.summary.is_table || first.summary.groups.is_some() => Ok(()),
            _ => ranges::will_read(files, &places),
        });
    }

    fn fill(&self, request: &mut Request<'_>, rows: usize, out: &mut Arrays) -> Result<()> {
        if let Some(Chunks { length, .. }) = self.format().chunks() {
            let places = self.places(request.indices())?;
            return chunks::fill(&self.files, &places, request, [rows, length], out);
        }
        let columnar = self.columnar()?;
        self.read_rows(request, |stored| columnar.fill(stored, rows, out))
    }

    fn key(&self, _index: u64, sample: &Sample, out: &mut String) {
        out.extend([&self.files.shards[sample.shard()].name, "/", sample.key()]);
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        let mut indices = Vec::new();
        for (&shard, start) in self.parts.iter().zip(&self.starts) {
            let shard = &self.files.shards[shard];
            let Some(key) = key.strip_prefix(&shard.name).and_then(|key| key.strip_prefix('/'))
            else {
                continue;
            };
            for (record, _) in shard.find(&[key])? {
                if shard.rows.contains(&record)
                    && let Err(before) = shard.excluded.binary_search(&record)
                {
                    indices.push(start + record - shard.rows.start - before as u64);
                }
            }
        }
        Ok(indices)
    }
}
