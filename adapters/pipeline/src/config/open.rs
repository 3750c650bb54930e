//! From a [`Config`] to its pipeline.

use std::borrow::Cow;

use feedline_core::{Error, Result};
use feedline_criteo::{Criteo, Row, is_criteo};
use feedline_formats::{Sample, Shards};
use feedline_loader::{
    Array, Arrays, Batches, Collate, DType, Example, Mix, PackLong, Packable, Packing, Pipeline,
    Rows,
};

use super::{CRC32, Config, SourceConfig};
use crate::decode;

/// All that is left of a sample that is not decoded.
struct Checksum(u32);

impl Collate for Checksum {
    fn collate(rows: &Rows<'_, Self>, arrays: &mut Arrays) -> Result<()> {
        let [column] = arrays.add([(CRC32, DType::U32, &[rows.len()][..])]);
        for (cell, row) in column.values_mut::<u32>()?.iter_mut().zip(rows.iter()) {
            *cell = row.map_or(0, |checksum| checksum.0);
        }
        Ok(())
    }
}

/// A document whose packed fields are decoded as the packer asks for them.
struct Undecoded {
    sample: Sample,
    checksums: bool,
}

impl Packable for Undecoded {
    fn tokens(&self, name: &str) -> Result<Cow<'_, Array>> {
        decode::tokens(&self.sample, name).map(Cow::Owned)
    }

    fn carried(&self) -> Example {
        with_checksum(Example::new(), &self.sample, self.checksums)
    }
}

fn with_checksum(example: Example, sample: &Sample, wanted: bool) -> Example {
    if wanted { example.with(CRC32, sample.crc32()) } else { example }
}

impl Config {
    /// Opens the data. More settings of the run can be added to the result.
    pub fn open(&self) -> Result<Batches<Arrays>> {
        self.batches().map_err(|error| self.file.iter().fold(error, Error::context))
    }

    fn batches(&self) -> Result<Batches<Arrays>> {
        let missing = || {
            Error::new("no batch size is given")
                .cure("set batch in the pipeline file, or as a flag")
        };
        let batch = self.batch.ok_or_else(missing)?;
        let active = || self.sources.iter().filter(|source| source.weight > 0.0);
        let batches = match active().filter(|source| source.is_criteo()).count() {
            0 => self.shard_batches(batch)?,
            count if count == active().count() && self.pack.is_empty() => {
                self.mix(SourceConfig::click_logs)?.batch_arrays(batch)
            }
            _ => return Err(Error::new("click logs cannot be packed, or mixed with shards")),
        };
        Ok(self.lanes.into_iter().fold(batches, Batches::lanes))
    }

    fn shard_batches(&self, batch: usize) -> Result<Batches<Arrays>> {
        let checksums = self.checksums;
        if !self.pack.is_empty() {
            let packing = self
                .pack
                .iter()
                .fold(Packing::new().long(self.pack_long), |packing, (name, length)| {
                    packing.key(name, *length)
                });
            // Only then does an evaluation have one document in a row.
            let checksums = checksums && self.pack_long == PackLong::Truncate;
            let documents = self
                .mix(|source| self.shards(source))?
                .map(move |sample, _| Undecoded { sample, checksums });
            return Ok(documents
                .batch_packed(batch, self.pack_pool.into_iter().fold(packing, Packing::pool)));
        }
        if !self.decode {
            let checksums = self.mix(|source| {
                // Which samples are skipped must not depend on whether they are kept decoded.
                let check = self.skip_errors.then(|| decoder(source.fields.clone()));
                Ok(self.shards(source)?.try_map_as("checksum", move |sample, _| {
                    check.iter().try_for_each(|decode| decode(&sample).map(drop))?;
                    Ok::<_, Error>(Checksum(sample.crc32()))
                }))
            })?;
            return Ok(checksums.batch_arrays(batch));
        }
        let examples = self.mix(|source| {
            let decode = decoder(source.fields.clone());
            Ok(self.shards(source)?.try_map_as("decode", move |sample, _| {
                decode(&sample).map(|example| with_checksum(example, &sample, checksums))
            }))
        })?;
        Ok(examples.batch_arrays(batch))
    }

    fn mix<T: Send + 'static>(
        &self,
        open: impl Fn(&SourceConfig) -> Result<Pipeline<T>> + Sync,
    ) -> Result<Pipeline<T>> {
        let open = &|source: &SourceConfig| {
            let pipeline = source.block.into_iter().fold(open(source)?, Pipeline::block);
            Ok(source.shuffle.into_iter().fold(pipeline, Pipeline::shuffle))
        };
        let pipeline = match &self.sources[..] {
            [source] if source.name.is_none() => open(source)?,
            sources => {
                let name = |source: &SourceConfig| source.name.clone().unwrap_or_default();
                sources
                    .iter()
                    .fold(Mix::new(), |mix, source| {
                        mix.source(name(source), source.weight, move || open(source))
                    })
                    .open()?
            }
        };
        Ok(if self.skip_errors { pipeline.skip_errors() } else { pipeline }.seed(self.seed))
    }

    fn shards(&self, source: &SourceConfig) -> Result<Pipeline<Sample>> {
        if source.max_ind_range.is_some() {
            return Err(Error::new("max_ind_range is for click logs, and this is not one"));
        }
        let shards = source.split.iter().fold(Shards::new(&source.paths), Shards::split);
        let pipeline = Pipeline::new(shards.on_progress(&*self.progress).open()?);
        if source.require.is_empty() {
            return Ok(pipeline);
        }
        let mut required = source.require.clone();
        required.sort();
        let pipeline = pipeline.tag(&required.join("\n"));
        Ok(pipeline.filter(move |sample| required.iter().all(|field| decode::has(sample, field))))
    }
}

/// Decodes the named fields, or all.
fn decoder(names: Option<Vec<String>>) -> impl Fn(&Sample) -> Result<Example> {
    move |sample| match &names {
        Some(names) => names.iter().try_fold(Example::new(), |example, name| {
            Ok(example.with(name, decode::named(sample, name)?))
        }),
        None => decode::fields(sample),
    }
}

impl SourceConfig {
    fn is_criteo(&self) -> bool {
        self.paths.first().is_some_and(|name| is_criteo(name))
    }

    fn click_logs(&self) -> Result<Pipeline<Row>> {
        if !self.require.is_empty() || self.fields.is_some() {
            return Err(Error::new("require and fields are for shards, and this is a click log"));
        }
        let mut criteo =
            Criteo::builder(&self.paths).max_ind_range(self.max_ind_range.unwrap_or(0));
        if let Some(split) = &self.split {
            criteo = criteo.split(split.parse()?);
        }
        Ok(Pipeline::new(criteo.open()?))
    }
}
