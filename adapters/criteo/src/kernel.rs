//! The fused pass from stored rows to the arrays of a batch.

use crate::layout::{CATEGORIES, DENSE, FIELDS, FIRST_CATEGORY, Words};
use crate::math::{Modulus, ln_1p};
use crate::simd::{Columns, GROUP, Isa, TILE, prefetch};

/// What a padding row holds. Every transform leaves it zero.
pub(crate) static PADDING: Words = [0; FIELDS];

/// How many rows ahead of the one being worked on memory is asked for.
const AHEAD: usize = 48;
/// The dense features of a row, rounded up to whole registers.
const LANES: usize = 16;

/// What is still to be done to stored rows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Transform {
    /// The dense words are counts. Otherwise they are the bits of finished floats.
    pub(crate) logarithm: bool,
    pub(crate) modulus: Option<Modulus>,
}

/// A row has a negative count, whose logarithm would poison a model.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct NegativeCount {
    pub(crate) row: usize,
}

/// The arrays of a batch, with categories of type `C`.
pub(crate) struct Batch<'a, C> {
    pub(crate) labels: &'a mut [f32],
    pub(crate) dense: &'a mut [f32],
    pub(crate) sparse: &'a mut [C],
}

/// Some rows on their way to a batch, in the first-level cache. With it each of the 26 columns is
/// written several cache lines at a time, where single lines would evict each other.
#[repr(C, align(64))]
struct Tile {
    columns: Columns,
    labels: [f32; TILE],
    /// Each lane's counts so far, joined by `|`.
    signs: [i32; LANES],
    dense: [i32; TILE * DENSE + LANES],
}

impl Tile {
    const EMPTY: Self = Self {
        columns: [[[0; GROUP]; TILE / GROUP]; CATEGORIES],
        labels: [0.0; TILE],
        signs: [0; LANES],
        dense: [0; TILE * DENSE + LANES],
    };

    /// The three words after the dense features are done too, and then overwritten by the next row.
    #[inline(always)]
    fn put_dense(&mut self, at: usize, row: &Words, logarithm: bool) {
        self.labels[at] = row[0] as f32;
        let mut words = [0; LANES];
        words.copy_from_slice(&row[1..=LANES]);
        if logarithm {
            for (word, signs) in words.iter_mut().zip(&mut self.signs) {
                *signs |= *word;
                *word = ln_1p(*word).to_bits() as i32;
            }
        }
        self.dense[at * DENSE..][..LANES].copy_from_slice(&words);
    }

    #[inline(always)]
    fn write<C: From<i32>>(
        &self,
        modulus: Option<Modulus>,
        batch: &mut Batch<'_, C>,
        at: usize,
        len: usize,
    ) {
        batch.labels[at..][..len].copy_from_slice(&self.labels[..len]);
        let dense = bytemuck::cast_slice(&self.dense[..len * DENSE]);
        batch.dense[at * DENSE..][..len * DENSE].copy_from_slice(dense);
        let stride = batch.labels.len();
        for (number, column) in self.columns.iter().enumerate() {
            let out = &mut batch.sparse[number * stride + at..][..len];
            let pairs = out.iter_mut().zip(column.as_flattened());
            match modulus {
                Some(modulus) => {
                    pairs.for_each(|(out, &value)| *out = modulus.signed(value).into())
                }
                None => pairs.for_each(|(out, &value)| *out = value.into()),
            }
        }
    }
}

impl Transform {
    /// Writes `row(0)..row(count)` into `batch`, from its row `at` on.
    pub(crate) fn fill<'r, C: From<i32> + Copy>(
        self,
        isa: Isa,
        batch: &mut Batch<'_, C>,
        at: usize,
        count: usize,
        row: impl Fn(usize) -> &'r Words,
    ) -> Result<(), NegativeCount> {
        let signs = isa.run(
            #[inline(always)]
            |isa| {
                let mut tile = Tile::EMPTY;
                for start in (0..count).step_by(TILE) {
                    let len = TILE.min(count - start);
                    for group in 0..len.div_ceil(GROUP) {
                        let mut rows = [&PADDING; GROUP];
                        for (index, slot) in (start + group * GROUP..count).zip(&mut rows) {
                            // One row's worth at a time, so that fetching and arithmetic overlap.
                            let later = row((index + AHEAD).min(count - 1));
                            [0, 16, 32].into_iter().for_each(|word| prefetch(&later[word]));
                            *slot = row(index);
                            tile.put_dense(index % TILE, slot, self.logarithm);
                        }
                        isa.transpose(&rows, &mut tile.columns, group);
                    }
                    // The constant lets whole tiles compile to straight vector code.
                    match len {
                        TILE => tile.write(self.modulus, batch, at + start, TILE),
                        _ => tile.write(self.modulus, batch, at + start, len),
                    }
                }
                tile.signs[..DENSE].iter().fold(0, |all, signs| all | signs)
            },
        );
        check_signs(signs, count, row)
    }

    /// Transforms rows where they lie, for a pipeline whose stages look at each.
    pub(crate) fn apply(self, isa: Isa, rows: &mut [Words]) -> Result<(), NegativeCount> {
        if self.logarithm {
            let signs = rows.iter().flat_map(|row| &row[1..FIRST_CATEGORY]).fold(0, |a, b| a | b);
            check_signs(signs, rows.len(), |index| &rows[index])?;
        }
        isa.run(
            #[inline(always)]
            |_| {
                // Whole rows are computed and then chosen from, because 40 words fill whole
                // registers and 13 or 26 do not.
                for row in rows {
                    let mut reduced = *row;
                    if let Some(modulus) = self.modulus {
                        for value in &mut reduced[8..] {
                            *value = modulus.signed(*value);
                        }
                    }
                    let mut logarithms = *row;
                    if self.logarithm {
                        for value in &mut logarithms[..16] {
                            *value = ln_1p(*value).to_bits() as i32;
                        }
                    }
                    row[1..FIRST_CATEGORY].copy_from_slice(&logarithms[1..FIRST_CATEGORY]);
                    row[FIRST_CATEGORY..].copy_from_slice(&reduced[FIRST_CATEGORY..]);
                }
            },
        );
        Ok(())
    }
}

