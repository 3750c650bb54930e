//! The one path from a [`Spec`] to its batches.

use std::sync::Arc;

use feedline_core::{Error, Result, SampleRng};
use feedline_formats::{Format, Sample};
use feedline_loader::{Arrays, Batches, Example, Mix, PackLong, Packing, Pipeline, parallel_map};
use feedline_ops::{Pp, decode};

use crate::record::{Record, Records};
use crate::registry::Registry;
use crate::spec::value::{SourceSpec, Spec};

/// Opening is mostly waiting, so more sources open at once than there are cores.
const OPENING_THREADS: usize = 16;

/// What a process wants of a spec's batches. None of it changes which samples they hold.
#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) registry: Registry,
    pub(crate) decode: bool,
    pub(crate) checksums: bool,
    pub(crate) progress: Arc<dyn Fn(u64, u64) + Send + Sync>,
}

/// A source whose files are open.
struct Opened {
    pipeline: Pipeline<Record>,
    format: Arc<dyn Format>,
    pp: Option<Arc<Pp>>,
}

pub(crate) fn open(spec: &Spec, options: &Options) -> Result<Batches<Arrays>> {
    if let Some(problem) = spec.problem() {
        let error = Error::new(problem.message);
        return Err(if problem.key.is_empty() { error } else { error.context(problem.key) });
    }
    let batch = spec.batch.ok_or_else(|| {
        Error::new("no batch size is given").cure("set batch in the pipeline file, or as a flag")
    })?;
    let opened = parallel_map(&spec.sources, OPENING_THREADS, |source| {
        let opened = (source.weight > 0.0).then(|| open_source(spec, source, options)).transpose();
        opened.map_err(|error| match &source.name {
            Some(name) => error.context(format!("source {name}")),
            None => error,
        })
    })?;

    // Sources of one columnar format need no stage, since the format writes their batches itself.
    let active =
        || spec.sources.iter().zip(&opened).filter_map(|(it, open)| Some((it, open.as_ref()?)));
    let columnar = active().map(|(_, open)| Arc::clone(&open.format)).next().filter(|first| {
        let is_plain = |(source, open): (&SourceSpec, &Opened)| {
            open.format.name() == first.name() && open.pp.is_none() && source.fields.is_none()
        };
        first.columnar().is_some() && spec.pack.is_empty() && active().all(is_plain)
    });
    let staged = |number: usize| {
        let Some(open) = &opened[number] else {
            unreachable!("a source of weight 0 is never opened")
        };
        match columnar {
            Some(_) => open.pipeline.clone(),
            None => Decoder::new(spec, &spec.sources[number], open, options)
                .after(open.pipeline.clone()),
        }
    };
    let mut pipeline = match &spec.sources[..] {
        [SourceSpec { name: None, .. }] => staged(0),
        sources => {
            let mut mix = Mix::new();
            for (number, source) in sources.iter().enumerate() {
                let name = source.name.clone().unwrap_or_default();
                mix = mix.source(name, source.weight, move || Ok(staged(number)));
            }
            mix.open()?
        }
    };
    pipeline = pipeline.seed(spec.seed);
    if spec.skip_errors {
        pipeline = pipeline.skip_errors();
    }
    let batches = match columnar.clone() {
        Some(format) => pipeline.batch_arrays_with(batch, move |rows, out| {
            let samples: Vec<_> = rows.iter().map(|row| row?.stored.as_ref()).collect();
            format.columnar().map_or(Ok(()), |columnar| columnar.collate(&samples, out))
        }),
        None if spec.pack.is_empty() => pipeline.batch_arrays(batch),
        None => pipeline.batch_packed(batch, packing(spec)),
    };
    Ok(match spec.lanes {
        Some(lanes) => batches.lanes(lanes),
        None => batches,
    })
}

fn lowercase<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    names.into_iter().map(|name| name.to_lowercase()).collect()
}

fn packing(spec: &Spec) -> Packing {
    let mut packing = Packing::new().long(spec.pack_long.unwrap_or_default());
    for (name, &length) in &spec.pack {
        packing = packing.key(name.to_lowercase(), length);
    }
    match spec.pack_pool {
        Some(documents) => packing.pool(documents),
        None => packing,
    }
}

