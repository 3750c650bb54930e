//! The inverse DCT of Arai, Agui and Nakajima in 16 bits, rounded as libjpeg-turbo's SIMD rounds it.

use wide::{i16x8, u8x16};

/// Coefficients, row by row.
pub(super) type Block = [i16; 64];

/// The place in a block of each coefficient of the file's order.
pub(super) const ZIGZAG: [u8; 64] = {
    let (mut places, mut at, mut diagonal) = ([0; 64], 0, 0u8);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                places[at] = row * 8 + diagonal - row;
                at += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    places
};

/// `cos(k * pi / 16) * sqrt(2)`, and 1 for k = 0.
const SCALES: [f64; 8] = [
    1.0,
    1.387_039_845,
    1.306_562_965,
    1.175_875_602,
    1.0,
    0.785_694_958,
    0.541_196_1,
    0.275_899_379,
];

/// The factor of each coefficient: its quantisation step and its scale, with two bits of fraction.
pub(super) fn factors(quantizer: &[u16; 64]) -> Block {
    let mut factors = [0; 64];
    for (&step, place) in quantizer.iter().zip(ZIGZAG.map(usize::from)) {
        let scale = (SCALES[place / 8] * SCALES[place % 8] * 16_384.0).round() as i64;
        factors[place] = ((i64::from(step) * scale + 2048) >> 12) as i16;
    }
    factors
}

/// Writes a block's samples to eight rows of `out`.
#[inline(always)]
pub(super) fn inverse(block: &Block, factors: &Block, out: &mut [u8], stride: usize) {
    let mut rows = [i16x8::ZERO; 8];
    for ((row, &values), &factors) in
        rows.iter_mut().zip(block.as_chunks().0).zip(factors.as_chunks().0)
    {
        *row = i16x8::from_array(values) * i16x8::from_array(factors);
    }
    let rows = i16x8::transpose(pass(i16x8::transpose(pass(rows))));
    let level = i16x8::splat(128);
    for y in [0, 2, 4, 6] {
        let both =
            u8x16::narrow_i16x8((rows[y] >> 5) + level, (rows[y + 1] >> 5) + level).to_array();
        out[y * stride..][..8].copy_from_slice(&both[..8]);
        out[(y + 1) * stride..][..8].copy_from_slice(&both[8..]);
    }
}

/// `value * factor / 256`.
#[inline(always)]
fn scale(value: i16x8, factor: i16) -> i16x8 {
    i16x8::mul_keep_high(value << 2, i16x8::splat(factor << 6))
}

/// Transforms eight columns at once.
#[inline(always)]
fn pass(x: [i16x8; 8]) -> [i16x8; 8] {
    let (sum04, difference04, sum26) = (x[0] + x[4], x[0] - x[4], x[2] + x[6]);
    let turned26 = scale(x[2] - x[6], 362) - sum26;
    let even = [sum04 + sum26, difference04 + turned26, difference04 - turned26, sum04 - sum26];

    let (sum53, difference53) = (x[5] + x[3], x[5] - x[3]);
    let (sum17, difference17) = (x[1] + x[7], x[1] - x[7]);
    let shared = scale(difference53 + difference17, 473);
    let odd0 = sum17 + sum53;
    let odd1 = scale(difference53, -413) - difference53 + shared - odd0;
    let odd2 = scale(sum17 - sum53, 362) - odd1;
    let odd3 = shared - scale(difference17, 277) - odd2;
    [
        even[0] + odd0,
        even[1] + odd1,
        even[2] + odd2,
        even[3] + odd3,
        even[3] - odd3,
        even[2] - odd2,
        even[1] - odd1,
        even[0] - odd0,
    ]
}
