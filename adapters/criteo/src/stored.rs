//! The two forms whose rows can be read in any order: `.bin` files and torchrec's `.npy` files.

use std::path::{Path, PathBuf};

use feedline_core::{Error, Fingerprint, Result};
use feedline_storage::Location;

use crate::day::check_lengths;
use crate::layout::{CATEGORIES, DENSE, FIELDS, FIRST_CATEGORY, Words};
use crate::math::Modulus;
use crate::npy::Number;
use crate::rows::{Access, PLAIN, RowFile, Wanted};

/// The ends of the names of torchrec's three files, and the width of each.
const TORCHREC: [(&str, usize); 3] =
    [("_dense.npy", DENSE), ("_sparse.npy", CATEGORIES), ("_labels.npy", 1)];

#[derive(Debug)]
pub(crate) enum Stored {
    Binary(Box<RowFile>),
    /// The dense features, the categories and the labels.
    Torchrec(Box<[RowFile; 3]>),
}

impl Stored {
    pub(crate) fn binary(location: &Location) -> Result<Self> {
        Ok(Self::Binary(Box::new(RowFile::binary(location)?)))
    }

    /// Opens the three files of the day whose dense features are at `dense`.
    pub(crate) fn torchrec(dense: &Path) -> Result<Self> {
        let open = |(end, width)| RowFile::npy(&torchrec_sibling(dense, end)?, width);
        let files = [open(TORCHREC[0])?, open(TORCHREC[1])?, open(TORCHREC[2])?];
        if files[0].number != Number::F32 {
            return Err(
                Error::new("is not float32, as torchrec's logarithms are").context(dense.display())
            );
        }
        let lengths = [0, 1, 2].map(|at| (&TORCHREC[at].0[1..], files[at].rows));
        check_lengths(lengths).map_err(|error| error.context(dense.display()))?;
        Ok(Self::Torchrec(Box::new(files)))
    }

    fn files(&self) -> &[RowFile] {
        match self {
            Self::Binary(file) => std::slice::from_ref(&**file),
            Self::Torchrec(files) => &files[..],
        }
    }

    pub(crate) fn rows(&self) -> u64 {
        self.files()[0].rows
    }

    /// Checks a few rows, and gives their hash.
    pub(crate) fn probe(&self) -> Result<Fingerprint> {
        let mut hash = Fingerprint::new();
        for file in self.files() {
            file.visit(&file.sampled(), PLAIN, |(row, _), bytes| {
                hash = hash.bytes(bytes);
                // A `.bin` file has no header, so the labels are all that tells it from other bytes.
                let label = bytes.first_chunk().map_or(0, |word| i32::from_le_bytes(*word));
                if matches!(self, Self::Binary(_)) && !matches!(label, 0 | 1) {
                    return Err(Error::new(format_args!(
                        "row {row} has the label {label}, not 0 or 1"
                    ))
                    .context(&file.location)
                    .cure("a Criteo .bin file is rows of 40 little-endian int32, with no header"));
                }
                Ok(())
            })?;
        }
        Ok(hash)
    }

    /// Maps the files that can be. Returns whether maps suit any order of `set_bytes` bytes.
    pub(crate) fn map(&mut self, set_bytes: u64) -> bool {
        let files = match self {
            Self::Binary(file) => std::slice::from_mut(&mut **file),
            Self::Torchrec(files) => &mut files[..],
        };
        files.iter_mut().fold(true, |suited, file| file.map(set_bytes) & suited)
    }

    /// Lends all rows where they lie, if this is a mapped `.bin` file.
    pub(crate) fn in_place<R>(&self, read: impl FnOnce(&[Words]) -> R) -> Option<Result<R>> {
        let Self::Binary(file) = self else { return None };
        file.in_place(read)
    }

    /// Copies rows to `out`. `modulus` is only for categories that would not fit otherwise.
    pub(crate) fn gather(
        &self,
        wanted: &[Wanted],
        access: Access<'_>,
        modulus: Option<Modulus>,
        out: &mut [Words],
    ) -> Result<()> {
        match self {
            Self::Binary(file) => file.copy(wanted, access, 0..FIELDS, out),
            Self::Torchrec(files) => {
                let [dense, categories, labels] = &**files;
                dense.copy(wanted, access, 1..FIRST_CATEGORY, out)?;
                categories.gather(wanted, access, FIRST_CATEGORY..FIELDS, modulus, out)?;
                labels.gather(wanted, access, 0..1, None, out)
            }
        }
    }
}

/// The file of dense features of the torchrec day that `path` is one file of.
pub(crate) fn torchrec_dense(path: &Path) -> Result<PathBuf> {
    torchrec_sibling(path, TORCHREC[0].0)
}

fn torchrec_sibling(path: &Path, end: &str) -> Result<PathBuf> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let Some(day) = TORCHREC.iter().find_map(|(end, _)| name.strip_suffix(end)) else {
        return Err(Error::new("is not named as torchrec names a day's files")
            .context(path.display())
            .cure("the names end in _dense.npy, _sparse.npy and _labels.npy"));
    };
    Ok(path.with_file_name(format!("{day}{end}")))
}

#[cfg(test)]
mod tests {
    use feedline_core::{Layout, Order, Shuffle};

    use super::*;
    use crate::layout::ROW_BYTES;
    use crate::rows::is_clustered;

    #[test]
    fn only_a_window_shuffle_is_clustered() {
        let rows = 200_000_000;
        for shuffle in [Shuffle::None, Shuffle::Window, Shuffle::Full] {
            let order = Order::builder(rows, Layout::new(2048).unwrap()).shuffle(shuffle);
            let (order, mut ids) = (order.bytes(rows * ROW_BYTES).build().unwrap(), Vec::new());
            order.extend(1234, 1024, 256, &mut ids);
            let indices: Vec<_> = ids.iter().map(|id| id.index).collect();
            assert_eq!(is_clustered(&indices), shuffle == Shuffle::Window);
        }
    }

    #[test]
    fn positioned_reads_give_the_rows_of_the_map() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/train_data.bin");
        let bytes = std::fs::read(&path).unwrap();
        let mut file = Stored::binary(&Location::Path(path)).unwrap();
        file.map(0);
        let wanted = [(58, 0), (7, 3), (8, 1), (9, 4), (7, 2)];
        for (mapped, clustered) in [(false, false), (false, true), (true, false)] {
            let mut rows = [[0; FIELDS]; 5];
            file.gather(&wanted, Access { mapped, clustered, ..PLAIN }, None, &mut rows).unwrap();
            for (row, slot) in wanted {
                assert_eq!(bytemuck::bytes_of(&rows[slot]), &bytes[row as usize * 160..][..160]);
            }
        }
    }
}
