//! The logarithm and the modulus, without branches so that loops over them become vector code.
//!
//! Every instruction set runs these same exactly rounded operations, which is why a batch does
//! not depend on the CPU.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use feedline_core::{Error, Result};

/// Adding 1.5 x 2^52 rounds a float to an integer, and leaves that in the low bits.
pub(crate) const ROUNDER: f64 = (3u64 << 51) as f64;

/// A minimax fit of `(ln(1 + f) - f) / f^2` for `1 + f` in `[sqrt(1/2), sqrt(2)]`, highest power
/// first. It leaves an error of 7e-9 in the logarithm.
const SERIES: [[f32; 2]; 4] = [
    [0.087_336_21, -0.144_418_7],
    [0.149_792_86, -0.165_523_35],
    [0.199_536_13, -0.250_024_9],
    [0.333_342_25, -0.499_999_82],
];

/// `ln(count + 1)` for `count >= 0`, the sum rounded to `f32` first as in DLRM. The result is one
/// of the two floats on either side of the true value.
#[inline(always)]
pub(crate) fn ln_1p(count: i32) -> f32 {
    let bits = (count as f32 + 1.0).to_bits() as i32;
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let f = f32::from_bits(bits.wrapping_sub(exponent << 23) as u32) - 1.0;
    // The odd and even powers are summed side by side, which halves the wait for each product.
    let (square, [mut odd, mut even]) = (f * f, SERIES[0]);
    for terms in &SERIES[1..] {
        (odd, even) = (odd.mul_add(square, terms[0]), even.mul_add(square, terms[1]));
    }
    (exponent as f32).mul_add(LN_2, odd.mul_add(f, even).mul_add(square, f))
}

/// Python's `%` by a fixed positive number, with no division.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Modulus {
    divisor: u32,
    /// `1 / divisor`, in units of 2^-32 and as a float.
    reciprocal: u32,
    inverse: f64,
}

impl Modulus {
    /// The modulus for a `max_ind_range`, in which 0 means none.
    pub(crate) fn new(range: u64) -> Result<Option<Self>> {
        if range > 1 << 31 {
            return Err(Error::new(format_args!(
                "a max_ind_range of {range} is above 2^31, the most that int32 categories allow"
            )));
        }
        let (divisor, inverse) = (range as u32, 1.0 / range as f64);
        Ok(u32::MAX.checked_div(divisor).map(|reciprocal| Self { divisor, reciprocal, inverse }))
    }

    pub(crate) fn get(self) -> u32 {
        self.divisor
    }

    /// Barrett's reduction: the estimated quotient is at most one too small.
    #[inline(always)]
    pub(crate) fn unsigned(self, value: u32) -> u32 {
        let quotient = ((u64::from(value) * u64::from(self.reciprocal)) >> 32) as u32;
        let rest = value.wrapping_sub(quotient.wrapping_mul(self.divisor));
        rest.min(rest.wrapping_sub(self.divisor))
    }

    /// In floats, which give a batch's 64-bit lanes in fewer instructions. It is exact: the centred
    /// quotient is at least `1 / 2m` from a tie, and is wrong by less than `2^-20 / m`.
    #[inline(always)]
    pub(crate) fn signed(self, value: i32) -> i32 {
        let (value, divisor) = (f64::from(value), f64::from(self.divisor));
        let centred = value + (1.0 - divisor) / 2.0;
        let quotient = centred.mul_add(self.inverse, ROUNDER) - ROUNDER;
        quotient.mul_add(-divisor, value + ROUNDER).to_bits() as i32 & i32::MAX
    }
}

#[cfg(test)]
mod tests {
    use feedline_core::{Fingerprint, SampleRng};

    use super::*;

    fn assert_within_one_unit(counts: impl Iterator<Item = i32>) {
        for count in counts {
            let (got, exact) = (ln_1p(count), f64::from(count as f32 + 1.0).ln());
            let between = f64::from(got.next_down()) < exact && exact < f64::from(got.next_up());
            assert!(between, "ln({count} + 1) is {exact}, not {got}");
        }
    }

    #[test]
    fn the_logarithm_is_within_one_unit() {
        assert_within_one_unit((0..100_000).chain((0..=i32::MAX).rev().step_by(9973)));
    }

    #[test]
    #[ignore = "tries 75 million floats: run it with --release"]
    fn the_logarithm_of_every_count_is_within_one_unit() {
        // Past 2^24, counts that round to one float have one logarithm.
        let large = ((1 << 24) as f32).to_bits()..=(i32::MAX as f32).to_bits();
        assert_within_one_unit((0..1 << 24).chain(large.map(|bits| f32::from_bits(bits) as i32)));
    }

    #[test]
    fn the_logarithm_never_moves() {
        let bits = [0, 1, 3, 925, 59_031, i32::MAX].map(|count| ln_1p(count).to_bits());
        assert_eq!(bits, [0, 1060205080, 1068593688, 1088067206, 1093649915, 1101784711]);
    }

    #[test]
    fn the_modulus_is_pythons() {
        let mut rng = SampleRng::keyed(Fingerprint::new());
        let mut ranges = vec![1, 2, 3, 7, 1 << 16, 10_000_000, (1 << 31) - 1, 1 << 31];
        ranges.extend((0..620).map(|i| 1 + rng.below(2 << (i % 31))));
        for range in ranges {
            let modulus = Modulus::new(range).unwrap().unwrap();
            let (near, top) = (range as u32, u32::MAX - u32::MAX % range as u32);
            let edges = [0, near, near.wrapping_neg(), 1 << 31, top];
            let edges = edges.into_iter().flat_map(|x| [x.wrapping_sub(1), x, x.wrapping_add(1)]);
            for value in edges.chain((0..200).map(|_| rng.below(1 << 32) as u32)) {
                assert_eq!(u64::from(modulus.unsigned(value)), u64::from(value) % range);
                let wanted = i64::from(value as i32).rem_euclid(range as i64);
                assert_eq!(i64::from(modulus.signed(value as i32)), wanted);
            }
        }
    }
}
