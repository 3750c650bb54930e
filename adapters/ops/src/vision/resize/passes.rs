//! The two passes of a resize, one output row at a time.

use feedline_core::Result;
use feedline_loader::{Array, DType, Element};

use super::taps::Taps;
use crate::array::limit;
use crate::simd::{truncate, vectorized};
use crate::vision::view::View;

/// A pixel of up to this many channels is one vector. Rows of floats have as much to spare.
const LANES: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Order {
    DownFirst,
    /// The sums are multiplied by `factor` at the end.
    AcrossFirst {
        factor: f32,
    },
    /// Down first, as `a + (b - a) * weight`, which leaves a flat area exactly as it is.
    Lerp,
}

pub(super) trait Level: Element + Into<f32> {
    fn from_sum(sum: f32) -> Self;
}

impl Level for u8 {
    #[inline(always)]
    fn from_sum(sum: f32) -> Self {
        truncate(sum)
    }
}

impl Level for f32 {
    #[inline(always)]
    fn from_sum(sum: f32) -> Self {
        sum
    }
}

pub(super) fn resample<E: Level>(
    view: View<'_>,
    down: &Taps,
    across: &Taps,
    order: Order,
) -> Result<Array> {
    let (channels, values) = (view.channels, view.image.values::<E>()?);
    let mut out = limit::zeros(E::DTYPE, &[down.starts.len(), across.starts.len(), channels])?;
    // What lies between the passes is never held whole, but its size bounds the work.
    match order {
        Order::AcrossFirst { .. } => {
            limit::check(DType::U8, &[view.window.height, across.starts.len(), channels])?
        }
        _ => limit::check(DType::U8, &[down.starts.len(), view.window.width, channels])?,
    }
    let floats = |pixels: usize| {
        limit::check(DType::F32, &[pixels, channels]).map(|()| vec![0.0; pixels * channels + LANES])
    };
    let (mut wide, width) = (floats(view.window.width + across.width)?, across.starts.len());
    let (mut narrow, mut sums) = (floats(width)?, floats(width)?);
    let rows = out.values_mut::<E>()?.chunks_exact_mut(width * channels);
    let last = view.window.height - 1;
    vectorized(
        #[inline(always)]
        || {
            // The input row that `narrow` holds.
            let mut held = None;
            for (out, (start, weights)) in rows.zip(down.iter()) {
                let taps = (start..=last).zip(weights).filter(|tap| *tap.1 != 0.0);
                let mut factor = 1.0;
                match order {
                    Order::Lerp => {
                        let upper = view.row(values, channels, start);
                        let lower = view.row(values, channels, last.min(start + 1));
                        lerp_rows(upper, lower, weights[1], &mut wide);
                        lerp_pixels(&wide, across, channels, &mut sums);
                    }
                    Order::DownFirst => {
                        wide.fill(0.0);
                        for (y, &weight) in taps {
                            add_row(view.row(values, channels, y), weight, &mut wide);
                        }
                        blend_pixels(&wide, across, channels, &mut sums);
                    }
                    Order::AcrossFirst { factor: own } => {
                        factor = own;
                        sums.fill(0.0);
                        for (y, &weight) in taps {
                            if held.replace(y) != Some(y) {
                                for (to, &from) in
                                    wide.iter_mut().zip(view.row(values, channels, y))
                                {
                                    *to = from.into();
                                }
                                blend_pixels(&wide, across, channels, &mut narrow);
                            }
                            add_row(&narrow, weight, &mut sums);
                        }
                    }
                }
                for (out, &sum) in out.iter_mut().zip(&sums) {
                    *out = E::from_sum(sum * factor);
                }
            }
        },
    );
    Ok(out)
}

#[inline(always)]
fn add_row<E: Level>(row: &[E], weight: f32, sums: &mut [f32]) {
    for (sum, &value) in sums.iter_mut().zip(row) {
        *sum += value.into() * weight;
    }
}

#[inline(always)]
fn lerp_rows<E: Level>(upper: &[E], lower: &[E], weight: f32, out: &mut [f32]) {
    for ((out, &upper), &lower) in out.iter_mut().zip(upper).zip(lower) {
        *out = upper.into() + (lower.into() - upper.into()) * weight;
    }
}

#[inline(always)]
fn lanes(row: &[f32], at: usize) -> [f32; LANES] {
    let lanes = &row[at..at + LANES];
    [lanes[0], lanes[1], lanes[2], lanes[3]]
}

// The passes across compute whole vectors. The next pixel overwrites the lanes that are too many.

#[inline(always)]
fn lerp_pixels(row: &[f32], taps: &Taps, channels: usize, out: &mut [f32]) {
    let pixels = taps.starts.iter().zip(taps.weights.as_chunks::<2>().0).enumerate();
    if channels == 3 {
        for (x, (start, &[_, weight])) in pixels {
            let pair = &row[start * 3..][..3 + LANES];
            let (left, right) = (lanes(pair, 0), lanes(pair, 3));
            let mixed: [f32; LANES] =
                std::array::from_fn(|lane| left[lane] + (right[lane] - left[lane]) * weight);
            out[x * 3..][..LANES].copy_from_slice(&mixed);
        }
        return;
    }
    for (x, (start, &[_, weight])) in pixels {
        let (left, right) = row[start * channels..].split_at(channels);
        for ((out, left), right) in out[x * channels..].iter_mut().zip(left).zip(right) {
            *out = left + (right - left) * weight;
        }
    }
}

#[inline(always)]
fn blend_pixels(row: &[f32], taps: &Taps, channels: usize, out: &mut [f32]) {
    // A constant width unrolls the inner loop.
    match (channels, taps.width) {
        (3, 2) => blend_rgb(row, taps, 2, out),
        (3, 3) => blend_rgb(row, taps, 3, out),
        (3, 4) => blend_rgb(row, taps, 4, out),
        (3, width) => blend_rgb(row, taps, width, out),
        _ => {
            for (pixel, (start, weights)) in out.chunks_exact_mut(channels).zip(taps.iter()) {
                for (channel, out) in pixel.iter_mut().enumerate() {
                    let values = row[start * channels + channel..].iter().step_by(channels);
                    *out = weights.iter().zip(values).map(|(weight, value)| weight * value).sum();
                }
            }
        }
    }
}

#[inline(always)]
fn blend_rgb(row: &[f32], taps: &Taps, width: usize, out: &mut [f32]) {
    for (x, (start, weights)) in
        taps.starts.iter().zip(taps.weights.chunks_exact(width)).enumerate()
    {
        let pixels = &row[start * 3..][..width * 3 + 1];
        let mut sum = lanes(pixels, 0).map(|value| value * weights[0]);
        for (tap, weight) in weights.iter().enumerate().skip(1) {
            let pixel = lanes(pixels, tap * 3);
            sum = std::array::from_fn(|lane| sum[lane] + pixel[lane] * weight);
        }
        out[x * 3..][..LANES].copy_from_slice(&sum);
    }
}
