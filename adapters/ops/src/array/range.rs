//! Linear maps of values, by channel.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType, Element};

use super::cast::cast;
use super::limit::zeros;
use super::shape::concat;
use crate::simd::vectorized;

/// Maps values from one range to another. The default maps 0 to 255 onto -1 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueRange {
    /// What `in_min` becomes.
    pub vmin: f32,
    /// What `in_max` becomes.
    pub vmax: f32,
    /// The start of the input's range: one for each channel, or one for all.
    pub in_min: Vec<f32>,
    /// Its end, likewise.
    pub in_max: Vec<f32>,
    /// Whether results are clipped to `vmin` and `vmax`.
    pub clip_values: bool,
}

impl Default for ValueRange {
    fn default() -> Self {
        Self { vmin: -1.0, vmax: 1.0, in_min: vec![0.0], in_max: vec![255.0], clip_values: false }
    }
}

impl ValueRange {
    /// The mapped values, as `f32`.
    pub fn apply(&self, array: &Array) -> Result<Array> {
        let (widths, vmin, span) = (self.widths()?, self.vmin, self.vmax - self.vmin);
        let mut out = map_channels(array, &self.in_min, &widths, move |unit| vmin + unit * span)?;
        if self.clip_values {
            let (least, most) = (vmin.min(self.vmax), vmin.max(self.vmax));
            out.values_mut::<f32>()?.iter_mut().for_each(|it| *it = it.max(least).min(most));
        }
        Ok(out)
    }

    /// `in_max - in_min` for each channel.
    pub(crate) fn widths(&self) -> Result<Vec<f32>> {
        let (low, high) = (&self.in_min, &self.in_max);
        let width = |at: usize| high[at % high.len()] - low[at % low.len()];
        let widths: Vec<f32> = (0..channels(low, high)?).map(width).collect();
        match widths.contains(&0.0) {
            true => Err(Error::new("in_min and in_max are equal")),
            false => Ok(widths),
        }
    }
}

/// `(value - mean) / std`, as `f32`. Each list has a value for each channel, or one for all.
pub fn normalize(array: &Array, mean: &[f32], std: &[f32]) -> Result<Array> {
    if !std.iter().all(|&std| std > 0.0) {
        return Err(Error::new(format!("std: {std:?} is not above 0")));
    }
    map_channels(array, mean, std, |value| value)
}

fn channels(first: &[f32], second: &[f32]) -> Result<usize> {
    match (first.len(), second.len()) {
        (count @ 1.., 1) | (1, count @ 1..) => Ok(count),
        (count @ 1.., other) if count == other => Ok(count),
        (count, other) => {
            Err(Error::new(format!("lists of {count} and {other} values do not go together")))
        }
    }
}

/// `finish((value - shift) / divisor)`.
fn map_channels(
    array: &Array,
    shift: &[f32],
    divisor: &[f32],
    finish: impl Fn(f32) -> f32 + Copy,
) -> Result<Array> {
    let (channels, shape) = (channels(shift, divisor)?, array.shape());
    if channels > 1 && shape.last() == Some(&1) {
        return map_channels(&concat(&vec![array; channels], -1)?, shift, divisor, finish);
    }
    if channels > 1 && shape.last() != Some(&channels) {
        let error = Error::new(format!("the shape {shape:?} does not have {channels} channels"));
        return Err(error);
    }
    // Whole pixels and whole vectors, so that the loop is vectorised.
    let repeat = |values: &[f32]| values.repeat(channels * 128 / values.len());
    let (shift, divisor, mut out) = (repeat(shift), repeat(divisor), zeros(DType::F32, shape)?);
    let values = out.values_mut()?;
    match array.values::<u8>() {
        Ok(bytes) => map_runs(bytes, values, &shift, &divisor, finish),
        _ => map_runs::<f32>(cast(array, DType::F32)?.values()?, values, &shift, &divisor, finish),
    }
    Ok(out)
}

fn map_runs<E: Element + Into<f32>>(
    input: &[E],
    output: &mut [f32],
    shift: &[f32],
    divisor: &[f32],
    finish: impl Fn(f32) -> f32,
) {
    vectorized(
        #[inline(always)]
        move || {
            for (output, input) in output.chunks_mut(shift.len()).zip(input.chunks(shift.len())) {
                let factors = shift.iter().zip(divisor);
                for ((out, &value), (shift, divisor)) in output.iter_mut().zip(input).zip(factors) {
                    *out = finish((value.into() - shift) / divisor);
                }
            }
        },
    );
}
