//! How much a preview may read, and in which order it goes through files.

use feedline_core::Result;
use feedline_loader::parallel_map;

use crate::shards::threads;

/// The most that one stage of a preview takes. No clock is involved, so a preview is repeatable.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    /// The bytes to scan or decode.
    pub(super) bytes: u64,
    /// The files to open.
    pub(super) files: usize,
    /// The files whose sizes are asked for.
    pub(super) sizes: usize,
    pub(super) is_remote: bool,
}

impl Budget {
    pub(super) fn new(is_remote: bool) -> Self {
        let (files, sizes) = if is_remote { (128, 128) } else { (2048, 16_384) };
        Self { bytes: 32 << 20, files, sizes, is_remote }
    }

    /// One of `parts` equal parts.
    pub(super) fn share(self, parts: usize) -> Self {
        let part = |whole: usize| whole.div_ceil(parts.max(1));
        let bytes = part(self.bytes as usize) as u64;
        Self { bytes, files: part(self.files), sizes: part(self.sizes), ..self }
    }

    /// Calls `work` on as many of `items` as the budget allows, evenly spread, and on at least
    /// one. It gives its cost in bytes, and its result.
    pub(super) fn spend<T: Copy + Sync, R: Send>(
        self,
        items: &[T],
        work: impl Fn(T) -> Result<(u64, R)> + Sync,
    ) -> Result<Vec<(T, R)>> {
        let order: Vec<T> = spread(items.len()).take(self.files).map(|at| items[at]).collect();
        let (mut done, mut spent) = (Vec::new(), 0u64);
        while done.len() < order.len() && spent < self.bytes {
            // As many as seem affordable, by the mean cost so far.
            let mean = (spent / done.len().max(1) as u64).max(1);
            let count = ((self.bytes - spent) / mean).min(done.len() as u64 * 16).max(1) as usize;
            let wave = &order[done.len()..order.len().min(done.len() + count)];
            let results = parallel_map(wave, threads(self.is_remote), |&item| work(item))?;
            for (&item, (cost, result)) in wave.iter().zip(results) {
                spent = spent.saturating_add(cost);
                done.push((item, result));
            }
        }
        Ok(done)
    }
}

/// The numbers below `count`, in an order of which every start is evenly spread.
pub(super) fn spread(count: usize) -> impl Iterator<Item = usize> {
    let is_coprime = |step: &usize| {
        let (mut a, mut b) = (*step, count);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a == 1
    };
    // Steps of the golden ratio, which also keep clear of any period in the files.
    let golden = (count as f64 * 0.618_034) as usize;
    let mut nearest = (0..=count).flat_map(|by| [golden + by, golden.saturating_sub(by)]);
    let step = nearest.find(is_coprime).unwrap_or(1);
    std::iter::successors(Some(0), move |at| Some((at + step) % count.max(1))).take(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_has_each_number_once_and_starts_all_over() {
        for count in (0..70).chain([1024, 100_000]) {
            let mut all: Vec<usize> = spread(count).collect();
            if count > 16 {
                assert!((0..4).all(|part| all[..8].iter().any(|at| at * 4 / count == part)));
            }
            all.sort_unstable();
            assert!(all.into_iter().eq(0..count));
        }
    }
}
