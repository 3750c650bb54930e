//! Wider vectors for plain loops.

/// Runs `work` compiled for AVX2 and BMI, where the processor has them. Mark `work` and all that it calls
/// `#[inline(always)]`. Rust neither fuses nor reorders float operations, so results stay the same.
#[inline(always)]
#[allow(unsafe_code, reason = "SIMD that is chosen at run time")]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
    {
        #[target_feature(enable = "avx2,bmi1,bmi2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: The processor has these features, as was just checked.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// `value as u8`, in a form that the compiler vectorises.
#[cfg(feature = "image")]
#[inline(always)]
pub(crate) fn truncate(value: f32) -> u8 {
    let value = if value > 0.0 { value } else { 0.0 };
    let value = if value < 255.0 { value } else { 255.0 };
    // Adding 2^23 leaves a whole number in the low bits.
    (value.floor() + 8_388_608.0).to_bits() as u8
}
