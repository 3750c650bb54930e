//! The stage that decodes a source's records and applies its ops.

use std::hint::black_box;
use std::sync::Arc;

use feedline_core::{Error, Result, SampleRng};
use feedline_formats::{Columns, FileSet, Sample};
use feedline_loader::{Arrays, Example, PackLong, PackMode, Pipeline, Rows, Source, Value};
use feedline_ops::{Pp, decode};

use crate::record::Record;
use crate::spec::value::{SourceSpec, Spec};

const SEE_FIELDS: &str = "`feedline inspect` shows the fields";

pub(crate) fn lowercase<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    names.into_iter().map(|name| name.to_lowercase()).collect()
}

/// Whether `name` stands for `field`, or for a struct that holds it. Case does not count.
fn stands_for(name: &str, field: &str) -> bool {
    let (own, rest) = field.split_at_checked(name.len()).unwrap_or((field, "?"));
    (rest.is_empty() || rest.starts_with('/'))
        && (own.eq_ignore_ascii_case(name)
            || !own.is_ascii() && own.to_lowercase() == name.to_lowercase())
}

/// The only fields to decode, in lower case, if the spec names them.
fn named_fields(spec: &Spec, source: &SourceSpec, has_stage: bool) -> Option<Vec<String>> {
    match spec.packed().is_empty() || has_stage || source.chunk.is_some() {
        true => source.fields.as_ref().map(lowercase),
        false => Some(lowercase(spec.packed().keys())),
    }
}

/// The fields that a source must read.
pub(crate) fn columns(
    spec: &Spec,
    source: &SourceSpec,
    pp: Option<&Arc<Pp>>,
    wishes: Wishes,
) -> Columns {
    let (required, pp) = (lowercase(&source.require), pp.cloned());
    let (names, pp) = match (named_fields(spec, source, pp.is_some() || wishes.has_map), pp) {
        (Some(names), _) => ([names, required].concat(), None),
        (None, Some(pp)) => (required, Some(pp)),
        (None, None) => return Columns::default(),
    };
    let (outer_names, outer_pp) = (names.clone(), pp.clone());
    let wants = move |field: &str| {
        names.iter().any(|name| stands_for(name, field))
            || pp.as_ref().is_some_and(|pp| pp.needs(field))
    };
    Columns::matching(wants).within(move |outer| {
        outer_names.iter().any(|name| stands_for(name, outer) || stands_for(outer, name))
            || outer_pp
                .as_ref()
                .is_some_and(|pp| pp.needs(outer) || pp.needs_any(&format!("{outer}/")))
    })
}

/// Whether the sample has each of these fields, and none of them is null.
pub(crate) fn has_all(files: &FileSet, sample: &Sample, names: &[String]) -> bool {
    match files.decode(sample) {
        Some(Ok(example)) => names.iter().all(|name| {
            let mut fields = example.iter().filter(|(field, _)| stands_for(name, field)).peekable();
            fields.peek().is_some() && fields.all(|(_, value)| *value != Value::Null)
        }),
        // Its error comes when it is decoded.
        Some(Err(_)) => true,
        None => names.iter().all(|name| decode::has(sample, name)),
    }
}

/// What a process wants its batches to hold.
#[derive(Clone, Copy)]
pub(crate) struct Wishes {
    pub(crate) decode: bool,
    pub(crate) checksums: bool,
    /// Whether a map of its own follows the ops, and may use any field.
    pub(crate) has_map: bool,
    /// Whether it takes bytes where they were read.
    pub(crate) shares_bytes: bool,
}

pub(crate) struct Decoder {
    files: Arc<FileSet>,
    pp: Option<Arc<Pp>>,
    /// The only fields to decode, and whether they are to be packed as they are.
    names: Option<Vec<String>>,
    is_packed: bool,
    /// Whether to decode, and whether the batch holds what is decoded. Which samples are skipped
    /// must not depend on the latter.
    decodes: bool,
    keeps_fields: bool,
    skips_errors: bool,
    shares_bytes: bool,
    checksums: bool,
}

