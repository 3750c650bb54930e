//! Which input pixels make each output pixel along one axis, and their weights.

use std::f32::consts::PI;

use feedline_core::Result;
use feedline_loader::DType;

use crate::array::limit;

#[derive(Clone, Copy)]
pub(super) enum Kernel {
    /// The covered length of each pixel. The weights are not normalised.
    Area,
    /// The two nearest pixels.
    Lerp,
    /// Keys' kernel on four pixels, with positions rounded to 1/1024.
    KeysTable,
    Triangle,
    Keys,
    Mitchell,
    Gaussian,
    Lanczos(f32),
}

impl Kernel {
    fn radius(self) -> f32 {
        match self {
            Self::Area | Self::Lerp | Self::Triangle => 1.0,
            Self::Gaussian => 1.5,
            Self::Keys | Self::KeysTable | Self::Mitchell => 2.0,
            Self::Lanczos(radius) => radius,
        }
    }

    /// The weight at the distance `x`. `libm` rounds alike on every machine.
    fn at(self, x: f32) -> f32 {
        match self {
            _ if x >= self.radius() => 0.0,
            Self::Area | Self::Lerp | Self::Triangle => 1.0 - x,
            Self::Keys | Self::KeysTable if x >= 1.0 => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
            Self::Keys | Self::KeysTable => ((1.5 * x - 2.5) * x) * x + 1.0,
            Self::Mitchell if x >= 1.0 => {
                ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0
            }
            Self::Mitchell => ((7.0 / 6.0 * x - 2.0) * x) * x + 8.0 / 9.0,
            Self::Gaussian => libm::exp(f64::from(-x * x) / 0.5) as f32,
            Self::Lanczos(_) if x <= 1e-3 => 1.0,
            Self::Lanczos(radius) => {
                radius * libm::sinf(PI * x) * libm::sinf(PI * x / radius) / (PI * PI * x * x)
            }
        }
    }
}

/// Each output pixel has `width` weights, the last of which may be zeros for pixels past the edge.
pub(super) struct Taps {
    pub(super) width: usize,
    /// The first input pixel of each output pixel.
    pub(super) starts: Vec<usize>,
    pub(super) weights: Vec<f32>,
}

impl Taps {
    /// For an axis of `old` pixels that becomes `new`.
    pub(super) fn new(kernel: Kernel, antialias: bool, old: usize, new: usize) -> Result<Self> {
        let scale = old as f32 / new as f32;
        let stretch = if antialias { scale.max(1.0) } else { 1.0 };
        let reach = if let Kernel::Area = kernel { scale } else { 2.0 * kernel.radius() * stretch };
        limit::check(DType::F64, &[new, reach as usize + 2])?;

        let (mut all, mut starts, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        for at in 0..new {
            let before = all.len();
            let start = match kernel {
                Kernel::Area => area(at, scale, old, &mut all),
                Kernel::Lerp => lerp(at, scale, old, &mut all),
                Kernel::KeysTable => keys_table(at, scale, old, &mut all),
                _ => sampled(kernel, antialias, at, [old, new], &mut all),
            };
            starts.push(start.min(old - 1));
            counts.push(all.len() - before);
        }
        let width = counts.iter().copied().fold(1, usize::max);
        let (mut weights, mut rest) = (vec![0.0; new * width], &all[..]);
        for (padded, count) in weights.chunks_exact_mut(width).zip(counts) {
            padded[..count].copy_from_slice(&rest[..count]);
            rest = &rest[count..];
        }
        Ok(Self { width, starts, weights })
    }

    /// The first input pixel and the weights of each output pixel.
    #[inline(always)]
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &[f32])> {
        self.starts.iter().copied().zip(self.weights.chunks_exact(self.width))
    }
}

// Each of these appends the weights of the output pixel `at`, and returns its first input pixel.

fn area(at: usize, scale: f32, old: usize, weights: &mut Vec<f32>) -> usize {
    let (from, to) = (at as f32 * scale, (at + 1) as f32 * scale);
    let first = (from as usize).min(old - 1);
    for pixel in first..(to.ceil() as usize).max(first + 1) {
        let (left, right) = (pixel as f32, (pixel + 1) as f32);
        let weight = if left < from && right > to { scale } else { right.min(to) - left.max(from) };
        match weights.last_mut() {
            // Rounding reached past the edge.
            Some(last) if pixel >= old => *last += weight,
            _ => weights.push(weight),
        }
    }
    first
}

fn lerp(at: usize, scale: f32, old: usize, weights: &mut Vec<f32>) -> usize {
    let centre = ((at as f32 + 0.5) * scale - 0.5).clamp(0.0, (old - 1) as f32);
    weights.extend([1.0 - centre.fract(), centre.fract()]);
    centre as usize
}

fn keys_table(at: usize, scale: f32, old: usize, weights: &mut Vec<f32>) -> usize {
    let centre = (at as f32 + 0.5) * scale - 0.5;
    let offset = ((centre - centre.floor()) * 1024.0).round_ties_even() / 1024.0;
    let (first, before) = (centre.floor() as i64 - 1, weights.len());
    for (pixel, distance) in (first..).zip([1.0 + offset, offset, 1.0 - offset, 2.0 - offset]) {
        if (0..old as i64).contains(&pixel) {
            let x = f64::from(distance);
            weights.push(match distance < 1.0 {
                true => (1.5 * x - 2.5) * x * x + 1.0,
                false => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
            } as f32);
        }
    }
    normalize(&mut weights[before..]);
    first.max(0) as usize
}

fn sampled(
    kernel: Kernel,
    antialias: bool,
    at: usize,
    [old, new]: [usize; 2],
    weights: &mut Vec<f32>,
) -> usize {
    let scale = 1.0 / (new as f32 / old as f32);
    let stretch = if antialias { scale.max(1.0) } else { 1.0 };
    let (centre, reach) = ((at as f32 + 0.5) * scale, kernel.radius() * stretch);
    let [first, last] = [(centre - reach - 0.5).ceil(), (centre + reach - 0.5).floor()]
        .map(|pixel| (pixel as usize).min(old - 1));
    let (before, shrink) = (weights.len(), 1.0 / stretch);
    weights.extend((first..=last).map(|it| kernel.at(((it as f32 + 0.5 - centre) * shrink).abs())));
    normalize(&mut weights[before..]);
    first
}

fn normalize(weights: &mut [f32]) {
    let total: f32 = weights.iter().sum();
    if total != 0.0 {
        weights.iter_mut().for_each(|weight| *weight *= 1.0 / total);
    }
}
