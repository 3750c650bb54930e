//! A block of a sequential scan, as in annex F of ITU-T T.81.

use super::bits::Bits;
use super::huffman::{END_OF_BLOCK, Pair, Table};
use super::idct::ZIGZAG;

/// By the number of coefficients read, the place of the last. Past the block, it is 64.
const PLACES: [u8; 256] = {
    let (mut places, mut at) = ([64; 256], 0);
    while at < 64 {
        places[at + 1] = ZIGZAG[at];
        at += 1;
    }
    places
};

/// Adds the block's difference to `dc`.
#[inline(always)]
pub(super) fn dc(bits: &mut Bits<'_>, table: &Table, dc: &mut i16) -> Option<()> {
    bits.refill();
    let (symbol, difference) = table.decode(bits)?;
    *dc = dc.wrapping_add(difference);
    (symbol.run == 0).then_some(())
}

/// Fills a block of zeros, which has a spare place so that its end needs no branch of its own.
#[inline(always)]
pub(super) fn ac(bits: &mut Bits<'_>, table: &Table, block: &mut [i16; 65]) -> Option<()> {
    read_ac(bits, table, |count, value| {
        block[usize::from(PLACES[usize::from(count)]).min(64)] = value
    })
}

#[inline(always)]
pub(super) fn skip_ac(bits: &mut Bits<'_>, table: &Table) -> Option<()> {
    read_ac(bits, table, |_, _| ())
}

#[inline(always)]
fn read_ac(source: &mut Bits<'_>, table: &Table, mut store: impl FnMut(u8, i16)) -> Option<()> {
    // A copy stays in registers.
    let (mut bits, mut count) = (*source, 1);
    'block: loop {
        bits.refill();
        for _ in 0..2 {
            let word = bits.peek();
            let Pair { first, second } = table.look_up(word)?;
            count += first.advance;
            store(count, first.value(word));
            if count >= 64 {
                bits.skip(first.length);
                break 'block;
            }
            bits.skip(second.length);
            count += second.advance;
            store(count, second.value(word));
            if count >= 64 {
                break 'block;
            }
        }
    }
    *source = bits;
    (!(65..END_OF_BLOCK).contains(&count)).then_some(())
}
