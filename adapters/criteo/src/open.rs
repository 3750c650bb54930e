//! Opens a list of Criteo files as one source.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use feedline_core::{Error, Fingerprint, Result, Shuffle};
use feedline_loader::Info;
use feedline_storage::{Location, redact};

use crate::day::Day;
use crate::days::{is_day, sort_days};
use crate::kernel::Transform;
use crate::layout::{ROW_BYTES, Split};
use crate::math::Modulus;
use crate::source::{Criteo, Files, Part};
use crate::stored::{Stored, torchrec_dense};

/// Whether `name` stands for files that are named as Criteo's are: `.bin`, `.npz` or `.npy`.
#[doc(hidden)]
pub fn is_criteo(name: &Path) -> bool {
    // A pattern's own ending may be in braces, or a star. Expanding any other would be wasted.
    let is_open =
        name.extension().is_none_or(|end| end.to_string_lossy().contains(['}', '*', '?', ']']));
    let files =
        if is_open { Location::expand(name) } else { Location::new(name).map(|it| vec![it]) };
    files.is_ok_and(|files| files.first().and_then(Form::of).is_some())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Binary = 0,
    Days = 1,
    Torchrec = 2,
}

impl Form {
    fn of(file: &Location) -> Option<Self> {
        match file.file_name().rsplit_once('.')?.1 {
            "bin" => Some(Self::Binary),
            "npz" => Some(Self::Days),
            "npy" => Some(Self::Torchrec),
            _ => None,
        }
    }

    fn of_all(paths: &[Location]) -> Result<Self> {
        let form = |path: &Location| {
            Self::of(path).ok_or_else(|| {
                Error::new("is not a Criteo .bin, .npz or .npy file")
                    .context(path)
                    .cure("raw days must first go through `feedline criteo prepare`")
            })
        };
        let first = paths.first().ok_or_else(|| Error::new("there are no Criteo files to read"))?;
        for path in paths {
            if form(path)? != form(first)? {
                return Err(Error::new(format_args!("{first} and {path} are of different forms"))
                    .cure("give only .bin, only .npz or only .npy files"));
            }
        }
        form(first)
    }
}

/// What a source's [`Info`] takes from one file.
#[derive(Clone)]
struct Extent {
    name: String,
    contents: Fingerprint,
    rows: Range<u64>,
}

/// The settings of a [`Criteo`] source.
#[derive(Clone)]
#[must_use]
pub struct CriteoBuilder {
    paths: Vec<PathBuf>,
    split: Option<Split>,
    max_ind_range: u64,
    narrow: bool,
}

impl fmt::Debug for CriteoBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = redact(&format!("{:?}", self.paths));
        f.debug_struct("CriteoBuilder")
            .field("paths", &format_args!("{paths}"))
            .finish_non_exhaustive()
    }
}

impl Criteo {
    /// Opens these files, in this order, with the default settings.
    pub fn open<P: AsRef<Path>>(paths: impl AsRef<[P]>) -> Result<Self> {
        Self::builder(paths).open()
    }

    /// Begins to open these files, in this order. They are all `.bin` files, all DLRM's `.npz` days,
    /// or all torchrec's `.npy` files, of which any of a day's three stands for the day. A name may be
    /// a glob or a brace pattern, and a `.bin` file's may be a URL. Days that were sorted as text,
    /// as by `day_*`, are read in the order of their numbers.
    pub fn builder<P: AsRef<Path>>(paths: impl AsRef<[P]>) -> CriteoBuilder {
        let paths = paths.as_ref().iter().map(|path| path.as_ref().to_owned()).collect();
        CriteoBuilder { paths, split: None, max_ind_range: 0, narrow: false }
    }
}

impl CriteoBuilder {
    /// Reads only this split of each day. A file such as `val_data.bin` is a split already: it is
    /// read whole if it is this one, and refused if it is another.
    pub fn split(mut self, split: Split) -> Self {
        self.split = Some(split);
        self
    }

    /// Takes each category modulo `range`, with a result that is never negative. The default, 0,
    /// leaves categories as they are.
    pub fn max_ind_range(mut self, range: u64) -> Self {
        self.max_ind_range = range;
        self
    }

    /// Makes `sparse` and `offsets` arrays of `i32`, which is half the bytes of DLRM's `i64`.
    pub fn i32_categories(mut self) -> Self {
        self.narrow = true;
        self
    }

