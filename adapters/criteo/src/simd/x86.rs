//! AVX2 and AVX-512.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_mut};

use super::tile::{Columns, GROUP, categories};
use crate::layout::{CATEGORIES, Words};

pub(super) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

pub(super) fn has_avx512() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
}

#[target_feature(enable = "avx2,fma")]
pub(super) fn with_avx2<T>(job: impl FnOnce() -> T) -> T {
    job()
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
pub(super) fn with_avx512<T>(job: impl FnOnce() -> T) -> T {
    job()
}

/// Transposes 4 by 4 within each half of a register, the upper halves holding the next four rows.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn transpose_avx2(rows: &[&Words; GROUP], out: &mut Columns, group: usize) {
    for (part, rows) in rows.as_chunks::<8>().0.iter().enumerate() {
        for first in [0, 4, 8, 12, 16, 20, CATEGORIES - 4] {
            let four = |row: usize| cast(categories::<4>(rows[row], first));
            let pair = |row| _mm256_set_m128i(four(row + 4), four(row));
            let zip = |a, b| (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
            let ((a, b), (c, d)) = (zip(pair(0), pair(2)), zip(pair(1), pair(3)));
            let ((a, b), (c, d)) = (zip(a, c), zip(b, d));
            for (out, column) in out[first..].iter_mut().zip([a, b, c, d]) {
                cast_mut::<_, [[i32; 8]; 2]>(&mut out[group])[part] = cast(column);
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn transpose_avx512(rows: &[&Words; GROUP], out: &mut Columns, group: usize) {
    // Interleaving the first half of the registers with the second, four times, is a transpose.
    let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    for first in [0, CATEGORIES - 16] {
        let mut square = [_mm512_setzero_si512(); 16];
        for (register, row) in square.iter_mut().zip(rows) {
            *register = cast(categories::<16>(row, first));
        }
        for _ in 0..4 {
            let before = square;
            for i in 0..8 {
                square[2 * i] = _mm512_permutex2var_epi32(before[i], low, before[i + 8]);
                square[2 * i + 1] = _mm512_permutex2var_epi32(before[i], high, before[i + 8]);
            }
        }
        for (out, column) in out[first..].iter_mut().zip(square) {
            out[group] = cast(column);
        }
    }
}
