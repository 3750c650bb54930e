//! A batch as a dict, whose arrays share its buffers.

use std::hint::black_box;
use std::sync::Arc;

use feedline::{Arrays, Batch, Column, Footprint, Ragged};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};

use crate::values::{Owner, View};

/// Just under the largest block that glibc adapts to.
const MAX_KEPT_BYTES: usize = 31 << 20;

/// Whether a batch has `_key`, and in which form.
#[derive(Clone, Copy)]
pub(crate) enum Keys {
    Absent,
    OneInRow,
    ListInRow,
}

/// A column, or where its values lie.
enum Exported<'py> {
    Ready(Bound<'py, PyList>),
    Dense(View),
    Ragged(Vec<View>),
}

/// The dict, and the batch, of which only the ids and the keys may be read from here on.
pub(crate) fn export(
    py: Python<'_>,
    mut batch: Batch<Arrays>,
    keys: Keys,
) -> PyResult<(Bound<'_, PyDict>, Arc<Batch<Arrays>>)> {
    if batch.iter().any(|(_, column)| matches!(column, Column::Shared(_))) {
        keep_heap(batch.footprint());
    }
    let rows = batch.rows();
    let is_padding: Vec<bool> = (0..rows).map(|row| batch.row(row).is_empty()).collect();
    let export = |(name, column): (&str, &mut Column)| {
        Ok((name.to_owned(), exported(py, column, &is_padding)?))
    };
    let columns = batch.iter_mut().map(export).collect::<PyResult<Vec<_>>>()?;
    let (dict, batch) = (PyDict::new(py), Arc::new(batch));
    let array = |view: View| view.into_numpy(py, Arc::clone(&batch) as Owner);
    for (name, column) in columns {
        match column {
            Exported::Ready(list) => dict.set_item(name, list)?,
            Exported::Dense(view) => dict.set_item(name, array(view)?)?,
            Exported::Ragged(views) => {
                dict.set_item(name, views.into_iter().map(array).collect::<PyResult<Vec<_>>>()?)?;
            }
        }
    }
    let all: Vec<&str> = if let Keys::Absent = keys { Vec::new() } else { batch.keys().collect() };
    let in_rows = (0..rows).map(|row| &all[batch.row(row)]);
    match keys {
        Keys::Absent => {}
        Keys::OneInRow => dict.set_item("_key", PyList::new(py, in_rows.map(|it| it.first()))?)?,
        Keys::ListInRow => dict.set_item("_key", PyList::new(py, in_rows)?)?,
    }
    Ok((dict, batch))
}

/// glibc keeps a free heap of twice the largest block that was ever freed. Without this one, it would
/// return each batch's `bytes` objects to the kernel, and fault their pages in again for the next.
fn keep_heap(bytes: usize) {
    black_box(Vec::<u8>::with_capacity(bytes.min(MAX_KEPT_BYTES)));
}

fn exported<'py>(
    py: Python<'py>,
    column: &mut Column,
    is_padding: &[bool],
) -> PyResult<Exported<'py>> {
    let bytes = |row: &[u8]| PyBytes::new(py, row);
    Ok(match column {
        Column::Text(texts) => Exported::Ready(PyList::new(py, &*texts)?),
        Column::Shared(all) => Exported::Ready(PyList::new(py, all.iter().map(|row| bytes(row)))?),
        Column::Dense(array) if array.is_binary() => {
            let width = array.bytes().len() / is_padding.len().max(1);
            let all = is_padding.iter().enumerate().map(|(row, &is_padding)| {
                bytes(if is_padding { &[] } else { &array.bytes()[row * width..][..width] })
            });
            Exported::Ready(PyList::new(py, all)?)
        }
        Column::Dense(array) => Exported::Dense(View::of(array)),
        Column::Ragged(ragged) if ragged.values().is_binary() => {
            let all =
                ragged.offsets().windows(2).map(|it| bytes(&ragged.values().bytes()[it[0]..it[1]]));
            Exported::Ready(PyList::new(py, all)?)
        }
        Column::Ragged(ragged) => Exported::Ragged(row_views(ragged)),
        _ => unreachable!("a column is dense, ragged, text or shared"),
    })
}

fn row_views(ragged: &mut Ragged) -> Vec<View> {
    let dtype = ragged.values().dtype();
    let shapes: Vec<Vec<usize>> =
        (0..ragged.offsets().len() - 1).map(|row| ragged.shape(row).into()).collect();
    let lengths: Vec<usize> =
        ragged.offsets().windows(2).map(|it| (it[1] - it[0]) * dtype.size()).collect();
    let mut rest = ragged.bytes_mut();
    let view =
        |(shape, length)| View::new(rest.split_off_mut(..length).unwrap_or_default(), dtype, shape);
    shapes.into_iter().zip(lengths).map(view).collect()
}