fn check_signs<'r>(
    signs: i32,
    count: usize,
    row: impl Fn(usize) -> &'r Words,
) -> Result<(), NegativeCount> {
    if signs >= 0 {
        return Ok(());
    }
    let negative = |&index: &usize| row(index)[1..FIRST_CATEGORY].iter().any(|&count| count < 0);
    Err(NegativeCount { row: (0..count).find(negative).unwrap_or(0) })
}

#[cfg(test)]
mod tests {
    use feedline_core::{Fingerprint, SampleRng};

    use super::*;

    fn rows(count: usize) -> Vec<Words> {
        let mut rng = SampleRng::keyed(Fingerprint::new().word(count as u64));
        let mut word = move |field| {
            let value = rng.below(1 << 32) as i32 >> rng.below(32);
            if field < FIRST_CATEGORY { value & i32::MAX } else { value }
        };
        (0..count).map(|_| std::array::from_fn(&mut word)).collect()
    }

    /// The rows that a batch holds, the dense features as bits. Its first row is left alone.
    fn through_a_batch<C>(isa: Isa, transform: Transform, rows: &[Words]) -> Vec<Vec<i64>>
    where
        C: From<i32> + Into<i64> + Copy,
    {
        let size = rows.len() + 1;
        let (mut labels, mut dense) = (vec![0.0; size], vec![0.0; size * DENSE]);
        let mut sparse = vec![C::from(0); size * CATEGORIES];
        let mut batch = Batch { labels: &mut labels, dense: &mut dense, sparse: &mut sparse };
        transform.fill(isa, &mut batch, 1, rows.len(), |index| &rows[index]).unwrap();
        let row = |at: usize| {
            let dense = dense[at * DENSE..][..DENSE].iter().map(|x| x.to_bits().into());
            dense.chain(sparse.chunks(size).map(|column| column[at].into())).collect()
        };
        assert!(labels[1..].iter().zip(rows).all(|(&label, row)| label == row[0] as f32));
        assert_eq!(row(0), vec![0; FIELDS - 1]);
        (1..size).map(row).collect()
    }

    #[test]
    fn every_instruction_set_gives_the_bits_of_the_plain_formulas() {
        eprintln!("testing {:?}", Isa::available().collect::<Vec<_>>());
        let cases = [(0, 7), (1, 0), (15, 1), (16, 3), (17, 1 << 31), (65, 0), (1003, 10_000_000)];
        for ((count, range), logarithm) in cases.into_iter().flat_map(|c| [(c, true), (c, false)]) {
            let (rows, modulus) = (rows(count), Modulus::new(range).unwrap());
            let plain = |field: usize, word: i32| match field {
                ..FIRST_CATEGORY if logarithm => ln_1p(word).to_bits().into(),
                FIRST_CATEGORY.. if range > 0 => i64::from(word).rem_euclid(range as i64),
                _ => word.into(),
            };
            let plain = |row: &Words| (1..FIELDS).map(|field| plain(field, row[field])).collect();
            let wanted: Vec<Vec<i64>> = rows.iter().map(plain).collect();
            let transform = Transform { logarithm, modulus };
            for isa in Isa::available() {
                assert_eq!(through_a_batch::<i64>(isa, transform, &rows), wanted, "{isa:?}");
                assert_eq!(through_a_batch::<i32>(isa, transform, &rows), wanted, "{isa:?}");
                let mut applied = rows.clone();
                transform.apply(isa, &mut applied).unwrap();
                let collated = through_a_batch::<i64>(isa, Transform::default(), &applied);
                assert_eq!(collated, wanted, "{isa:?}");
            }
        }
    }

    #[test]
    fn a_negative_count_is_found_in_any_row() {
        let transform = Transform { logarithm: true, modulus: None };
        for (isa, row) in Isa::available().flat_map(|isa| [0, 12, 15, 16, 20].map(|row| (isa, row)))
        {
            let mut rows = rows(21);
            rows[row][1 + row % DENSE] = -1;
            let (labels, dense) = (&mut [0.0; 21], &mut [0.0; 21 * DENSE]);
            let mut batch = Batch { labels, dense, sparse: &mut [0; 21 * CATEGORIES] };
            let filled = transform.fill::<i32>(isa, &mut batch, 0, 21, |index| &rows[index]);
            assert_eq!(filled, Err(NegativeCount { row }));
            assert_eq!(transform.apply(isa, &mut rows), Err(NegativeCount { row }));
        }
    }
}
