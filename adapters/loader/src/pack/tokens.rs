//! A sample's tokens, as the packer holds them.

use std::borrow::Cow;
use std::sync::Arc;

use feedline_core::lane::{PackLong, PackMode};
use feedline_core::{Error, Result};

use crate::{Array, Collate, Example, Packing};

/// The rest of a split document may keep this many tokens alive that it does not need.
const MAX_SPARE_TOKENS: usize = 1 << 14;

/// A sample that can be packed, such as an [`Example`]. A type that decodes its tokens only when asked
/// saves making an example of each document.
pub trait Packable {
    /// The list of integers for the key `name`.
    fn tokens(&self, name: &str) -> Result<Cow<'_, Array>>;

    /// Fields such as `_id` and `_mask`, which become columns in an evaluation.
    fn carried(&self) -> Example {
        Example::new()
    }
}

impl Packable for Example {
    fn tokens(&self, name: &str) -> Result<Cow<'_, Array>> {
        self.array(name).map(Cow::Borrowed)
    }

    fn carried(&self) -> Example {
        self.underscored()
    }
}

pub(super) struct Tokens {
    /// Where each key's tokens start and the last one's end, and then the tokens. The pieces of a
    /// document share them, so that the thread that runs the lanes copies none.
    cells: Arc<Vec<i32>>,
    /// The tokens at the start and at the end of every key that belong to other pieces.
    cut: [usize; 2],
    /// The tokens of the first key, which the packer can thus know with no miss of the cache.
    length: usize,
    /// Whether it is a finished row, whose segments and positions follow its tokens in `cells`.
    is_row: bool,
    pub(super) truncated: bool,
    pub(super) carried: Example,
}

impl Tokens {
    /// The document of `sample`, unless it is empty or is to be dropped.
    pub(super) fn new(
        packing: &Packing,
        mode: PackMode,
        sample: &impl Packable,
    ) -> Result<Option<Self>> {
        let (mut cells, mut is_long, first) = (Vec::new(), false, packing.names.len() + 1);
        for (key, (name, &row)) in packing.names.iter().zip(&packing.lengths).enumerate() {
            let array = sample.tokens(name)?;
            let &[length] = array.shape() else {
                let shape = array.shape();
                return Err(Error::new(format!(
                    "{name} has the shape {shape:?}, and only a list can be packed"
                )));
            };
            is_long |= length > row;
            let kept = if packing.long == PackLong::Split { length } else { length.min(row) };
            if key == 0 {
                cells.reserve_exact(first + kept);
                cells.resize(first, first as i32);
            }
            array.append_as_i32(kept, &mut cells).map_err(|error| error.context(name))?;
            let end = cells.len().try_into();
            cells[key + 1] = end.map_err(|_| Error::new("a document has over 2^31 tokens"))?;
        }
        if cells.len() <= first || is_long && packing.long == PackLong::Drop {
            return Ok(None);
        }
        let truncated = is_long && packing.long == PackLong::Truncate;
        let document = Self {
            length: cells[1] as usize - first,
            cells: cells.into(),
            cut: [0; 2],
            is_row: false,
            truncated,
            carried: sample.carried(),
        };
        if mode == PackMode::Concat {
            let cure = "set pack_mode to \"best-fit\"";
            document.check_splittable(packing, "concat may cut any document", cure)?;
        } else if is_long && packing.long == PackLong::Split {
            let cure = "make the rows longer, or set pack_long to \"truncate\" or \"drop\"";
            document.check_splittable(packing, "it is longer than a row", cure)?;
        }
        Ok(Some(document))
    }

    /// A finished row of `length` cells, without its padding.
    pub(super) fn of_row(sample: &impl Packable, length: usize) -> Result<Self> {
        let [tokens, segments, positions] = Packing::columns_of("tokens").map(|name| {
            let array = sample.tokens(&name)?;
            match array.shape() == [length] {
                true => Ok(array),
                false => Err(Error::new(format!(
                    "{name} has the shape {:?}, not [{length}]",
                    array.shape()
                ))),
            }
        });
        let (tokens, segments, positions) = (tokens?, segments?, positions?);
        let real = segments.values::<i32>()?.partition_point(|&segment| segment != 0);
        let mut cells = Vec::with_capacity(2 + 3 * real);
        cells.extend([2, 2 + real as i32]);
        [tokens, segments, positions]
            .iter()
            .try_for_each(|it| it.append_as_i32(real, &mut cells))?;
        Ok(Self {
            length: real,
            cells: cells.into(),
            cut: [0; 2],
            is_row: true,
            truncated: false,
            carried: sample.carried(),
        })
    }

    /// The segments and the positions of a finished row.
    pub(super) fn finished(&self) -> Option<(&[i32], &[i32])> {
        self.is_row.then(|| self.cells[self.cells[1] as usize..].split_at(self.tokens(0).len()))
    }

    /// Pieces line up only if all keys are cut at the same tokens.
    fn check_splittable(&self, packing: &Packing, why: &str, cure: &str) -> Result<()> {
        let lengths = |key: usize| (self.tokens(key).len(), packing.lengths[key]);
        if (1..self.keys()).all(|key| lengths(key) == lengths(0)) {
            return Ok(());
        }
        let describe = |(key, name)| {
            let (tokens, row) = lengths(key);
            format!("{name} has {tokens} tokens for rows of {row}")
        };
        let keys: Vec<String> = packing.names.iter().enumerate().map(describe).collect();
        Err(Error::new(format!(
            "{why}, and keys of unequal lengths cannot be split: {}",
            keys.join(", and ")
        ))
        .cure(cure))
    }

    fn keys(&self) -> usize {
        self.cells[0] as usize - 1
    }

    pub(super) fn tokens(&self, key: usize) -> &[i32] {
        &self.cells
            [self.cells[key] as usize + self.cut[0]..self.cells[key + 1] as usize - self.cut[1]]
    }

    pub(super) fn length(&self, key: usize) -> usize {
        if key == 0 { self.length } else { self.tokens(key).len() }
    }

    pub(super) fn is_masked(&self) -> bool {
        self.carried.mask() == Some(false)
    }

    /// Cuts `length` tokens off the start of every key, and returns them.
    pub(super) fn split(&mut self, length: usize) -> Self {
        let (cells, carried) = (Arc::clone(&self.cells), self.carried.clone());
        let length = length.min(self.length);
        self.length -= length;
        let cut = [self.cut[0], self.cut[1] + self.length];
        self.cut[0] += length;
        // The rest may wait for a long time, and must not hold a large document's memory.
        if self.cut[0] >= self.length.max(MAX_SPARE_TOKENS) {
            self.shrink();
        }
        Self { cells, cut, length, is_row: false, truncated: false, carried }
    }

    /// Copies its own tokens out of the shared ones.
    fn shrink(&mut self) {
        let first = self.keys() + 1;
        let mut cells = Vec::with_capacity(first + self.keys() * self.tokens(0).len());
        cells.resize(first, first as i32);
        for key in 0..self.keys() {
            cells.extend_from_slice(self.tokens(key));
            cells[key + 1] = cells.len() as i32;
        }
        (self.cells, self.cut) = (cells.into(), [0; 2]);
    }
}
