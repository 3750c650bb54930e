//! Looks at one source: reads some samples, and decodes them as a run does.

use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result, SampleId, SampleRng};
use feedline_formats::{Count, Picked, Preview, Sample, SplitSize};
use feedline_loader::{Example, catch_panic, parallel_map};
use feedline_storage::redact;

use super::cell::Cell;
use super::fields::{Field, summarize};
use super::picture;
use super::words::{counted, number, size};
use crate::decoder::{Decoder, Wishes, columns, has_all, lowercase};
use crate::open::{check_format, ops_of};
use crate::registry::Registry;
use crate::spec::value::{SourceSpec, Spec};

/// The most samples that are shown only because they failed.
const MAX_FAILURES_SHOWN: usize = 3;
const MAX_FIELDS: usize = 200;
const MAX_PATHS: usize = 3;
/// A thumbnail's longer side is at most this, and less if all together would have too many pixels.
const THUMBNAIL_SIDE: usize = 320;
const MAX_THUMBNAIL_PIXELS: usize = 4 << 20;

/// All that is shown of a source.
#[derive(Debug)]
pub(super) struct SourceView {
    pub(super) title: String,
    pub(super) samples: Count,
    /// Such as the format, each with its name.
    pub(super) facts: Vec<(&'static str, String)>,
    /// Each split's name, and its size in words.
    pub(super) splits: Vec<(String, String)>,
    /// Which samples the fields are known from, in words.
    pub(super) looked_at: String,
    pub(super) fields: Vec<Field>,
    pub(super) shown: Vec<SampleView>,
    pub(super) notes: Vec<String>,
    pub(super) failures: usize,
}

#[derive(Debug)]
pub(super) struct SampleView {
    pub(super) key: String,
    pub(super) cells: Vec<(String, Cell)>,
    pub(super) error: Option<String>,
}

impl SourceView {
    /// Looks at source number `place` of `spec`, and keeps `samples` samples to show.
    pub(super) fn new(
        spec: &Spec,
        place: usize,
        registry: &Registry,
        samples: usize,
    ) -> Result<Self> {
        let source = &spec.sources[place];
        let pp = ops_of(spec, source, registry)?.map(Arc::new);
        let pp_text = source.pp.as_ref().or(spec.pp.as_ref()).filter(|_| pp.is_some());
        let wishes = Wishes { decode: true, checksums: false, has_map: false, shares_bytes: false };
        let shards = registry.shards(source)?.columns(columns(spec, source, pp.as_ref(), wishes));
        let preview = shards.preview(samples, spec.seed)?;
        let files = &preview.files;
        check_format(source, files)?;
        let required = lowercase(&source.require);
        let is_kept = |picked: &&Picked| match &picked.sample {
            Ok(sample) if !required.is_empty() => has_all(files, sample, &required),
            _ => true,
        };
        let kept: Vec<(usize, &Picked)> =
            preview.picked.iter().filter(is_kept).enumerate().collect();

        let count = samples.min(kept.len());
        let shown = spread(kept.len(), count, spec.seed);
        let is_shown = |at: usize| shown.binary_search(&at).is_ok();
        let side = (MAX_THUMBNAIL_PIXELS / count.max(1)).isqrt().clamp(16, THUMBNAIL_SIDE);
        let decoder = Decoder::new(spec, source, files, pp.as_ref(), wishes);
        let look = |&(at, picked): &(usize, &Picked)| {
            let id = SampleId { source: place as u32, epoch: 0, index: picked.index };
            let decode = |sample| {
                let run = || decoder.run(sample, &mut SampleRng::new(spec.seed, id, 0));
                let example = catch_panic(run).flatten().map_err(|it| it.to_string())?.fields;
                Ok(cells(&example, pp.is_none().then_some(sample), is_shown(at).then_some(side)))
            };
            let cells = picked.sample.as_ref().map_err(Error::to_string).and_then(decode);
            Ok(SampleView::new(source, &picked.key, cells))
        };
        let threads = std::thread::available_parallelism().map_or(1, |it| it.get().min(16));
        let views = parallel_map(&kept, threads, look)?;

        let decoded = views.iter().filter(|view| view.error.is_none() || !view.cells.is_empty());
        let mut fields = summarize(&decoded.map(|view| &view.cells[..]).collect::<Vec<_>>());
        let failures = views.iter().filter(|view| view.error.is_some()).count();
        let notes = notes(&preview, [samples, kept.len(), failures, fields.len()]);
        fields.truncate(MAX_FIELDS);

        let mut extra = 0..MAX_FAILURES_SHOWN;
        let shown = (views.into_iter().enumerate())
            .filter(|(at, view)| is_shown(*at) || view.error.is_some() && extra.next().is_some())
            .map(|(at, mut view)| {
                view.cells.truncate(if is_shown(at) { MAX_FIELDS } else { 0 });
                view
            });
        let mut facts = facts(spec, source, &preview);
        facts.extend(pp_text.map(|pp| ("pp", redact(pp))));
        let all = if preview.samples == number(kept.len()) && kept.len() > 1 { "all " } else { "" };
        let after = if pp.is_some() { ", after pp" } else { "" };
        Ok(Self {
            title: source.name.clone().unwrap_or_else(|| paths(source)),
            samples: preview.samples,
            facts,
            splits: splits(&preview),
            looked_at: format!("{all}{}{after}", counted(number(kept.len()), "sample")),
            fields,
            shown: shown.collect(),
            notes,
            failures,
        })
    }
}

impl SampleView {
    fn new(source: &SourceSpec, key: &str, cells: Result<Vec<(String, Cell)>, String>) -> Self {
        let key = source.name.as_ref().map_or_else(|| key.into(), |name| format!("{name}:{key}"));
        let damage = |(name, cell): &(String, Cell)| {
            Some(format!("field {name}: {}", cell.picture.as_ref()?.as_ref().err()?))
        };
        match cells {
            Ok(cells) => Self { key, error: cells.iter().find_map(damage), cells },
            Err(error) => Self { key, cells: Vec::new(), error: Some(error) },
        }
    }
}

/// One number from each of `count` equal parts of `0..len`.
fn spread(len: usize, count: usize, seed: u64) -> Vec<usize> {
    let mut rng = SampleRng::keyed(Fingerprint::new().word(seed));
    let start = |part: usize| part * len / count;
    let pick = |part| start(part) + rng.below((start(part + 1) - start(part)) as u64) as usize;
    (0..count).map(pick).collect()
}

/// `stored` is the example's record, if no op has changed it.
fn cells(example: &Example, stored: Option<&Sample>, side: Option<usize>) -> Vec<(String, Cell)> {
    let cell = |(name, value): (&str, _)| {
        let mut cell = Cell::new(value, side);
        let is_own =
            |field: &str| field == name || field.rsplit_once('.').is_some_and(|it| it.0 == name);
        let members = stored.filter(|_| cell.shape.len() == 3).into_iter().flat_map(Sample::fields);
        let kind = members.filter(|it| is_own(it.0)).find_map(|it| picture::kind(it.1));
        cell.file_kind = cell.file_kind.or(kind);
        (name.to_owned(), cell)
    };
    example.iter().map(cell).collect()
}

/// The source's paths, without the secrets of URLs.
fn paths(source: &SourceSpec) -> String {
    let first = source.paths.iter().take(MAX_PATHS).map(|path| redact(&path.to_string_lossy()));
    let first = first.collect::<Vec<_>>().join(" ");
    match source.paths.len().saturating_sub(MAX_PATHS) {
        0 => first,
        more => format!("{first} and {} more", number(more)),
    }
}

fn facts(spec: &Spec, source: &SourceSpec, preview: &Preview) -> Vec<(&'static str, String)> {
    let mut facts = Vec::from_iter(source.name.is_some().then(|| ("path", paths(source))));
    facts.extend((spec.sources.len() > 1).then(|| ("weight", source.weight.to_string())));
    let shuffle = match source.shuffle.or(spec.shuffle).filter(|&it| it != preview.shuffle) {
        Some(shuffle) => format!("{shuffle} (the default is {})", preview.shuffle),
        None => format!("{} (the default)", preview.shuffle),
    };
    facts.extend([
        ("format", preview.files.format().name().into()),
        ("split", preview.split.clone()),
        ("samples", preview.samples.to_string()),
        ("shuffle", shuffle),
    ]);
    facts.extend(source.chunk.map(|tokens| ("chunk", tokens.to_string())));
    facts.extend(source.overlap.map(|tokens| ("overlap", tokens.to_string())));
    facts.extend(source.eos.map(|token| ("eos", token.to_string())));
    facts
}

fn splits(preview: &Preview) -> Vec<(String, String)> {
    let split = |(name, found): (&String, &Result<_>)| {
        let words = match found {
            Ok(SplitSize { samples, files, bytes, .. }) => {
                let files = counted(Count::Exact(*files), "file");
                format!("{} in {files}, {}", counted(*samples, "sample"), size(*bytes))
            }
            Err(error) => {
                format!("not counted: {}", error.to_string().lines().next().unwrap_or(""))
            }
        };
        (name.clone(), words)
    };
    preview.splits.iter().map(split).collect()
}

fn notes(preview: &Preview, [wanted, kept, failures, fields]: [usize; 4]) -> Vec<String> {
    let basis = |(name, size): (&String, &Result<SplitSize>)| {
        Some(format!(
            "The count of {name} is estimated from {}.",
            size.as_ref().ok()?.basis.as_ref()?
        ))
    };
    let mut notes: Vec<String> = preview.splits.iter().filter_map(basis).collect();
    let (read, total) = (preview.picked.len(), preview.samples);
    let is_sliced = preview.split.contains('[');
    let others = [
        (preview.is_outside_slice, "The slice starts too far into a file with no index, so samples from before it stand in.".into()),
        (is_sliced && !total.is_exact() && !preview.is_outside_slice, "The slice's bounds are estimated too, so a sample near one may lie outside it.".into()),
        (preview.is_from_starts, "The samples are from near the starts of files or row groups.".into()),
        (read < wanted && (read as u64) < total.value(), format!("Only {} could be read quickly.", counted(number(read), "sample"))),
        (kept < read, format!("`require` drops {} of the {read} samples that were read.", read - kept)),
        (fields > MAX_FIELDS, format!("Only the first {MAX_FIELDS} of {} fields are shown.", number(fields))),
        (failures > 0, format!("{failures} of the {} looked at failed.", counted(number(kept), "sample"))),
    ];
    notes.extend(others.into_iter().filter(|note| note.0).map(|note| note.1));
    notes
}
