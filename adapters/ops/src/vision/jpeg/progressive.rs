//! A block of a progressive scan, as in annex G of ITU-T T.81.

use super::bits::Bits;
use super::headers::Scan;
use super::huffman::{END_OF_BLOCK, Table};
use super::idct::{Block, ZIGZAG};
use super::sequential;

#[inline(always)]
pub(super) fn dc(
    bits: &mut Bits<'_>,
    table: Option<&Table>,
    scan: &Scan,
    last: &mut i16,
    block: &mut Block,
) -> Option<()> {
    if scan.refines {
        block[0] |= (bits.take(1) as i16) << scan.shift;
    } else {
        sequential::dc(bits, table?, last)?;
        block[0] = *last << scan.shift;
    }
    Some(())
}

/// `empty_run` counts the blocks to come that have no new coefficient.
#[inline(always)]
pub(super) fn ac(
    source: &mut Bits<'_>,
    table: &Table,
    scan: &Scan,
    empty_run: &mut u32,
    block: &mut Block,
) -> Option<()> {
    // A copy stays in registers.
    let mut bits = *source;
    let (mut at, last) = (*scan.band.start(), *scan.band.end());
    // A bit for each coefficient of the band that is no longer zero, in zigzag order.
    let band = (u64::MAX << at) & (u64::MAX >> (63 - last));
    let known = if scan.refines { nonzero(block) & band } else { 0 };
    let (mut zeros, mut to_correct) = (band & !known, known);
    while *empty_run == 0 && at <= last {
        bits.refill();
        let (symbol, value) = table.decode(&mut bits)?;
        if symbol.advance == END_OF_BLOCK {
            *empty_run = (1 << symbol.run) + bits.take(symbol.run);
            break;
        }
        if scan.refines {
            // A run counts only the coefficients that are still zero.
            for _ in 0..symbol.run {
                zeros &= zeros.wrapping_sub(1);
            }
            at = zeros.trailing_zeros() as usize;
            let passed = to_correct & !zeros & zeros.wrapping_sub(1);
            correct(&mut bits, passed, scan.shift, block);
            (zeros, to_correct) = (zeros & zeros.wrapping_sub(1), to_correct ^ passed);
        } else {
            at += usize::from(symbol.run);
        }
        if symbol.size > 0 {
            block[usize::from(*ZIGZAG[..=last].get(at)?)] = value << scan.shift;
        }
        at += 1;
    }
    correct(&mut bits, to_correct, scan.shift, block);
    *empty_run = empty_run.saturating_sub(1);
    *source = bits;
    Some(())
}

#[inline(always)]
fn nonzero(block: &Block) -> u64 {
    let mut mask = 0;
    for (at, &place) in ZIGZAG.iter().enumerate() {
        mask |= u64::from(block[usize::from(place)] != 0) << at;
    }
    mask
}

/// Reads one more bit of the magnitude of each coefficient in `mask`.
#[inline(always)]
fn correct(bits: &mut Bits<'_>, mut mask: u64, shift: usize, block: &mut Block) {
    while mask != 0 {
        let value = &mut block[usize::from(ZIGZAG[mask.trailing_zeros() as usize]) % 64];
        let more = (bits.take(1) as i16) << shift;
        *value = value.wrapping_add(more * (*value >> 15 | 1));
        mask &= mask - 1;
    }
}
