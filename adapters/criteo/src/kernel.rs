//! The fused pass from stored rows to the arrays of a batch.

use crate::layout::{CATEGORIES, DENSE, FIELDS, FIRST_CATEGORY, Words};
use crate::math::{Modulus, ln_1p};
use crate::simd::{GROUP, Isa, prefetch};

/// What a padding row holds. Every transform leaves it zero.
pub(crate) static PADDING: Words = [0; FIELDS];

/// How many rows ahead of the one being worked on memory is asked for.
const AHEAD: usize = 2 * GROUP;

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
                let mut signs = 0;
                for start in (0..count).step_by(GROUP) {
                    let mut rows = [&PADDING; GROUP];
                    let len = GROUP.min(count - start);
                    for (index, slot) in (start..count).zip(&mut rows) {
                        *slot = row(index);
                        let later = row((index + AHEAD).min(count - 1));
                        [0, 16, 32].into_iter().for_each(|word| prefetch(&later[word]));
                    }
                    // The constant lets whole groups compile to straight vector code.
                    signs |= match len {
                        GROUP => self.group(isa, &rows, GROUP, batch, at + start),
                        _ => self.group(isa, &rows, len, batch, at + start),
                    };
                }
                signs
            },
        );
        check_signs(signs, count, row)
    }

    /// Returns the counts joined by `|`.
    #[inline(always)]
    fn group<C: From<i32> + Copy>(
        self,
        isa: Isa,
        rows: &[&Words; GROUP],
        len: usize,
        batch: &mut Batch<'_, C>,
        at: usize,
    ) -> i32 {
        let mut dense = [[0; DENSE]; GROUP];
        for (dense, row) in dense.iter_mut().zip(rows) {
            dense.copy_from_slice(&row[1..FIRST_CATEGORY]);
        }
        let out = &mut batch.dense[at * DENSE..][..len * DENSE];
        let mut signs = 0;
        if self.logarithm {
            for (out, &count) in out.iter_mut().zip(dense.as_flattened()) {
                *out = ln_1p(count);
                signs |= count;
            }
        } else {
            out.copy_from_slice(bytemuck::cast_slice(dense[..len].as_flattened()));
        }
        for (label, row) in batch.labels[at..][..len].iter_mut().zip(rows) {
            *label = row[0] as f32;
        }

        let mut columns = [[0; GROUP]; CATEGORIES];
        isa.transpose(rows, &mut columns);
        if let Some(modulus) = self.modulus {
            for value in columns.as_flattened_mut() {
                *value = modulus.signed(*value);
            }
        }
        let stride = batch.labels.len();
        for (number, column) in columns.iter().enumerate() {
            let out = &mut batch.sparse[number * stride + at..][..len];
            for (out, &value) in out.iter_mut().zip(column) {
                *out = value.into();
            }
        }
        signs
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
        let cases = [(0, 7), (1, 0), (15, 1), (16, 3), (17, 1 << 31), (64, 0), (1003, 10_000_000)];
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
        for (isa, row) in Isa::available().flat_map(|isa| [0, 15, 16, 20].map(|row| (isa, row))) {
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
