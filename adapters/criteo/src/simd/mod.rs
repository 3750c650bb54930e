//! Chooses an instruction set at run time.
//!
//! Arithmetic is written once, as plain loops that [`Isa::run`] compiles for each instruction set.
//! Only the transpose, which compilers do not vectorise, is written for each.

#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod neon;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use self::tile::{Columns, GROUP, TILE};
use crate::layout::Words;

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Isa(Kind);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Isa {
    /// Those that this CPU has, from the portable one to the fastest.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        let kinds = [
            (Kind::Portable, true),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, x86::has_avx2()),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, x86::has_avx512()),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, std::arch::is_aarch64_feature_detected!("neon")),
        ];
        kinds.into_iter().filter_map(|(kind, present)| present.then_some(Self(kind)))
    }

    pub(crate) fn best() -> Self {
        Self::available().last().unwrap_or(Self(Kind::Portable))
    }

    /// Runs `job` compiled for this instruction set. That reaches only as far as inlining does, so
    /// mark `job` and what it calls `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn run<T>(self, job: impl FnOnce(Self) -> T) -> T {
        match self.0 {
            // SAFETY: `available` found these instructions on this CPU.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => unsafe {
                x86::with_avx2(
                    #[inline(always)]
                    || job(Self(Kind::Avx2)),
                )
            },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => unsafe {
                x86::with_avx512(
                    #[inline(always)]
                    || job(Self(Kind::Avx512)),
                )
            },
            _ => job(self),
        }
    }

    /// Puts the categories of `rows` into each column's `group`.
    #[inline(always)]
    pub(crate) fn transpose(self, rows: &[&Words; GROUP], out: &mut Columns, group: usize) {
        match self.0 {
            Kind::Portable => {
                for (column, out) in out.iter_mut().enumerate() {
                    out[group] = rows.map(|row| tile::categories::<1>(row, column)[0]);
                }
            }
            // SAFETY: `available` found these instructions on this CPU.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => unsafe { x86::transpose_avx2(rows, out, group) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => unsafe { x86::transpose_avx512(rows, out, group) },
            // SAFETY: as above.
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => unsafe { neon::transpose(rows, out, group) },
        }
    }
}

/// Asks for the cache line that holds the start of `value`, without waiting for it.
///
/// It goes to the second-level cache, which can wait on many more lines at once than the first.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    let address = std::ptr::from_ref(value);
    // SAFETY: every x86-64 CPU has this instruction, and it only hints.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    // SAFETY: every AArch64 CPU has this instruction, and it only hints.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
