//! The one path from a [`Spec`] to its batches.

use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result};
use feedline_formats::FileSet;
use feedline_loader::{Arrays, Batches, Mix, PackMode, Packing, Pipeline, parallel_map};
use feedline_ops::Pp;
use feedline_storage::{DiskCache, Location};

use crate::decoder::{Decoder, Wishes, columns, has_all, lowercase};
use crate::own::{OwnExamples, OwnMap};
use crate::record::{Record, Records};
use crate::registry::Registry;
use crate::spec::phase::PhaseSpec;
use crate::spec::value::{SourceSpec, Spec};

/// Opening is mostly waiting, so more sources open at once than there are cores.
const OPENING_THREADS: usize = 16;

/// What a process adds to a spec, and wants of its batches.
#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) registry: Registry,
    pub(crate) decode: bool,
    pub(crate) checksums: bool,
    pub(crate) shares_bytes: bool,
    pub(crate) progress: Arc<dyn Fn(u64, u64) + Send + Sync>,
    /// What stands in for the files of the only source.
    pub(crate) examples: Option<OwnExamples>,
    pub(crate) map: Option<OwnMap>,
}

impl Options {
    pub(crate) fn wishes(&self) -> Wishes {
        let (has_map, &Self { decode, checksums, shares_bytes, .. }) = (self.map.is_some(), self);
        Wishes { decode: decode || has_map, checksums, has_map, shares_bytes }
    }
}

/// A source whose files are open.
struct Opened<'a> {
    source: &'a SourceSpec,
    files: Arc<FileSet>,
    pp: Option<Arc<Pp>>,
}

/// How records become a batch.
enum Collation {
    /// After a stage that decodes them.
    Decoded,
    /// As they are stored, since all are of one format that writes batches itself.
    Stored(Arc<FileSet>),
    /// With no stage, since they are of one source and need only be taken apart.
    Late(Decoder),
}

pub(crate) fn open(spec: &Spec, options: &Options) -> Result<Batches<Arrays>> {
    spec.check()?;
    let batch = spec.batch.ok_or_else(|| {
        Error::new("no batch size is given").cure("set batch in the pipeline file, or as a flag")
    })?;
    let (sources, collation) = match (&options.examples, &spec.sources[..]) {
        (None, _) => file_sources(spec, options)?,
        (Some(examples), [source]) => {
            let pp = compile(spec, source, options)?;
            let records = examples.records(source, pp.clone())?;
            (vec![Some(set_up(records, spec, source, pp.as_deref()))], Collation::Decoded)
        }
        (Some(_), _) => return Err(Error::new("a program's own examples are the only source")),
    };
    let mut pipeline = mix(spec, &sources)?.seed(spec.seed);
    if let Some(map) = &options.map {
        pipeline = map.after(pipeline);
    }
    if spec.skip_errors {
        pipeline = pipeline.skip_errors();
    }
    let batches = match collation {
        Collation::Stored(files) => pipeline.batch_arrays_with(batch, move |rows, out| {
            let samples: Vec<_> = rows.iter().map(|row| row?.stored.as_ref()).collect();
            files.collate(&samples, out)
        }),
        // With keys, a sample that does not fit its batch is named by its file.
        Collation::Late(decoder) => {
            pipeline.batch_arrays_with(batch, move |rows, out| decoder.collate(rows, out)).keys()
        }
        _ if !spec.packed().is_empty() => pipeline.batch_packed(batch, packing(spec)),
        _ if options.decode => pipeline.batch_arrays(batch).keys(),
        _ => pipeline.batch_arrays(batch),
    };
    let batches = spec.phases.iter().map(PhaseSpec::to_phase).fold(batches, Batches::phase);
    Ok(match spec.lanes {
        Some(lanes) => batches.lanes(lanes),
        None => batches,
    })
}

/// The pipeline of each source that is used.
type Sources = Vec<Option<Pipeline<Record>>>;