    /// Checks the files' sizes and headers. It reads no more than a few rows of each.
    pub fn open(&self) -> Result<Criteo> {
        let paths = self.paths.iter().map(Location::expand).collect::<Result<Vec<_>>>()?.concat();
        let (form, modulus) = (Form::of_all(&paths)?, Modulus::new(self.max_ind_range)?);
        let paths = if form == Form::Torchrec { torchrec_days(&paths)? } else { paths };
        let folder = Location::common_folder(&paths)?;
        // Each file's place among those given, in the order of reading.
        let mut order: Vec<usize> = (0..paths.len()).collect();
        if paths.iter().all(|path| is_day(&path.file_name())) {
            sort_days(&mut order, |&at| paths[at].to_string());
        }
        let (mut parts, mut samples) = (Vec::new(), 0u64);
        let (mut days, mut stored) = (Vec::new(), Vec::new());
        let (mut extents, mut released) = (Vec::new(), BTreeMap::new());
        for &at in &order {
            let path = &paths[at];
            let (all, contents) = if form == Form::Days {
                let day = days.push_mut(Day::open(local(path)?)?);
                (day.rows(), day.fingerprint())
            } else {
                let file = stored.push_mut(match form {
                    Form::Binary => Stored::binary(path)?,
                    _ => Stored::torchrec(local(path)?)?,
                });
                (file.rows(), file.probe()?)
            };
            let (split, name) = (self.split_of(path)?, path.name_in(folder.as_ref())?);
            let rows = if form == Form::Torchrec { split.of_torchrec(all) } else { split.of(all) };
            let extent = Extent { name: name.clone(), contents, rows: rows.clone() };
            released.insert(at, Extent { rows: split.of(all), ..extent.clone() });
            extents.push(extent);
            let first = samples;
            samples = samples.saturating_add(rows.end - rows.start);
            parts.push(Part { location: path.clone(), name, first, rows });
        }
        if samples == 0 {
            return Err(Error::new("has no rows to read").context(&paths[0]));
        }

        let remote = paths.iter().any(|path| matches!(path, Location::Url(_)));
        let mut info = self.info(form, remote, &extents);
        let swapped = form == Form::Torchrec && self.split.is_some_and(|it| it != Split::Train);
        let faults = [
            (!order.is_sorted(), "days were read in the order of their names as text"),
            (swapped, "torchrec's val and test were swapped"),
        ];
        let faults: Vec<&str> = faults.iter().filter(|it| it.0).map(|it| it.1).collect();
        if !faults.is_empty() {
            let then = self.info(form, remote, &released.into_values().collect::<Vec<_>>());
            info = info.misread_as(then, faults.join(", and "));
        }
        let fits = stored.iter_mut().fold(true, |fits, file| file.map(info.bytes()) & fits);
        let files = if form == Form::Days { Files::Days(days) } else { Files::Stored(stored) };
        let transform = Transform { logarithm: form != Form::Torchrec, modulus };
        Ok(Criteo { info, parts, files, fits, remote, transform, narrow: self.narrow })
    }

    fn info(&self, form: Form, remote: bool, files: &[Extent]) -> Info {
        let mut hash = Fingerprint::new().word(form as u64).word(self.max_ind_range);
        for Extent { contents, rows, .. } in files {
            hash = hash.word(contents.finish()).word(rows.start).word(rows.end);
        }
        let sizes = files.iter().map(|file| (file.name.clone(), file.rows.end - file.rows.start));
        let samples = sizes.clone().map(|(_, rows)| rows).fold(0, u64::saturating_add);
        let info = Info::new(samples, hash).with_bytes(samples.saturating_mul(ROW_BYTES));
        let info = info.with_parts(sizes).columnar();
        let info = if remote { info.remote() } else { info };
        if form == Form::Days { info.sequential().with_shuffle(Shuffle::None) } else { info }
    }

    fn split_of(&self, path: &Location) -> Result<Split> {
        let named = Split::ALL.into_iter().find(|split| path.file_name() == split.file_name());
        match (named, self.split) {
            (Some(named), Some(wanted)) if named != wanted => {
                Err(Error::new(format_args!("holds the {named} split, not {wanted}"))
                    .context(path)
                    .cure(format_args!("read {}", wanted.file_name())))
            }
            (None, Some(wanted)) => Ok(wanted),
            _ => Ok(Split::Train),
        }
    }
}

fn local(file: &Location) -> Result<&Path> {
    match file {
        Location::Path(path) => Ok(path),
        Location::Url(url) => {
            Err(Error::new("of Criteo's files, only .bin can be read from a store")
                .context(url)
                .cure("copy it here; `feedline criteo convert` makes .bin files of .npz days"))
        }
    }
}

/// Each day once, by its file of dense features, however many of its three files were named.
fn torchrec_days(files: &[Location]) -> Result<Vec<Location>> {
    let mut days = Vec::new();
    for file in files {
        let day = Location::Path(torchrec_dense(local(file)?)?);
        if !days.contains(&day) {
            days.push(day);
        }
    }
    Ok(days)
}
