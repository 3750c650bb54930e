//! NEON. It is part of AArch64's baseline, so the plain loops need nothing enabled.

use std::arch::aarch64::*;

use bytemuck::{cast, cast_mut};

use super::tile::{Columns, GROUP, categories};
use crate::layout::{CATEGORIES, Words};

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn transpose(rows: &[&Words; GROUP], out: &mut Columns, group: usize) {
    for (part, rows) in rows.as_chunks::<4>().0.iter().enumerate() {
        for first in [0, 4, 8, 12, 16, 20, CATEGORIES - 4] {
            let [a, b, c, d]: [int32x4_t; 4] = rows.map(|row| cast(categories::<4>(row, first)));
            let (even, odd) = (vzipq_s32(a, c), vzipq_s32(b, d));
            let (low, high) = (vzipq_s32(even.0, odd.0), vzipq_s32(even.1, odd.1));
            for (out, column) in out[first..].iter_mut().zip([low.0, low.1, high.0, high.1]) {
                cast_mut::<_, [[i32; 4]; 4]>(&mut out[group])[part] = cast(column);
            }
        }
    }
}
