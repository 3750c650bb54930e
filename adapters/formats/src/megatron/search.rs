//! Searches of the sorted columns of an `.idx`, many at once and in few reads each.
//!
//! Each round reads one window for every search, so the cache's misses or the requests overlap.
//! Interpolation finds a value among a billion in about five rounds.

use std::ops::Range;

use feedline_core::Result;

use super::index::Index;

/// The values in a window.
const WINDOW: u64 = 32;
/// After this many rounds, every other one bisects, which bounds the rounds on uneven values.
const TRUSTED_ROUNDS: u32 = 6;

/// Ascending 64-bit values in an `.idx`.
#[derive(Clone, Copy)]
pub(super) struct Column<'a> {
    pub(super) index: &'a Index,
    /// What a value stands for, in an error.
    pub(super) what: &'static str,
    /// The offset of the first value.
    pub(super) start: u64,
    pub(super) len: u64,
    /// No value is greater. It stands in for the one after the last.
    pub(super) max: u64,
}

/// The first value that is not below a target.
#[derive(Clone, Copy)]
pub(super) struct Found {
    pub(super) place: u64,
    pub(super) value: u64,
    /// The value before it, or 0.
    pub(super) previous: u64,
}

pub(super) struct Search<'a> {
    /// The number by which its caller knows it.
    number: usize,
    column: Column<'a>,
    target: u64,
    /// The places that may still hold the answer. If none does, it is at their end.
    unknown: Range<u64>,
    /// The values just before and just after `unknown`.
    bounds: (u64, u64),
    rounds: u32,
}

impl<'a> Search<'a> {
    /// A search for `target`, which must not be above the column's `max`.
    pub(super) fn new(number: usize, column: Column<'a>, target: u64) -> Self {
        Self { number, column, target, unknown: 0..column.len, bounds: (0, column.max), rounds: 0 }
    }

    /// The places to read next.
    fn window(&self) -> Range<u64> {
        let (Range { start, end }, (low, high)) = (self.unknown.clone(), self.bounds);
        let share = match self.rounds >= TRUSTED_ROUNDS && self.rounds.is_multiple_of(2) {
            true => 0.5,
            false => self.target.saturating_sub(low) as f64 / (high - low).max(1) as f64,
        };
        let guess = start + (share * (end - start) as f64) as u64;
        let first = guess.saturating_sub(WINDOW / 2).min(end.saturating_sub(WINDOW)).max(start);
        first..end.min(first + WINDOW)
    }

    /// Narrows the search by the `values` from place `first` on, and answers all the targets that
    /// they can. Says whether any is left.
    fn advance(
        &mut self,
        mut first: u64,
        mut values: &[u64],
        on_found: &mut impl FnMut(usize, Found) -> Option<u64>,
    ) -> Result<bool> {
        let is_within = |value: &u64| (self.bounds.0..=self.bounds.1).contains(value);
        if !(values.is_sorted() && values.first().into_iter().chain(values.last()).all(is_within)) {
            let at = (1..values.len()).find(|&at| values[at] < values[at - 1]).unwrap_or(0);
            return Err(self.column.index.out_of_order(self.column.what, first + at as u64));
        }
        self.rounds += 1;
        loop {
            let (below, rest) = values.split_at(values.partition_point(|&it| it < self.target));
            let place = first + below.len() as u64;
            if let Some(&value) = below.last() {
                (self.unknown.start, self.bounds.0) = (place, value);
            }
            if let Some(&value) = rest.first() {
                (self.unknown.end, self.bounds.1) = (place, value);
            }
            if !self.unknown.is_empty() {
                return Ok(true);
            }
            let found =
                Found { place: self.unknown.end, value: self.bounds.1, previous: self.bounds.0 };
            let Some(target) = on_found(self.number, found) else { return Ok(false) };
            *self = Self::new(self.number, self.column, target);
            (self.unknown.start, self.bounds.0) = (found.place + 1, found.value);
            (first, values) = (found.place + 1, rest.get(1..).unwrap_or_default());
        }
    }
}

/// Runs `searches`. `on_found` takes a search's number and its answer, and may give it a next
/// target, which must be above the value found and not above the column's `max`.
pub(super) fn run(
    mut searches: Vec<Search<'_>>,
    still_wanted: &dyn Fn() -> Result<()>,
    mut on_found: impl FnMut(usize, Found) -> Option<u64>,
) -> Result<()> {
    let (mut pieces, mut stored, mut values) = (Vec::new(), Vec::new(), Vec::new());
    while !searches.is_empty() {
        still_wanted()?;
        let windows: Vec<Range<u64>> = searches.iter().map(Search::window).collect();
        pieces.clear();
        pieces.extend(searches.iter().zip(&windows).map(|(Search { column, .. }, window)| {
            (column.index, column.start + 8 * window.start..column.start + 8 * window.end)
        }));
        stored.resize(windows.iter().map(|it| (it.end - it.start) as usize).sum(), [0; 8]);
        Index::copy(&pieces, stored.as_flattened_mut(), still_wanted)?;
        values.clear();
        values.extend(stored.iter().map(|&bytes| u64::from_le_bytes(bytes)));

        let (mut rest, mut unfinished) = (&values[..], Vec::with_capacity(searches.len()));
        for (mut search, window) in searches.into_iter().zip(windows) {
            let own = rest.split_off(..(window.end - window.start) as usize).unwrap_or_default();
            if search.advance(window.start, own, &mut on_found)? {
                unfinished.push(search);
            }
        }
        searches = unfinished;
    }
    Ok(())
}
