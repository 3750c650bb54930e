//! Opens a list of Criteo files as one source.

use std::path::{Path, PathBuf};

use feedline_core::{Error, Fingerprint, Result, Shuffle};
use feedline_loader::Info;

use crate::day::Day;
use crate::kernel::Transform;
use crate::layout::{ROW_BYTES, Split};
use crate::math::Modulus;
use crate::source::{Criteo, Files, Part};
use crate::stored::{Stored, torchrec_dense};

/// Whether `path` is named as a Criteo file is: `.bin`, `.npz` or `.npy`.
pub fn is_criteo(path: &Path) -> bool {
    Form::of(path).is_some()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Binary = 0,
    Days = 1,
    Torchrec = 2,
}

impl Form {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "bin" => Some(Self::Binary),
            "npz" => Some(Self::Days),
            "npy" => Some(Self::Torchrec),
            _ => None,
        }
    }

    fn of_all(paths: &[PathBuf]) -> Result<Self> {
        let form = |path: &PathBuf| {
            Self::of(path).ok_or_else(|| {
                Error::new("is not a Criteo .bin, .npz or .npy file")
                    .context(path.display())
                    .cure("raw days must first go through `feedline criteo prepare`")
            })
        };
        let first = paths.first().ok_or_else(|| Error::new("there are no Criteo files to read"))?;
        for path in paths {
            if form(path)? != form(first)? {
                let (first, path) = (first.display(), path.display());
                return Err(Error::new(format_args!("{first} and {path} are of different forms"))
                    .cure("give only .bin, only .npz or only .npy files"));
            }
        }
        form(first)
    }
}

/// The settings of a [`Criteo`] source.
#[derive(Clone, Debug)]
#[must_use]
pub struct CriteoBuilder {
    paths: Vec<PathBuf>,
    split: Option<Split>,
    max_ind_range: u64,
    narrow: bool,
}

impl Criteo {
    /// Opens these files, in this order, with the default settings.
    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::builder(paths).open()
    }

    /// Begins to open these files, in this order. They are all `.bin` files, all DLRM's `.npz` days,
    /// or all torchrec's `.npy` files, of which any of a day's three stands for the day.
    pub fn builder(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> CriteoBuilder {
        let paths = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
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
        let (form, modulus) = (Form::of_all(&self.paths)?, Modulus::new(self.max_ind_range)?);
        let paths =
            if form == Form::Torchrec { torchrec_days(&self.paths)? } else { self.paths.clone() };
        let mut hash = Fingerprint::new().word(form as u64).word(self.max_ind_range);
        let (mut parts, mut samples) = (Vec::new(), 0u64);
        let (mut days, mut stored) = (Vec::new(), Vec::new());
        for (path, name) in paths.iter().zip(names(&paths)?) {
            let (rows, contents) = if form == Form::Days {
                let day = days.push_mut(Day::open(path)?);
                (day.rows(), day.fingerprint())
            } else {
                let open = if form == Form::Binary { Stored::binary } else { Stored::torchrec };
                let file = stored.push_mut(open(path)?);
                (file.rows(), file.fingerprint()?)
            };
            let rows = self.split_of(path)?.of(rows);
            hash = hash.word(contents.finish()).word(rows.start).word(rows.end);
            let first = samples;
            samples = samples.saturating_add(rows.end - rows.start);
            parts.push(Part { path: path.clone(), name, first, rows });
        }
        if samples == 0 {
            return Err(Error::new("has no rows to read").context(paths[0].display()));
        }

        let bytes = samples.saturating_mul(ROW_BYTES);
        let fits = stored.iter_mut().fold(true, |fits, file| file.map(bytes) & fits);
        let sizes = parts.iter().map(|part| (part.name.clone(), part.rows.end - part.rows.start));
        let info = Info::new(samples, hash).with_bytes(bytes).with_parts(sizes);
        let (info, files) = match form {
            Form::Days => (info.sequential().with_shuffle(Shuffle::None), Files::Days(days)),
            _ => (info.columnar(), Files::Stored(stored)),
        };
        let transform = Transform { logarithm: form != Form::Torchrec, modulus };
        Ok(Criteo { info, parts, files, fits, transform, narrow: self.narrow })
    }

    fn split_of(&self, path: &Path) -> Result<Split> {
        let named = Split::ALL.into_iter().find(|split| path.ends_with(split.file_name()));
        match (named, self.split) {
            (Some(named), Some(wanted)) if named != wanted => {
                Err(Error::new(format_args!("holds the {named} split, not {wanted}"))
                    .context(path.display())
                    .cure(format_args!("read {}", wanted.file_name())))
            }
            (None, Some(wanted)) => Ok(wanted),
            _ => Ok(Split::Train),
        }
    }
}

/// Each day once, by its file of dense features, however many of its three files were named.
fn torchrec_days(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut days = Vec::new();
    for path in paths {
        let day = torchrec_dense(path)?;
        if !days.contains(&day) {
            days.push(day);
        }
    }
    Ok(days)
}

/// The paths from the deepest folder that holds all the files.
fn names(paths: &[PathBuf]) -> Result<Vec<String>> {
    let absolute = |path| std::path::absolute(path).map_err(|e| Error::at(Path::display(path), e));
    let paths = paths.iter().map(PathBuf::as_path).map(absolute).collect::<Result<Vec<_>>>()?;
    let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
    let root = paths[0].ancestors().skip(1).find(holds_all).unwrap_or(Path::new(""));
    Ok(paths
        .iter()
        .map(|path| path.strip_prefix(root).unwrap_or(path).display().to_string())
        .collect())
}
