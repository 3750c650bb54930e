//! The one path from a [`Spec`] to its batches.

use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result};
use feedline_formats::FileSet;
use feedline_loader::{Arrays, Batches, Mix, PackMode, Packing, Pipeline, parallel_map};
use feedline_ops::Pp;

use crate::decoder::{Decoder, Wishes, columns, has_all, lowercase};
use crate::record::{Record, Records};
use crate::registry::Registry;
use crate::spec::phase::PhaseSpec;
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
    files: Arc<FileSet>,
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
        let opened = spec.uses(source).then(|| open_source(spec, source, options)).transpose();
        opened.map_err(|error| match &source.name {
            Some(name) => error.context(format!("source {name}")),
            None => error,
        })
    })?;

    // Sources of one columnar format need no stage, since the format writes their batches itself.
    let active =
        || spec.sources.iter().zip(&opened).filter_map(|(it, open)| Some((it, open.as_ref()?)));
    let columnar = active().map(|(_, open)| Arc::clone(&open.files)).next().filter(|first| {
        let is_plain = |(source, open): (&SourceSpec, &Opened)| {
            first.can_collate(&open.files)
                && open.pp.is_none()
                && source.fields.is_none()
                && !(options.checksums && source.chunk.is_some())
        };
        spec.packed().is_empty() && active().all(is_plain)
    });
    let decoder = |source: &SourceSpec, open: &Opened| {
        let wishes = Wishes { decode: options.decode, checksums: options.checksums };
        Decoder::new(spec, source, &open.files, open.pp.as_ref(), wishes)
    };
    // Nor does a lone source whose records need only be taken apart.
    let only = active().next().filter(|_| active().count() == 1 && columnar.is_none());
    let late = only.map(|(source, open)| decoder(source, open)).filter(Decoder::can_wait_for_batch);
    let staged = |number: usize| {
        let Some(open) = &opened[number] else {
            unreachable!("a source of weight 0 is never opened")
        };
        match columnar.is_some() || late.is_some() {
            true => open.pipeline.clone(),
            false => decoder(&spec.sources[number], open).after(open.pipeline.clone()),
        }
    };
    let mut pipeline = match &spec.sources[..] {
        [SourceSpec { name: None, .. }] => staged(0),
        sources => {
            let mut mix = Mix::new();
            for (number, source) in sources.iter().enumerate() {
                let name = source.name.clone().unwrap_or_default();
                let open = move || Ok(staged(number));
                mix = match source.weight == 0.0 && spec.uses(source) {
                    true => mix.later_source(name, open),
                    false => mix.source(name, source.weight, open),
                };
            }
            mix.open()?
        }
    };
    pipeline = pipeline.seed(spec.seed);
    if spec.skip_errors {
        pipeline = pipeline.skip_errors();
    }
    let batches = match (columnar.clone(), late) {
        (Some(files), _) => pipeline.batch_arrays_with(batch, move |rows, out| {
            let samples: Vec<_> = rows.iter().map(|row| row?.stored.as_ref()).collect();
            files.collate(&samples, out)
        }),
        // With keys, a sample that does not fit its batch is named by its file.
        (_, Some(decoder)) => {
            pipeline.batch_arrays_with(batch, move |rows, out| decoder.collate(rows, out)).keys()
        }
        _ if spec.packed().is_empty() && options.decode => pipeline.batch_arrays(batch).keys(),
        _ if spec.packed().is_empty() => pipeline.batch_arrays(batch),
        _ => pipeline.batch_packed(batch, packing(spec)),
    };
    let batches = spec.phases.iter().map(PhaseSpec::to_phase).fold(batches, Batches::phase);
    Ok(match spec.lanes {
        Some(lanes) => batches.lanes(lanes),
        None => batches,
    })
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

fn open_source(spec: &Spec, source: &SourceSpec, options: &Options) -> Result<Opened> {
    let pp = source.pp.as_ref().or(spec.pp.as_ref());
    let pp = pp.map(|pp| options.registry.ops.compile(pp)).transpose()?;
    let packed = lowercase(spec.packed().keys().filter(|_| source.chunk.is_none()));
    let pp =
        pp.map(|pp| Arc::new(if packed.is_empty() { pp } else { pp.using_only(packed.clone()) }));
    let shards = options.registry.shards(source)?.columns(columns(spec, source, pp.as_ref()));
    let files = Arc::new(shards.on_progress(&*options.progress).open()?);
    let format = files.format();
    if source.max_ind_range.is_some() && format.name() != "criteo" {
        return Err(Error::new("max_ind_range is for click logs, and this is not one"));
    }
    let mut pipeline = Pipeline::new(Records(Arc::clone(&files)));
    if let Some(shuffle) = source.shuffle.or(spec.shuffle) {
        pipeline = pipeline.shuffle(shuffle);
    }
    if let Some(samples) = source.block {
        pipeline = pipeline.block(samples);
    }
    if let Some(pp) = &pp {
        pipeline = tagged(pipeline, pp, &packed);
    }
    if let Some(chunk) = source.chunk {
        let eos = source.eos.map_or(String::new(), |eos| format!(", eos {eos}"));
        let shown = format!("{chunk} (overlap {}{eos})", source.overlap.unwrap_or(0));
        pipeline = pipeline.tag_named("chunk", &shown, Fingerprint::new().bytes(shown.as_bytes()));
    }
    if source.pack.is_some() {
        pipeline = pipeline.pack_alone(spec.pack_mode.unwrap_or_default());
    } else if spec.pack.is_empty() && !spec.packed().is_empty() && source.chunk.is_none() {
        // Only other sources are packed.
        pipeline = pipeline.pack_alone(PackMode::Single);
    }
    if !source.require.is_empty() {
        let (mut required, files) = (lowercase(&source.require), Arc::clone(&files));
        required.sort();
        pipeline = pipeline.tag(&required.join("\n")).filter(move |record| {
            record.stored.as_ref().is_some_and(|sample| has_all(&files, sample, &required))
        });
    }
    Ok(Opened { pipeline, files, pp })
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
