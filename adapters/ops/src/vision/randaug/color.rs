//! The distortions that change the values of RGB pixels and move none.

use crate::simd::{truncate, vectorized};

pub(super) fn map(values: &mut [u8], change: impl Fn(u8) -> u8) {
    vectorized(
        #[inline(always)]
        move || {
            for value in values {
                *value = change(*value);
            }
        },
    );
}

/// Moves from `base` towards `value` by `factor`, and past it if that is over 1.
#[inline(always)]
pub(super) fn blend(base: u8, value: u8, factor: f32) -> u8 {
    truncate(f32::from(base) + factor * (f32::from(value) - f32::from(base)))
}

#[inline(always)]
fn blend_row(bases: &[u8], row: &mut [u8], factor: f32) {
    for (value, &base) in row.iter_mut().zip(bases) {
        *value = blend(base, *value, factor);
    }
}

/// Maps each channel through the table that `table` makes of its histogram, if it makes one.
fn map_by_histogram(values: &mut [u8], table: impl Fn(&[usize; 256]) -> Option<[u8; 256]>) {
    let pixels = values.as_chunks_mut::<3>().0;
    let mut counts = [[0; 256]; 3];
    for pixel in pixels.iter() {
        for (counts, &value) in counts.iter_mut().zip(pixel) {
            counts[usize::from(value)] += 1;
        }
    }
    let tables = counts.map(|it| table(&it).unwrap_or(std::array::from_fn(|value| value as u8)));
    for pixel in pixels {
        for (table, value) in tables.iter().zip(pixel) {
            *value = table[usize::from(*value)];
        }
    }
}

pub(super) fn autocontrast(values: &mut [u8]) {
    map_by_histogram(values, |counts| {
        let low = counts.iter().position(|&count| count > 0)? as f32;
        let high = counts.iter().rposition(|&count| count > 0)? as f32;
        let scale = 255.0 / (high - low);
        (high > low).then(|| std::array::from_fn(|it| (it as f32 * scale - low * scale) as u8))
    });
}

pub(super) fn equalize(values: &mut [u8]) {
    map_by_histogram(values, |counts| {
        let brightest = counts.iter().rposition(|&count| count > 0)?;
        let step = counts[..brightest].iter().sum::<usize>() / 255;
        let mut darker = step / 2;
        (step > 0).then(|| {
            counts.map(|count| {
                let level = (darker / step).min(255) as u8;
                darker += count;
                level
            })
        })
    });
}

/// Blends each pixel with its grey.
pub(super) fn saturate(values: &mut [u8], width: usize, factor: f32) {
    let mut greys = vec![[0; 3]; width];
    vectorized(
        #[inline(always)]
        move || {
            for row in values.chunks_exact_mut(width * 3) {
                for (grey, &[red, green, blue]) in greys.iter_mut().zip(row.as_chunks().0) {
                    let unit = |value: u8| f32::from(value) * (1.0 / 255.0);
                    let sum = unit(red) * 0.2989 + unit(green) * 0.587 + unit(blue) * 0.114;
                    *grey = [truncate(sum * 255.5); 3];
                }
                blend_row(greys.as_flattened(), row, factor);
            }
        },
    );
}

/// Blends each pixel with a blur of its 3 by 3 neighbours. The border stays.
pub(super) fn sharpen(values: &mut [u8], width: usize, factor: f32) {
    if width < 3 {
        return;
    }
    let (source, stride, inner) = (values.to_vec(), width * 3, (width - 2) * 3);
    let (mut sums, mut blurred) = (vec![0.0; inner], vec![0; inner]);
    vectorized(
        #[inline(always)]
        move || {
            for y in 1..source.len() / stride - 1 {
                sums.fill(0.0);
                for tap in 0..9 {
                    let weight = if tap == 4 { 5.0 / 13.0 } else { 1.0 / 13.0 };
                    let row = &source[(y + tap / 3 - 1) * stride + tap % 3 * 3..];
                    for (sum, &value) in sums.iter_mut().zip(row) {
                        *sum += f32::from(value) * weight;
                    }
                }
                for (blurred, &sum) in blurred.iter_mut().zip(&sums) {
                    *blurred = truncate(sum);
                }
                blend_row(&blurred, &mut values[y * stride + 3..], factor);
            }
        },
    );
}