fn open_source(spec: &Spec, source: &SourceSpec, options: &Options) -> Result<Opened> {
    let pp = source.pp.as_ref().or(spec.pp.as_ref());
    let pp = pp.map(|pp| options.registry.ops.compile(pp).map(Arc::new)).transpose()?;
    let files = options.registry.shards(source)?.on_progress(&*options.progress).open()?;
    let format = Arc::clone(files.format());
    if source.max_ind_range.is_some() && format.name() != "criteo" {
        return Err(Error::new("max_ind_range is for click logs, and this is not one"));
    }
    let mut pipeline = Pipeline::new(Records(files));
    if let Some(shuffle) = source.shuffle.or(spec.shuffle) {
        pipeline = pipeline.shuffle(shuffle);
    }
    if let Some(samples) = source.block {
        pipeline = pipeline.block(samples);
    }
    if !source.require.is_empty() {
        let (mut required, format) = (lowercase(&source.require), Arc::clone(&format));
        required.sort();
        pipeline = pipeline.tag(&required.join("\n")).filter(move |record| {
            record.stored.as_ref().is_some_and(|sample| has_all(&*format, sample, &required))
        });
    }
    Ok(Opened { pipeline, format, pp })
}

fn has_all(format: &dyn Format, sample: &Sample, names: &[String]) -> bool {
    match format.decode(sample) {
        Some(Ok(example)) => names.iter().all(|name| example.get(name).is_some()),
        // Its error comes when it is decoded.
        Some(Err(_)) => true,
        None => names.iter().all(|name| decode::has(sample, name)),
    }
}

/// The stage that decodes a source's records and applies its ops.
struct Decoder {
    format: Arc<dyn Format>,
    pp: Option<Arc<Pp>>,
    /// The only fields to decode, and whether they are to be packed as they are.
    names: Option<Vec<String>>,
    is_packed: bool,
    /// Whether to decode, and whether the batch holds what is decoded. Which samples are skipped
    /// must not depend on the latter.
    decodes: bool,
    keeps_fields: bool,
    checksums: bool,
}

impl Decoder {
    fn new(spec: &Spec, source: &SourceSpec, open: &Opened, options: &Options) -> Self {
        let packs = !spec.pack.is_empty();
        let (is_packed, keeps_fields) = (packs && open.pp.is_none(), options.decode || packs);
        Self {
            format: Arc::clone(&open.format),
            pp: open.pp.clone(),
            names: if is_packed {
                Some(lowercase(spec.pack.keys()))
            } else {
                source.fields.as_ref().map(lowercase)
            },
            is_packed,
            decodes: keeps_fields || spec.skip_errors || open.pp.is_some(),
            keeps_fields,
            // Only with truncation does an evaluation have one document in a row.
            checksums: match packs {
                true => options.checksums && spec.pack_long == Some(PackLong::Truncate),
                false => options.checksums || !options.decode,
            },
        }
    }

    fn after(self, records: Pipeline<Record>) -> Pipeline<Record> {
        let name = if self.decodes { "decode" } else { "checksum" };
        records.try_map_as(name, move |record, rng| match record.stored {
            Some(sample) => self.run(&sample, rng),
            None => Ok(record),
        })
    }

    #[inline]
    fn run(&self, sample: &Sample, rng: &mut SampleRng) -> Result<Record> {
        let mut record =
            Record { crc32: self.checksums.then(|| sample.crc32()), ..Record::default() };
        if self.decodes {
            let mut fields = self.decode(sample)?;
            if let Some(pp) = &self.pp {
                pp.apply(&mut fields, rng)?;
            }
            if self.keeps_fields {
                record.fields = fields;
            }
        }
        Ok(record)
    }

    fn decode(&self, sample: &Sample) -> Result<Example> {
        let mut typed = self.format.decode(sample).transpose()?;
        let Some(names) = &self.names else {
            return match (typed, &self.pp) {
                (Some(example), _) => Ok(example),
                (None, Some(pp)) => decode::fields_for(sample, pp),
                (None, None) => decode::fields(sample),
            };
        };
        names.iter().try_fold(Example::new(), |example, name| {
            let value = match &mut typed {
                Some(all) => all
                    .remove(name)
                    .ok_or_else(|| Error::new(format!("there is no field {name}")))?,
                None if self.is_packed => decode::tokens(sample, name)?.into(),
                None => decode::named(sample, name, self.pp.is_none())?,
            };
            Ok(example.with(name, value))
        })
    }
}