fn file_sources(spec: &Spec, options: &Options) -> Result<(Sources, Collation)> {
    let (numbers, cache) = (Vec::from_iter(0..spec.sources.len()), open_cache(spec)?);
    let opened = parallel_map(&numbers, OPENING_THREADS, |&number| {
        let source = &spec.sources[number];
        let opened =
            spec.uses(source).then(|| open_files(spec, source, options, cache.clone())).transpose();
        let opened = opened.map_err(|error| match &source.name {
            Some(name) => error.context(format!("source {name}")),
            None => error,
        })?;
        Ok(opened.map(|(files, pp)| Opened { source, files, pp }))
    })?;
    let decoder = |Opened { source, files, pp }: &Opened<'_>| {
        Decoder::new(spec, source, files, pp.as_ref(), options.wishes())
    };
    let used: Vec<&Opened<'_>> = opened.iter().flatten().collect();
    let is_plain = |Opened { source, files, pp }: &&Opened<'_>| {
        used[0].files.can_collate(files)
            && pp.is_none()
            && source.fields.is_none()
            && !(options.checksums && source.chunk.is_some())
    };
    let collation = match &used[..] {
        _ if options.map.is_some() || !spec.packed().is_empty() => Collation::Decoded,
        all if all.iter().all(is_plain) => Collation::Stored(Arc::clone(&all[0].files)),
        [only] if decoder(only).can_wait_for_batch() => Collation::Late(decoder(only)),
        _ => Collation::Decoded,
    };
    let pipeline = |opened: &Opened<'_>| {
        let records = set_up(stored_records(opened), spec, opened.source, opened.pp.as_deref());
        if matches!(collation, Collation::Decoded) {
            decoder(opened).after(records)
        } else {
            records
        }
    };
    let sources = opened.iter().map(|opened| opened.as_ref().map(pipeline)).collect();
    Ok((sources, collation))
}

fn mix(spec: &Spec, sources: &Sources) -> Result<Pipeline<Record>> {
    let pipeline =
        |number: usize| Ok(sources[number].clone().expect("only used sources are opened"));
    if let [SourceSpec { name: None, .. }] = &spec.sources[..] {
        return pipeline(0);
    }
    let mut mix = Mix::new();
    for (number, source) in spec.sources.iter().enumerate() {
        let (name, open) = (source.name.clone().unwrap_or_default(), move || pipeline(number));
        mix = match source.weight == 0.0 && spec.uses(source) {
            true => mix.later_source(name, open),
            false => mix.source(name, source.weight, open),
        };
    }
    mix.open()
}

fn packing(spec: &Spec) -> Packing {
    let mut packing = Packing::new().long(spec.pack_long.unwrap_or_default());
    packing =
        packing.mode(spec.pack_mode.unwrap_or_default()).weigh(spec.weigh.unwrap_or_default());
    for (name, &length) in spec.packed() {
        packing = packing.key(name.to_lowercase(), length);
    }
    match spec.pack_pool {
        Some(documents) => packing.pool(documents),
        None => packing,
    }
}

/// The fields of `source` that are packed.
fn packed_fields(spec: &Spec, source: &SourceSpec) -> Vec<String> {
    lowercase(spec.packed().keys().filter(|_| source.chunk.is_none()))
}

/// The ops that `source` takes: its own, or else the file's. Those are not for chunks if they
/// tokenize.
pub(crate) fn ops_of(spec: &Spec, source: &SourceSpec, registry: &Registry) -> Result<Option<Pp>> {
    let Some(text) = source.pp.as_ref().or(spec.pp.as_ref()) else { return Ok(None) };
    let pp = registry.ops.compile(text)?;
    let is_for_text = source.pp.is_none() && pp.names().any(|name| name == "tokenize");
    Ok((source.chunk.is_none() || !is_for_text).then_some(pp))
}

fn compile(spec: &Spec, source: &SourceSpec, options: &Options) -> Result<Option<Arc<Pp>>> {
    let Some(pp) = ops_of(spec, source, &options.registry)? else { return Ok(None) };
    let packed = packed_fields(spec, source);
    let uses_all = packed.is_empty() || options.map.is_some();
    Ok(Some(Arc::new(if uses_all { pp } else { pp.using_only(packed) })))
}

