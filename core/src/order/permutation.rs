//! A keyed bijection of `0..len`, computed and inverted in constant time and memory.

use crate::{Fingerprint, SampleRng};

/// Up to this size a Feistel network is visibly biased, so the set is shuffled outright.
const TABLE: usize = 64;
/// Narrow halves collide often and need more rounds to hide it.
const NARROW: u64 = 1 << 14;
const ROUNDS: usize = 6;
const NARROW_ROUNDS: usize = 12;
/// Values that go through the rounds together, so that their multiplications overlap.
const GROUP: usize = 8;

#[derive(Clone, Debug)]
pub(super) enum Permutation {
    Table([u8; TABLE]),
    Feistel(Feistel),
}

impl Permutation {
    pub(super) fn new(len: u64, key: Fingerprint) -> Self {
        let mut rng = SampleRng::keyed(key);
        if len > TABLE as u64 {
            return Self::Feistel(Feistel::new(len, &mut rng));
        }
        let mut table = core::array::from_fn(|place| place as u8);
        for place in (1..len as usize).rev() {
            table.swap(place, rng.below(place as u64 + 1) as usize);
        }
        Self::Table(table)
    }

    pub(super) fn get(&self, place: u64) -> u64 {
        match self {
            Self::Table(table) => table[place as usize].into(),
            Self::Feistel(feistel) => feistel.walk(feistel.forward([place])[0]),
        }
    }

    /// The values at `first` and the places after it.
    pub(super) fn fill(&self, first: u64, out: &mut [u64]) {
        let mut done = 0;
        if let Self::Feistel(feistel) = self {
            for group in out.as_chunks_mut::<GROUP>().0 {
                let places = core::array::from_fn(|at| first + (done + at) as u64);
                *group = feistel.forward::<GROUP>(places).map(|value| feistel.walk(value));
                done += GROUP;
            }
        }
        for (at, value) in out.iter_mut().enumerate().skip(done) {
            *value = self.get(first + at as u64);
        }
    }

    pub(super) fn place_of(&self, value: u64) -> u64 {
        match self {
            Self::Table(table) => {
                table.iter().take_while(|&&each| u64::from(each) != value).count() as u64
            }
            Self::Feistel(feistel) => {
                let mut place = feistel.backward(value);
                while place >= feistel.len {
                    place = feistel.backward(place);
                }
                place
            }
        }
    }
}

/// A network on a grid of `rows` by `2^bits` cells. The grid exceeds `len` by less than one row,
/// so a value rarely lands outside and needs a second trip.
#[derive(Clone, Debug)]
pub(super) struct Feistel {
    len: u64,
    rows: u64,
    bits: u32,
    rounds: usize,
    keys: [u64; NARROW_ROUNDS],
}

impl Feistel {
    fn new(len: u64, rng: &mut SampleRng) -> Self {
        let bits = (u64::BITS - (len - 1).leading_zeros()) / 2;
        let rounds = if len < NARROW { NARROW_ROUNDS } else { ROUNDS };
        let mut keys = [0; NARROW_ROUNDS];
        keys[..rounds].fill_with(|| rng.word());
        Self { len, rows: len.div_ceil(1 << bits), bits, rounds, keys }
    }

    fn key_pairs(&self) -> &[[u64; 2]] {
        self.keys[..self.rounds].as_chunks().0
    }

    #[inline(always)]
    fn forward<const N: usize>(&self, values: [u64; N]) -> [u64; N] {
        let mask = (1 << self.bits) - 1;
        let mut cells = values.map(|value| (value >> self.bits, value & mask));
        for &[first, second] in self.key_pairs() {
            for (row, column) in &mut cells {
                let sum = *row + ((hash(*column, first) * self.rows) >> 32);
                *row = sum.min(sum.wrapping_sub(self.rows));
                *column = (*column + hash(*row, second)) & mask;
            }
        }
        cells.map(|(row, column)| row << self.bits | column)
    }

    fn backward(&self, value: u64) -> u64 {
        let mask = (1 << self.bits) - 1;
        let (mut row, mut column) = (value >> self.bits, value & mask);
        for &[first, second] in self.key_pairs().iter().rev() {
            column = column.wrapping_sub(hash(row, second)) & mask;
            let sum = row + self.rows - ((hash(column, first) * self.rows) >> 32);
            row = sum.min(sum.wrapping_sub(self.rows));
        }
        row << self.bits | column
    }

    #[inline(always)]
    fn walk(&self, mut value: u64) -> u64 {
        while value >= self.len {
            [value] = self.forward([value]);
        }
        value
    }
}

/// The round function: 32 bits from a half and a key.
#[inline(always)]
fn hash(half: u64, key: u64) -> u64 {
    let x = (half ^ key).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (x ^ (x >> 32)).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32
}
