//! Click logs as a format of a file set.

use std::collections::HashSet;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};
use feedline_core::{Error, Fingerprint, Result, Shuffle};
use feedline_formats::{Columnar, Columns, Format, Listed, Part, Sample, Scanner, StoredRows};
use feedline_loader::{Array, Arrays, Example, Info};

use crate::batch::{Row, Target};
use crate::counts;
use crate::days::{is_day, sort_days};
use crate::files::{Form, table, torchrec_dense};
use crate::kernel::{NegativeCount, PADDING, Transform};
use crate::layout::{FIELDS, FIRST_CATEGORY, ROW_BYTES, Split, Words};
use crate::math::Modulus;
use crate::npy::Number;
use crate::simd::Isa;

/// The format `criteo`: `.bin` files, DLRM's `.npz` days or torchrec's `.npy` files.
#[derive(Clone, Copy, Debug)]
pub struct ClickLogs {
    max_ind_range: u64,
    modulus: Option<Modulus>,
    /// Whether batches hold `i32` categories.
    pub(crate) narrow: bool,
}

impl ClickLogs {
    /// Click logs whose categories are taken modulo `max_ind_range`, unless that is 0.
    pub fn new(max_ind_range: u64) -> Result<Self> {
        Ok(Self { max_ind_range, modulus: Modulus::new(max_ind_range)?, narrow: false })
    }

    fn transform(&self, stored: &StoredRows<'_>) -> Transform {
        // torchrec's three files hold logarithms already.
        Transform { logarithm: stored.columns.len() == 1, modulus: self.modulus }
    }

    /// Appends the rows as a `.bin` file would hold them.
    fn gather(&self, stored: &StoredRows<'_>, out: &mut Vec<Words>) -> Result<()> {
        if stored.columns.len() == 1 {
            out.extend(
                (0..stored.count()).map(|at| pod_read_unaligned::<Words>(stored.cell(at, 0))),
            );
            return Ok(());
        }
        let first = out.len();
        out.resize(first + stored.count(), [0; FIELDS]);
        let (rows, isa) = (&mut out[first..], Isa::best());
        for (at, row) in rows.iter_mut().enumerate() {
            cast_slice_mut(&mut row[1..FIRST_CATEGORY]).copy_from_slice(stored.cell(at, 0));
        }
        for (column, fields, modulus) in
            [(1, FIRST_CATEGORY..FIELDS, self.modulus), (2, 0..1, None)]
        {
            let number = Number::named(&stored.columns[column].name);
            for (at, row) in rows.iter_mut().enumerate() {
                let decoded =
                    number.decode(isa, stored.cell(at, column), modulus, &mut row[fields.clone()]);
                decoded.map_err(|misfit| {
                    misfit
                        .in_table(stored.row(at), fields.len())
                        .context(stored.columns[column].blob.location())
                })?;
            }
        }
        Ok(())
    }

    /// The rows after the logarithm and the modulus.
    pub(crate) fn rows(&self, stored: &StoredRows<'_>) -> Result<Vec<Words>> {
        let mut rows = Vec::new();
        self.gather(stored, &mut rows)?;
        let applied = self.transform(stored).apply(Isa::best(), &mut rows);
        applied.map(|()| rows).map_err(|found| negative(std::slice::from_ref(stored), found))
    }

    fn info(&self, form: Form, parts: &[Part<'_>]) -> Info {
        let start = Fingerprint::new().word(form as u64).word(self.max_ind_range);
        let add = |hash: Fingerprint, it: &Part<'_>| {
            hash.word(it.structure).word(it.rows.start).word(it.rows.end)
        };
        let info = Part::info(parts, parts.iter().fold(start, add));
        let bytes = info.samples().saturating_mul(ROW_BYTES);
        let info = info.with_bytes(bytes);
        if form == Form::Days { info.with_shuffle(Shuffle::None) } else { info }
    }
}

