//! Huffman tables. A symbol is a run of zeros and the size of a value, whose bits follow its code.

use super::bits::Bits;

const FAST_BITS: usize = 10;
/// A code and its value then have at most 27 bits, so two fit one refill.
const MAX_SIZE: u8 = 11;
/// The advance of a symbol that ends its block.
pub(super) const END_OF_BLOCK: u8 = 128;

#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(super) struct Symbol {
    /// The bits of the code and the value. 0 marks no symbol.
    pub(super) length: u8,
    /// How many coefficients it covers in a sequential scan, or [`END_OF_BLOCK`].
    pub(super) advance: u8,
    pub(super) size: u8,
    pub(super) run: u8,
}

/// One look-up's symbols of a sequential scan. If only one fits, the second repeats it in place.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub(super) struct Pair {
    pub(super) first: Symbol,
    /// Its length is that of both.
    pub(super) second: Symbol,
}

impl Pair {
    fn of(first: Symbol) -> Self {
        Self { first, second: Symbol { advance: 0, ..first } }
    }
}

impl Symbol {
    /// The value that ends [`Symbol::length`] bits into `word`.
    #[inline(always)]
    pub(super) fn value(self, word: u64) -> i16 {
        // A value whose first bit is 0 is negative, and stored as its complement.
        let mask = (1i32 << self.size) - 1;
        let stored = word.rotate_left(self.length.into()) as i32 & mask;
        (stored - (mask & ((2 * stored - mask) >> 31))) as i16
    }
}

pub(super) struct Table {
    /// By the next bits, for the short codes.
    fast: [Pair; 1 << FAST_BITS],
    /// The other codes in order, each after the last 16 bits that start with it.
    slow: Vec<(u16, Symbol)>,
}

impl Table {
    /// `counts` are the numbers of codes of each length, and add up to that of `symbols`.
    pub(super) fn new(counts: &[u8; 16], symbols: &[u8]) -> Option<Self> {
        let mut table = Self { fast: [Pair::default(); 1 << FAST_BITS], slow: Vec::new() };
        let lengths =
            (1..).zip(counts).flat_map(|(it, &count)| std::iter::repeat_n(it, count.into()));
        let mut start = 0usize;
        for (length, &byte) in lengths.zip(symbols) {
            let (run, size) = (byte >> 4, byte & 15);
            let advance = if size == 0 && run < 15 { END_OF_BLOCK } else { run + 1 };
            let symbol = match size {
                0..=MAX_SIZE => Symbol { length: length + size, advance, size, run },
                _ => Symbol::default(),
            };
            let end = start + (1 << (16 - length));
            let last = u16::try_from(end - 1).ok()?;
            match usize::from(length) {
                ..=FAST_BITS if size <= MAX_SIZE => {
                    table.fast[start >> (16 - FAST_BITS)..end >> (16 - FAST_BITS)]
                        .fill(Pair::of(symbol));
                }
                _ => table.slow.push((last, symbol)),
            }
            start = end;
        }
        for at in 0..1 << FAST_BITS {
            let first = table.fast[at].first;
            let next = table.fast[(at << first.length) % (1 << FAST_BITS)].first;
            // The second code must lie within the bits looked up. Its value need not.
            if first.length > 0
                && next.length > 0
                && usize::from(first.length + next.length - next.size) <= FAST_BITS
            {
                table.fast[at].second = Symbol { length: first.length + next.length, ..next };
            }
        }
        Some(table)
    }

    /// The next symbol and its value. `bits` must have 27 ready.
    #[inline(always)]
    pub(super) fn decode(&self, bits: &mut Bits<'_>) -> Option<(Symbol, i16)> {
        let word = bits.peek();
        let symbol = self.look_up(word)?.first;
        bits.skip(symbol.length);
        Some((symbol, symbol.value(word)))
    }

    /// The one or two symbols at the top of `word`, which take at most 27 bits.
    #[inline(always)]
    pub(super) fn look_up(&self, word: u64) -> Option<Pair> {
        match self.fast[(word >> (64 - FAST_BITS)) as usize] {
            pair if pair.second.length > 0 => Some(pair),
            _ => self.decode_long((word >> 48) as u16).map(Pair::of),
        }
    }

    #[cold]
    fn decode_long(&self, next: u16) -> Option<Symbol> {
        let symbol = self.slow.get(self.slow.partition_point(|code| code.0 < next))?.1;
        (symbol.length > 0).then_some(symbol)
    }
}
