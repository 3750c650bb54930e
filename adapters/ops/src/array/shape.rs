//! Ops that move values and change none.

use feedline_core::{Error, Result};
use feedline_loader::Array;

use super::cast::cast_exactly;
use super::limit::zeros;

/// The same values in another shape. One side may be `None`, and takes what is left.
pub fn reshape(array: &Array, shape: &[Option<usize>]) -> Result<Array> {
    let count = array.bytes().len() / array.dtype().size();
    let known = shape.iter().flatten().fold(1usize, |count, &side| count.saturating_mul(side));
    let sides: Vec<_> = shape.iter().map(|side| side.unwrap_or(count / known.max(1))).collect();
    let is_clear = shape.iter().filter(|side| side.is_none()).count() <= 1;
    let reshaped = Array::from_bytes(array.dtype(), &sides, array.bytes()).ok();
    reshaped.filter(|_| is_clear).ok_or_else(|| {
        Error::new(format!("the shape {:?} cannot become {}", array.shape(), describe(shape, "-1")))
    })
}

fn describe(shape: &[Option<usize>], open: &str) -> String {
    let side = |side: &Option<usize>| side.map_or(open.into(), |side| side.to_string());
    format!("[{}]", shape.iter().map(side).collect::<Vec<_>>().join(", "))
}

/// The array without its last axis, which must have the length 1.
pub fn squeeze_last_dim(array: &Array) -> Result<Array> {
    match array.shape() {
        [shape @ .., 1] => Array::from_bytes(array.dtype(), shape, array.bytes()),
        shape => Err(Error::new(format!("the shape {shape:?} does not end in 1"))),
    }
}

/// Joins arrays of one type along `axis`, which counts from the end if it is negative.
pub fn concat(arrays: &[&Array], axis: i64) -> Result<Array> {
    let first = arrays.first().ok_or_else(|| Error::new("there is no array to join"))?;
    let mut shape = first.shape().to_vec();
    let at = usize::try_from(if axis < 0 { axis + shape.len() as i64 } else { axis }).ok();
    let at = at
        .filter(|&at| at < shape.len())
        .ok_or_else(|| Error::new(format!("the shape {shape:?} has no axis {axis}")))?;
    for other in &arrays[1..] {
        let fits = (other.dtype(), other.shape().len()) == (first.dtype(), shape.len())
            && (0..shape.len()).all(|it| it == at || other.shape()[it] == shape[it]);
        if !fits {
            return Err(Error::new(format!("{first:?} and {other:?} do not join on axis {axis}")));
        }
        shape[at] = shape[at].saturating_add(other.shape()[at]);
    }
    let mut out = zeros(first.dtype(), &shape)?;
    let rows = shape[..at].iter().product::<usize>().max(1);
    let (stride, mut start) = (out.bytes().len() / rows, 0);
    for array in arrays.iter().filter(|array| !array.bytes().is_empty()) {
        let width = array.bytes().len() / rows;
        for (to, from) in out.bytes_mut().chunks_mut(stride).zip(array.bytes().chunks(width)) {
            to[start..start + width].copy_from_slice(from);
        }
        start += width;
    }
    Ok(out)
}

/// The entries at `indices` of the first axis.
pub fn gather(array: &Array, indices: &[usize]) -> Result<Array> {
    let (count, rest) = match array.shape() {
        [count, rest @ ..] if indices.iter().all(|index| index < count) => (*count, rest),
        shape => return Err(Error::new(format!("an index is outside the shape {shape:?}"))),
    };
    let mut out = zeros(array.dtype(), &[&[indices.len()], rest].concat())?;
    let width = array.bytes().len() / count.max(1);
    for (to, index) in out.bytes_mut().chunks_mut(width.max(1)).zip(indices) {
        to.copy_from_slice(&array.bytes()[index * width..][..width]);
    }
    Ok(out)
}

/// Where [`pad_to_shape`] puts the padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Before the values.
    Before,
    /// After them.
    After,
    /// Half on each side, and an odd one after.
    Both,
}

/// Pads with `value` up to `shape`, where `None` leaves an axis as it is. An array that is larger
/// than `shape`, or whose type cannot hold `value`, is an error.
pub fn pad_to_shape(
    array: &Array,
    shape: &[Option<usize>],
    value: f64,
    padding: Padding,
) -> Result<Array> {
    let old = array.shape();
    let new: Vec<_> = shape.iter().zip(old).map(|(new, &old)| new.unwrap_or(old)).collect();
    if shape.len() != old.len() || new.iter().zip(old).any(|(new, old)| new < old) {
        let shape = describe(shape, "None");
        return Err(Error::new(format!("the shape {old:?} cannot be padded to {shape}")));
    }
    let mut out = zeros(array.dtype(), &new)?;
    let size = array.dtype().size();
    if value != 0.0 {
        let value = cast_exactly(&Array::scalar(value), array.dtype())?.into_owned();
        out.bytes_mut().chunks_mut(size).for_each(|cell| cell.copy_from_slice(value.bytes()));
    }
    // The axes after the last padded one are copied in one piece.
    let last = new.iter().zip(old).rposition(|(new, old)| new != old).unwrap_or(0);
    let run = old[last..].iter().product::<usize>() * size;
    for (number, values) in array.bytes().chunks(run.max(1)).enumerate() {
        let (mut rest, mut start, mut stride) = (number, 0, size);
        for axis in (0..old.len()).rev() {
            let room = new[axis] - old[axis];
            start += stride
                * match padding {
                    Padding::Before => room,
                    Padding::After => 0,
                    Padding::Both => room / 2,
                };
            if axis < last {
                start += stride * (rest % old[axis]);
                rest /= old[axis];
            }
            stride *= new[axis];
        }
        out.bytes_mut()[start..start + run].copy_from_slice(values);
    }
    Ok(out)
}
