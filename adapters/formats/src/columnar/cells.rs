//! Arrow's columns, as rows of cells.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::DataType;
use feedline_core::{Error, Result};
use feedline_loader::DType;

use super::json;
use super::leaves::{Leaf, dtype};
use super::row::Cell;
use super::values::{bytes, items};
use crate::groups::RecordBuffer;

/// How the values of one field of a batch are read.
enum Values {
    /// Numbers within these levels of lists, of which there may be none.
    Numbers {
        lists: Vec<ArrayRef>,
        dtype: DType,
        bytes: Buffer,
        nulls: Option<NullBuffer>,
    },
    Text(ArrayRef),
    Bytes(ArrayRef),
    Json(ArrayRef),
}

struct Column<'a> {
    leaf: &'a Leaf,
    /// Its own nulls, and those of the structs that it is in.
    nulls: Option<NullBuffer>,
    values: Values,
}

/// Appends the rows of `batch`, with a cell for each of `leaves`.
pub(super) fn write(batch: &RecordBatch, leaves: &[Leaf], out: &mut RecordBuffer) -> Result<()> {
    let column = |leaf| {
        Column::new(batch, leaf).map_err(|it| it.context(format!("the column {}", leaf.name)))
    };
    let columns = leaves.iter().map(column).collect::<Result<Vec<_>>>()?;
    let (mut shape, mut text) = (Vec::new(), Vec::new());
    for row in 0..batch.num_rows() {
        for column in &columns {
            column.cell(row, &mut shape, &mut text).write(&column.leaf.name, &mut out.bytes);
        }
        out.end_record();
    }
    Ok(())
}

fn inner_values(list: &dyn Array) -> Option<&ArrayRef> {
    match list.data_type() {
        DataType::List(_) => Some(list.as_list::<i32>().values()),
        DataType::LargeList(_) => Some(list.as_list::<i64>().values()),
        DataType::FixedSizeList(..) => Some(list.as_fixed_size_list().values()),
        _ => None,
    }
}

fn without_dictionary(array: &ArrayRef) -> Result<ArrayRef> {
    match array.as_any_dictionary_opt() {
        Some(it) => arrow_select::take::take(it.values(), it.keys(), None).map_err(Error::other),
        None => Ok(Arc::clone(array)),
    }
}

impl Values {
    fn new(array: ArrayRef) -> Result<Self> {
        let (mut lists, mut inner) = (Vec::new(), Arc::clone(&array));
        while let Some(values) = inner_values(&inner).map(without_dictionary).transpose()? {
            lists.push(std::mem::replace(&mut inner, values));
        }
        let (dtype, bytes) = match (inner.data_type(), dtype(inner.data_type())) {
            // As JSON's `[]` is, until another row shows its type.
            (DataType::Null, _) => (DType::I64, Buffer::default()),
            (_, Some(DType::Bool)) => {
                let flags: Vec<u8> = inner.as_boolean().values().iter().map(u8::from).collect();
                (DType::Bool, Buffer::from_vec(flags))
            }
            (_, Some(dtype)) => {
                let data = inner.to_data();
                (dtype, data.buffers()[0].slice(data.offset() * dtype.size()))
            }
            (data_type, None) => {
                return Ok(match data_type {
                    _ if !lists.is_empty() => Self::Json(array),
                    data_type if data_type.is_string() => Self::Text(array),
                    data_type if data_type.is_binary() => Self::Bytes(array),
                    _ => Self::Json(array),
                });
            }
        };
        let nulls = inner.nulls().cloned();
        Ok(Self::Numbers { lists, dtype, bytes, nulls })
    }
}

impl<'a> Column<'a> {
    fn new(batch: &RecordBatch, leaf: &'a Leaf) -> Result<Self> {
        let (mut array, mut nulls) = (batch.column_by_name(&leaf.path[0]), None);
        for name in &leaf.path[1..] {
            nulls = NullBuffer::union(nulls.as_ref(), array.and_then(|outer| outer.nulls()));
            array = array.and_then(|outer| outer.as_struct_opt()?.column_by_name(name));
        }
        let array = without_dictionary(array.ok_or_else(|| Error::new("it is missing"))?)?;
        let nulls = NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref());
        Ok(Self { leaf, nulls, values: Values::new(array)? })
    }

    /// `shape` and `text` are for the cell to borrow.
    #[inline]
    fn cell<'b>(
        &'b self,
        row: usize,
        shape: &'b mut Vec<usize>,
        text: &'b mut Vec<u8>,
    ) -> Cell<'b> {
        const HAS_NULL: &str = "has a null within a list of numbers";
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Null;
        }
        shape.clear();
        match &self.values {
            Values::Text(array) => Cell::Text(bytes(array, row).unwrap_or_default()),
            Values::Bytes(array) => Cell::Binary(bytes(array, row).unwrap_or_default()),
            Values::Json(array) => {
                text.clear();
                match json::write(array, row, text) {
                    Some(()) => Cell::Text(text),
                    None => Cell::Problem(
                        "has a type that cannot be read: a union, an interval, a list view or a run-end encoding",
                    ),
                }
            }
            Values::Numbers { lists, dtype, bytes, nulls } => {
                let has_null = |nulls: Option<&NullBuffer>, range: &Range<usize>| {
                    nulls.is_some_and(|nulls| range.clone().any(|at| nulls.is_null(at)))
                };
                let mut range = row..row + 1;
                for list in lists {
                    let mut each = range.clone().filter_map(|at| Some(items(list, at)?.0));
                    let first = each.next().unwrap_or_default();
                    if has_null(list.nulls(), &range) {
                        return Cell::Problem(HAS_NULL);
                    }
                    if each.any(|other| other.len() != first.len()) {
                        return Cell::Problem("has lists of unequal lengths in one row");
                    }
                    shape.push(first.len());
                    range = first.start..first.start + range.len() * first.len();
                }
                let shape = self.leaf.tensor.as_ref().unwrap_or(shape);
                match bytes.get(range.start * dtype.size()..range.end * dtype.size()) {
                    _ if range.is_empty() => Cell::Array(*dtype, shape, &[]),
                    Some(bytes) if !has_null(nulls.as_ref(), &range) => {
                        Cell::Array(*dtype, shape, bytes)
                    }
                    _ => Cell::Problem(HAS_NULL),
                }
            }
        }
    }
}
