//! A batch as named columns.

use bytes::Bytes;
use feedline_core::{Error, Result};

use super::{Array, DType};
use crate::{Footprint, Rows};

/// A sample type whose batches are [`Arrays`].
pub trait Collate: Sized {
    /// Adds the columns of `rows` to `arrays`, which is empty. Padding rows must be zero.
    fn collate(rows: &Rows<'_, Self>, arrays: &mut Arrays) -> Result<()>;

    /// Whether the sample counts, if it has a say in that. It goes into the column `_mask`.
    fn mask(&self) -> Option<bool> {
        None
    }
}

/// Runs `collate` on empty arrays. In a finite run it adds `_mask`, unless `collate` did.
pub(crate) fn collate_arrays<T>(
    rows: &Rows<'_, T>,
    collate: impl Fn(&Rows<'_, T>, &mut Arrays) -> Result<()>,
    arrays: &mut Arrays,
) -> Result<()> {
    arrays.clear();
    collate(rows, arrays)?;
    if rows.masked && arrays.get("_mask").is_none() {
        write_mask(arrays, rows.iter().map(|row| row.is_some()));
    }
    Ok(())
}

/// [`Collate::collate`], with `_mask` if any sample has a [`Collate::mask`].
pub(crate) fn collate_with_masks<T: Collate>(
    rows: &Rows<'_, T>,
    arrays: &mut Arrays,
) -> Result<()> {
    T::collate(rows, arrays)?;
    write_own_masks(arrays, rows.iter());
    Ok(())
}

/// Adds `_mask` if the sample in any of `rows` has a [`Collate::mask`], unless it is there.
pub(super) fn write_own_masks<'a, T: Collate + 'a>(
    arrays: &mut Arrays,
    rows: impl ExactSizeIterator<Item = Option<&'a T>> + Clone,
) {
    let is_masked = rows.clone().flatten().any(|sample| sample.mask().is_some());
    if is_masked && arrays.get("_mask").is_none() {
        write_mask(arrays, rows.map(|row| row.is_some_and(|it| it.mask() != Some(false))));
    }
}

pub(crate) fn write_mask(arrays: &mut Arrays, counts: impl ExactSizeIterator<Item = bool>) {
    let [mask] = arrays.add([("_mask", DType::Bool, &[counts.len()][..])]);
    mask.bytes_mut().iter_mut().zip(counts).for_each(|(cell, counts)| *cell = counts.into());
}

/// One field of a batch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Column {
    /// Rows of one shape, as one array.
    Dense(Array),
    /// Rows that differ in shape.
    Ragged(Ragged),
    /// A string for each row. Padding is empty.
    Text(Vec<String>),
    /// Each row's bytes, where they were read. Padding is empty.
    #[doc(hidden)]
    Shared(Vec<Bytes>),
}

/// Arrays of one type and different shapes, laid end to end. Padding rows have no values.
#[derive(Clone, Debug, PartialEq)]
pub struct Ragged {
    pub(super) values: Array,
    pub(super) offsets: Vec<usize>,
    /// Each row's shape, all with the same number of dimensions.
    pub(super) shapes: Vec<usize>,
}

impl Ragged {
    /// All rows' values, as one list.
    pub fn values(&self) -> &Array {
        &self.values
    }

    /// The bytes of [`Ragged::values`], to be changed.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.values.bytes_mut()
    }

    /// Where each row starts in [`Ragged::values`], and then where the last one ends.
    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    /// The shape of `row`, which is all zeros for padding.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    pub fn shape(&self, row: usize) -> &[usize] {
        let dimensions = self.shapes.len() / (self.offsets.len() - 1);
        &self.shapes[row * dimensions..][..dimensions]
    }
}

/// A batch of named, typed columns, in buffers that are recycled.
#[derive(Clone, Debug, Default)]
pub struct Arrays {
    /// The columns, and after them the buffers of those that an earlier batch had.
    columns: Vec<(String, Column)>,
    len: usize,
}

impl Arrays {
    /// Each column's name and values, in the order in which they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Column)> {
        self.columns[..self.len].iter().map(|(name, column)| (name.as_str(), column))
    }

    /// As [`Arrays::iter`], with values that can be changed.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&str, &mut Column)> {
        self.columns[..self.len].iter_mut().map(|(name, column)| (name.as_str(), column))
    }

    /// The column `name`.
    pub fn get(&self, name: &str) -> Option<&Column> {
        self.iter().find(|column| column.0 == name).map(|column| column.1)
    }

    /// The column `name`, which must be dense.
    pub fn array(&self, name: &str) -> Result<&Array> {
        match self.get(name) {
            Some(Column::Dense(array)) => Ok(array),
            Some(_) => Err(Error::new(format!(
                "{name} is not dense: it is text, or its rows differ in shape"
            ))),
            None => {
                let names: Vec<&str> = self.iter().map(|column| column.0).collect();
                Err(Error::new(format!("the batch has no {name}, only: {}", names.join(", "))))
            }
        }
    }

    /// Removes the columns, and keeps their buffers for the next ones.
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Adds dense columns, each with a name, a type and a shape, and lends them to be filled.
    ///
    /// A column's bytes may be what the column in its place held before [`Arrays::clear`], so every
    /// value must be written.
    ///
    /// # Panics
    ///
    /// If the number of a column's bytes overflows.
    pub fn add<const N: usize>(
        &mut self,
        columns: [(&str, DType, &[usize]); N],
    ) -> [&mut Array; N] {
        let first = self.len;
        columns.iter().for_each(|(name, ..)| _ = self.slot(name));
        let mut slots = self.columns[first..].iter_mut();
        columns.map(|(_, dtype, shape)| {
            let (_, column) = slots.next().expect("a slot was made for each column");
            if !matches!(column, Column::Dense(_)) {
                *column = Column::Dense(column.take_array());
            }
            let Column::Dense(array) = column else { unreachable!("it was just made dense") };
            array.reset(dtype, shape);
            array
        })
    }

    /// Adds a column, as an earlier batch left it.
    pub(super) fn slot(&mut self, name: &str) -> &mut Column {
        if self.len == self.columns.len() {
            self.columns.push((String::new(), Column::Text(Vec::new())));
        }
        self.len += 1;
        let (own_name, column) = &mut self.columns[self.len - 1];
        name.clone_into(own_name);
        column
    }
}

impl Column {
    /// The column's buffer, for use in another kind of column.
    pub(super) fn take_array(&mut self) -> Array {
        match self {
            Self::Dense(array) | Self::Ragged(Ragged { values: array, .. }) => {
                std::mem::take(array)
            }
            Self::Text(_) | Self::Shared(_) => Array::default(),
        }
    }
}

impl PartialEq for Arrays {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Footprint for Arrays {
    fn footprint(&self) -> usize {
        let size = |(_, column): &(String, Column)| match column {
            Column::Dense(array) => array.footprint(),
            Column::Ragged(rows) => {
                rows.values.footprint() + rows.offsets.footprint() + rows.shapes.footprint()
            }
            Column::Text(rows) => rows.iter().map(|row| size_of::<String>() + row.capacity()).sum(),
            Column::Shared(rows) => rows.iter().map(|row| size_of::<Bytes>() + row.len()).sum(),
        };
        self.columns.iter().map(size).sum()
    }
}
