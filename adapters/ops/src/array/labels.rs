//! Class numbers as vectors.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use super::cast::cast_exactly;
use super::limit::zeros;

/// Adds a last axis of `depth` `f32`s, which is `on` at each label and `off` elsewhere. A label
/// that is not from 0 to `depth - 1` is an error.
pub fn onehot(labels: &Array, depth: usize, on: f32, off: f32) -> Result<Array> {
    encode(labels, &[labels.shape(), &[depth]].concat(), depth, [on, off])
}

/// As [`onehot`], but all the labels of a list share one vector.
pub fn multihot(labels: &Array, depth: usize, on: f32, off: f32) -> Result<Array> {
    if labels.shape().len() > 1 {
        return Err(Error::new(format!("the shape {:?} is not a list of labels", labels.shape())));
    }
    encode(labels, &[depth], 0, [on, off])
}

/// `stride` is the distance between the vectors of two labels.
fn encode(labels: &Array, shape: &[usize], stride: usize, [on, off]: [f32; 2]) -> Result<Array> {
    let depth = shape[shape.len() - 1];
    let mut out = zeros(DType::F32, shape)?;
    let values = out.values_mut::<f32>()?;
    values.fill(off);
    for (row, &label) in cast_exactly(labels, DType::I64)?.values::<i64>()?.iter().enumerate() {
        let class =
            usize::try_from(label).ok().filter(|&class| class < depth).ok_or_else(|| {
                Error::new(format!(
                    "the label {label} is not one of {depth} classes, counted from 0"
                ))
            })?;
        values[row * stride + class] = on;
    }
    Ok(out)
}