impl Decoder {
    pub(crate) fn new(
        spec: &Spec,
        source: &SourceSpec,
        files: &Arc<FileSet>,
        pp: Option<&Arc<Pp>>,
        options: Wishes,
    ) -> Self {
        let packs = !spec.packed().is_empty();
        let has_stage = pp.is_some() || options.has_map;
        let is_packed = packs && !has_stage && source.chunk.is_none();
        // Rows of tokens are always made, so that a run with no output does what training would.
        let has_chunks = spec.sources.iter().any(|it| it.chunk.is_some() && spec.uses(it));
        let keeps_fields = options.decode || packs || has_chunks;
        Self {
            files: Arc::clone(files),
            pp: pp.cloned(),
            names: named_fields(spec, source, has_stage),
            is_packed,
            decodes: keeps_fields || spec.skip_errors || pp.is_some() || files.format().is_typed(),
            keeps_fields,
            skips_errors: spec.skip_errors,
            // Otherwise a batch would keep alive the dropped samples, or the windows, of its reads.
            shares_bytes: options.shares_bytes
                && !(has_stage || packs)
                && source.require.is_empty()
                && !files.info().reads_in_bulk(),
            // Only with truncation does an evaluation have one document in a row.
            checksums: match packs {
                true => {
                    let truncates = spec.pack_long == Some(PackLong::Truncate);
                    options.checksums && truncates && spec.pack_mode != Some(PackMode::Concat)
                }
                false => options.checksums || !keeps_fields,
            },
        }
    }

    /// Whether [`Decoder::collate`] gives what this stage and a plain batch would.
    pub(crate) fn can_wait_for_batch(&self) -> bool {
        let is_plain =
            self.pp.is_none() && !self.is_packed && !self.skips_errors && !self.checksums;
        is_plain && self.keeps_fields && self.files.format().is_typed()
    }

    /// Decodes the records of a batch, and writes its columns.
    pub(crate) fn collate(&self, rows: &Rows<'_, Record>, out: &mut Arrays) -> Result<()> {
        // The records lie all over their windows. Independent loads first let the cache's misses overlap.
        let fields =
            rows.samples().iter().flat_map(|record| &record.stored).flat_map(Sample::fields);
        black_box(fields.fold(0, |all, (name, bytes)| {
            all ^ name.bytes().next().unwrap_or(0)
                ^ bytes.first().unwrap_or(&0)
                ^ bytes.last().unwrap_or(&0)
        }));
        let decode = |record: &Record| {
            record.stored.as_ref().map_or(Ok(Example::new()), |it| self.decode(it))
        };
        Example::collate_decoded(rows, decode, out)
    }

    pub(crate) fn after(self, records: Pipeline<Record>) -> Pipeline<Record> {
        let name = if self.decodes { "decode" } else { "checksum" };
        records.try_map_as(name, move |record, rng| match record.stored {
            Some(sample) => self.run(&sample, rng),
            None => Ok(record),
        })
    }

    #[inline]
    pub(crate) fn run(&self, sample: &Sample, rng: &mut SampleRng) -> Result<Record> {
        let mut record =
            Record { crc32: self.checksums.then(|| sample.crc32()), ..Record::default() };
        if self.decodes {
            let mut fields = self.decode(sample)?;
            if let Some(pp) = &self.pp {
                // A format decodes only the wanted fields, so an op's error cannot list the others.
                let has_none = fields.iter().len() == 0;
                pp.apply(&mut fields, rng)
                    .map_err(|it| if has_none { it.cure(SEE_FIELDS) } else { it })?;
            }
            if self.keeps_fields {
                record.fields = fields;
            }
        }
        Ok(record)
    }

    fn decode(&self, sample: &Sample) -> Result<Example> {
        if let Some(typed) = self.files.decode(sample) {
            return self.select(typed?);
        }
        let Some(names) = &self.names else {
            return match &self.pp {
                Some(pp) => decode::fields_for(sample, pp),
                None if self.shares_bytes => decode::shared_fields(sample),
                None => decode::fields(sample),
            };
        };
        names.iter().try_fold(Example::new(), |example, name| {
            let value = match self.is_packed {
                true => decode::tokens(sample, name)?.into(),
                false => decode::named(sample, name, self.pp.is_none())?,
            };
            Ok(example.with(name, value))
        })
    }

    /// The named ones of the fields that a format has decoded.
    fn select(&self, mut all: Example) -> Result<Example> {
        let Some(names) = &self.names else { return Ok(all) };
        let lacks = |name: &&String| all.iter().all(|(field, _)| !stands_for(name, field));
        if let Some(name) = names.iter().find(lacks) {
            return Err(Error::new(format!("there is no field {name}")).cure(SEE_FIELDS));
        }
        let is_named = |field: &str| names.iter().any(|name| stands_for(name, field));
        // A packed key is in lower case.
        let is_odd =
            |field: &str| !is_named(field) || self.is_packed && !names.iter().any(|it| it == field);
        let odd: Vec<String> =
            all.iter().map(|it| it.0).filter(|it| is_odd(it)).map(String::from).collect();
        for field in odd {
            if let Some(value) = all.remove(&field).filter(|_| is_named(&field)) {
                all.set(&field.to_lowercase(), value);
            }
        }
        Ok(all)
    }
}
