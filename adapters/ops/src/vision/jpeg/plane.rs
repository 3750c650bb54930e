//! The samples of one component that a window needs. Pairs are down and across.

use std::ops::Range;

use super::headers::{Component, Frame};
use super::idct::{self, Block};
use crate::simd::vectorized;
use crate::vision::view::Window;

pub(super) struct Plane {
    /// The pixels that one sample covers.
    pub(super) ratio: [usize; 2],
    /// The samples of the whole component.
    pub(super) size: [usize; 2],
    /// The blocks that `samples` holds.
    pub(super) blocks: [Range<usize>; 2],
    samples: Vec<u8>,
    factors: Option<Block>,
    /// In a progressive file, all blocks down to the window's last.
    coefficients: Vec<Block>,
    blocks_across: usize,
}

impl Plane {
    pub(super) fn new(frame: &Frame, component: &Component, window: Window) -> Self {
        let ratio = [0, 1].map(|axis| frame.max_sampling[axis] / component.sampling[axis]);
        let size = [0, 1].map(|axis| frame.size[axis].div_ceil(ratio[axis]));
        let (start, length) = ([window.top, window.left], [window.height, window.width]);
        let blocks = [0, 1].map(|axis| {
            // Upsampling looks at the next sample on each side.
            let margin = usize::from(ratio[axis] > 1);
            let end = (start[axis] + length[axis]).div_ceil(ratio[axis]) + margin;
            (start[axis] / ratio[axis]).saturating_sub(margin) / 8..end.min(size[axis]).div_ceil(8)
        });
        let blocks_across = frame.mcus()[1] * component.sampling[1];
        let kept = if frame.is_progressive { blocks[0].end * blocks_across } else { 0 };
        let samples = vec![0; blocks[0].len() * blocks[1].len() * 64];
        let coefficients = vec![[0; 64]; kept];
        Self { ratio, size, blocks, samples, factors: None, coefficients, blocks_across }
    }

    /// The quantiser at a component's first scan holds for all of them.
    pub(super) fn begin(&mut self, quantizer: &[u16; 64]) {
        self.factors.get_or_insert_with(|| idct::factors(quantizer));
    }

    pub(super) fn has_begun(&self) -> bool {
        self.factors.is_some()
    }

    #[inline(always)]
    pub(super) fn holds(&self, [y, x]: [usize; 2]) -> bool {
        self.blocks[0].contains(&y) && self.blocks[1].contains(&x)
    }

    /// Transforms a block that the plane [holds](Plane::holds).
    #[inline(always)]
    pub(super) fn put(&mut self, [y, x]: [usize; 2], block: &Block) {
        let stride = self.blocks[1].len() * 8;
        let at = ((y - self.blocks[0].start) * stride + x - self.blocks[1].start) * 8;
        if let Some(factors) = &self.factors {
            idct::inverse(block, factors, &mut self.samples[at..], stride);
        }
    }

    #[inline(always)]
    pub(super) fn coefficients(&mut self, [y, x]: [usize; 2]) -> Option<&mut Block> {
        self.coefficients.get_mut(y * self.blocks_across + x)
    }

    /// Transforms what the progressive scans have gathered.
    pub(super) fn finish(&mut self) {
        let coefficients = std::mem::take(&mut self.coefficients);
        let rows = coefficients.chunks(self.blocks_across).enumerate().skip(self.blocks[0].start);
        vectorized(
            #[inline(always)]
            move || {
                for (y, row) in rows {
                    for x in self.blocks[1].clone() {
                        self.put([y, x], &row[x]);
                    }
                }
            },
        );
    }

    /// These samples of the component's row `y`.
    #[inline(always)]
    pub(super) fn row(&self, y: usize, columns: Range<usize>) -> &[u8] {
        let row = (y - self.blocks[0].start * 8) * self.blocks[1].len() * 8;
        &self.samples[row + columns.start - self.blocks[1].start * 8..][..columns.len()]
    }
}