pub(crate) fn open_cache(spec: &Spec) -> Result<Option<DiskCache>> {
    match (spec.cache.as_ref().map(Location::new).transpose()?, spec.cache_size) {
        (Some(Location::Path(folder)), bytes) => DiskCache::open(folder, bytes).map(Some),
        (Some(url), _) => {
            Err(Error::new(format!("{url}: a cache is on a file system, not at a URL")))
        }
        (None, Some(_)) => {
            Err(Error::new("a cache's size is given, but not its folder").cure("set `cache`"))
        }
        (None, None) => Ok(None),
    }
}

pub(crate) fn open_files(
    spec: &Spec,
    source: &SourceSpec,
    options: &Options,
    cache: Option<DiskCache>,
) -> Result<(Arc<FileSet>, Option<Arc<Pp>>)> {
    let pp = compile(spec, source, options)?;
    let columns = columns(spec, source, pp.as_ref(), options.wishes());
    let mut shards = options.registry.shards(source)?.columns(columns);
    if let Some(cache) = cache {
        shards = shards.cache(cache);
    }
    let files = shards.on_progress(&*options.progress).open()?;
    check_format(source, &files)?;
    Ok((Arc::new(files), pp))
}

/// Refuses a key of `source` that its format has no use for.
pub(crate) fn check_format(source: &SourceSpec, files: &FileSet) -> Result<()> {
    if source.max_ind_range.is_some() && files.format().name() != "criteo" {
        return Err(Error::new("max_ind_range is for click logs, and this is not one"));
    }
    Ok(())
}

/// The records that have the required fields.
fn stored_records(Opened { source, files, .. }: &Opened<'_>) -> Pipeline<Record> {
    let pipeline = Pipeline::new(Records(Arc::clone(files)));
    if source.require.is_empty() {
        return pipeline;
    }
    let (mut required, files) = (lowercase(&source.require), Arc::clone(files));
    required.sort();
    pipeline.tag(&required.join("\n")).filter(move |record| {
        record.stored.as_ref().is_some_and(|sample| has_all(&files, sample, &required))
    })
}

/// Gives a source its order and its packer.
fn set_up(
    mut pipeline: Pipeline<Record>,
    spec: &Spec,
    source: &SourceSpec,
    pp: Option<&Pp>,
) -> Pipeline<Record> {
    if let Some(shuffle) = source.shuffle.or(spec.shuffle) {
        pipeline = pipeline.shuffle(shuffle);
    }
    if let Some(samples) = source.block {
        pipeline = pipeline.block(samples);
    }
    if let Some(pp) = pp {
        pipeline = tagged(pipeline, pp, &packed_fields(spec, source));
    }
    if let Some(chunk) = source.chunk {
        let eos = source.eos.map_or(String::new(), |eos| format!(", eos {eos}"));
        let shown = format!("{chunk} (overlap {}{eos})", source.overlap.unwrap_or(0));
        pipeline.tag_named("chunk", &shown, Fingerprint::new().bytes(shown.as_bytes()))
    } else if source.pack.is_some() {
        pipeline.pack_alone(spec.pack_mode.unwrap_or_default())
    } else if spec.pack.is_empty() && !spec.packed().is_empty() {
        // Only other sources are packed.
        pipeline.pack_alone(PackMode::Single)
    } else {
        pipeline
    }
}

/// Makes a checkpoint depend on the ops that tokenize, and on those that decide the `packed` fields.
fn tagged(pipeline: Pipeline<Record>, pp: &Pp, packed: &[String]) -> Pipeline<Record> {
    let packed: Vec<&str> = packed.iter().map(String::as_str).collect();
    let of_rows = if packed.is_empty() { 0 } else { pp.fingerprint_of(&packed) };
    match (pp.pinned().unwrap_or(0), of_rows) {
        (0, 0) => pipeline,
        (pinned, of_rows) => {
            let names = pp.names().collect::<Vec<_>>().join("|");
            pipeline.tag_named("pp", &names, Fingerprint::new().word(pinned).word(of_rows))
        }
    }
}