fn negative(stored: &[StoredRows<'_>], found: NegativeCount) -> Error {
    let mut rows = stored.iter().flat_map(|rows| (0..rows.count()).map(move |at| (rows, at)));
    let place = rows
        .nth(found.row)
        .map(|(rows, at)| format!("{}: row {}", rows.columns[0].blob.location(), rows.row(at)));
    Error::new(format_args!(
        "{} has a negative count, with no logarithm",
        place.unwrap_or_default()
    ))
    .cure("DLRM's preparation, like `feedline criteo prepare`, turns those to 0")
}

fn rows_of_split(file: &str, records: u64, wanted: Split) -> Result<Range<u64>> {
    match Split::of_file(file) {
        Some(named) if named == wanted => Ok(0..records),
        Some(named) => Err(Error::new(format_args!("holds the {named} split, not {wanted}"))
            .cure(format_args!("read {}", wanted.file_name()))),
        None if Form::of(file) == Form::Torchrec => Ok(wanted.of_torchrec(records)),
        None => Ok(wanted.of(records)),
    }
}

fn words(sample: &Sample) -> Result<Words> {
    sample.field("row").map(pod_read_unaligned)
}

impl Format for ClickLogs {
    fn name(&self) -> &str {
        "criteo"
    }

    fn endings(&self) -> &[&str] {
        &[".bin", ".npz", ".npy"]
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        table(file.blob(), self.modulus).map(|table| file.table(table))
    }

    fn decode(&self, sample: &Sample, _: &Columns) -> Option<Result<Example>> {
        Some(words(sample).map(|words| {
            let row = Row { words, narrow: self.narrow };
            let categories: Vec<i64> = row.categories().iter().map(|&it| it.into()).collect();
            Example::new()
                .with("dense", Array::list(row.dense()))
                .with("sparse", Array::list(&categories))
                .with("labels", Array::list(&[row.label()]))
        }))
    }

    fn columnar(&self) -> Option<&dyn Columnar> {
        Some(self)
    }

    fn select(&self, files: &mut Vec<Listed>, folder_split: Option<&str>) -> Result<()> {
        let name = |file: &Listed| file.location().file_name();
        files.retain(|file| !counts::FILES.contains(&&*name(file)));
        // A folder that `prepare` or `convert` wrote has a file for each split.
        let is_split = |file: &Listed| Split::of_file(&name(file));
        if let Some(split) =
            folder_split.filter(|_| files.iter().any(|file| is_split(file).is_some()))
        {
            let split = Some(split.parse()?);
            files.retain(|file| is_split(file) == split);
        }
        let form = |file: &Listed| Form::of(&name(file));
        let Some(first) = files.first() else { return Ok(()) };
        for file in files.iter() {
            if form(file) != form(first) {
                let (first, file) = (first.location(), file.location());
                return Err(Error::new(format_args!("{first} and {file} are of different forms"))
                    .cure("give only .bin, only .npz or only .npy files"));
            }
        }
        if form(first) == Form::Torchrec {
            // Each day once, however many of its three files were named.
            for file in files.iter_mut() {
                file.replace(torchrec_dense(file.location())?);
            }
            let mut seen = HashSet::new();
            files.retain(|file| seen.insert(file.location().clone()));
        }
        if files.iter().all(|file| is_day(&name(file))) {
            sort_days(files, |file| file.location().to_string());
        }
        Ok(())
    }

    fn split(&self, file: &str, records: u64, split: &str) -> Option<Result<Range<u64>>> {
        Some(split.parse().and_then(|wanted| rows_of_split(file, records, wanted)))
    }

    fn describe(&self, parts: &[Part<'_>]) -> Info {
        let form = parts.first().map_or(Form::Binary, |part| Form::of(part.name));
        // What version 1 of the order read.
        let (mut then, mut faults) = (parts.to_vec(), Vec::new());
        if !then.is_sorted_by_key(|part| part.found_at) {
            then.sort_by_key(|part| part.found_at);
            faults.push("days were read in the order of their names as text");
        }
        if form == Form::Torchrec && parts.iter().any(|part| part.rows != (0..part.records)) {
            let split = if parts.iter().all(|part| part.rows.start == 0) {
                Split::Val
            } else {
                Split::Test
            };
            then.iter_mut().for_each(|part| part.rows = split.of(part.records));
            faults.push("torchrec's val and test were swapped");
        }
        let info = self.info(form, parts);
        if faults.is_empty() {
            info
        } else {
            info.misread_as(self.info(form, &then), faults.join(", and "))
        }
    }
}

impl Columnar for ClickLogs {
    fn fill(&self, stored: &[StoredRows<'_>], rows: usize, out: &mut Arrays) -> Result<()> {
        let count: usize = stored.iter().map(StoredRows::count).sum();
        let padding = rows
            .checked_sub(count)
            .ok_or_else(|| Error::new(format_args!("{count} samples do not fit in {rows} rows")))?;
        let mut target = Target::new(out, rows, self.narrow)?;
        target.put_finished(count, padding, |_| &PADDING);
        let filled = match stored {
            [] => Ok(()),
            [only] if only.columns.len() == 1 => {
                let words: &[Words] = cast_slice(only.data[0]);
                target.put(self.transform(only), 0, count, |at| &words[only.place(at)])
            }
            [first, ..] => {
                let mut words = Vec::with_capacity(count);
                stored.iter().try_for_each(|rows| self.gather(rows, &mut words))?;
                target.put(self.transform(first), 0, count, |at| &words[at])
            }
        };
        filled.map_err(|found| negative(stored, found))
    }

    fn convert(&self, stored: &StoredRows<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.rows(stored).map(|rows| out.extend_from_slice(cast_slice(&rows)))
    }

    fn collate(&self, samples: &[Option<&Sample>], out: &mut Arrays) -> Result<()> {
        let rows = samples.iter().map(|sample| sample.map_or(Ok(PADDING), words));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        Target::new(out, rows.len(), self.narrow)?.put_finished(0, rows.len(), |at| &rows[at]);
        Ok(())
    }
}
