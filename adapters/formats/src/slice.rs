//! TFDS's split strings, such as `train[:10%]+validation`.

use std::ops::Range;

use feedline_core::{Error, Result};

const MAX_TERMS: usize = 1000;

/// One split, or a slice of its storage order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slice<'a> {
    pub(crate) split: &'a str,
    from: Option<Bound>,
    to: Option<Bound>,
}

/// A negative one counts from the end.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bound {
    Samples(i64),
    Percent(f64),
}

impl<'a> Slice<'a> {
    /// The terms that `text` joins with `+`.
    pub(crate) fn parse_all(text: &'a str) -> Result<Vec<Self>> {
        if text.split('+').count() > MAX_TERMS {
            return Err(Error::new(format!("a split joins at most {MAX_TERMS} slices")));
        }
        let parse = |term: &'a str| {
            Self::parse(term.trim()).ok_or_else(|| {
                Error::new(format!("{:.80?} is not a split or a slice of one", term.trim()))
                    .cure("write it as train, train[:99%], train[-500:] or train[:10%]+validation")
            })
        };
        text.split('+').map(parse).collect()
    }

    fn parse(term: &'a str) -> Option<Self> {
        let (split, bounds) = term.split_once('[').unwrap_or((term, ":]"));
        let (from, to) = bounds.strip_suffix(']')?.split_once(':')?;
        let bound = |text: &str| {
            let text = text.trim().replace('_', "");
            Some(match text.strip_suffix('%') {
                _ if text.is_empty() => None,
                Some(share) => {
                    Some(Bound::Percent(share.parse().ok().filter(|it: &f64| it.abs() <= 100.0)?))
                }
                None => Some(Bound::Samples(text.parse().ok()?)),
            })
        };
        let is_name = !split.is_empty() && !split.contains([']', ':', '%']);
        is_name.then_some(Self { split: split.trim_end(), from: bound(from)?, to: bound(to)? })
    }

    /// Whether it has no bounds.
    pub(crate) fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    /// Its part of a split of `samples` samples.
    pub(crate) fn range(&self, samples: u64) -> Range<u64> {
        let place = |bound: Bound| {
            let count = match bound {
                Bound::Samples(count) => count,
                Bound::Percent(share) => (share * samples as f64 / 100.0).round_ties_even() as i64,
            };
            match u64::try_from(count) {
                Ok(count) => count.min(samples),
                Err(_) => samples.saturating_add_signed(count),
            }
        };
        let start = self.from.map_or(0, place);
        start..self.to.map_or(samples, place).max(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(text: &str, samples: u64) -> Range<u64> {
        Slice::parse_all(text).unwrap()[0].range(samples)
    }

    #[test]
    fn bounds_are_as_in_tfds() {
        for (text, samples, wanted) in [
            ("train", 50, 0..50),
            ("train[:25%]", 50, 0..12),
            ("train[:75%]", 50, 0..38),
            ("train[-25%:]", 50, 38..50),
            ("train[99%:]", 1_281_167, 1_268_355..1_281_167),
            ("train[:0.5%]", 1000, 0..5),
            ("train[ 1_0 : -5 ]", 50, 10..45),
            ("train[-500:]", 50, 0..50),
            ("train[:500]", 50, 0..50),
            ("train[30:20]", 50, 30..30),
        ] {
            assert_eq!(range(text, samples), wanted, "{text}");
        }
    }

    #[test]
    fn a_cut_at_any_percentage_loses_and_repeats_nothing() {
        for (samples, percent) in (0..200).flat_map(|n| (-100..=100).map(move |p| (n, p))) {
            let before = range(&format!("a[:{percent}%]"), samples);
            let after = range(&format!("a[{percent}%:]"), samples);
            assert_eq!((before.start, before.end, after.end), (0, after.start, samples));
        }
    }

    #[test]
    fn what_is_no_slice_is_refused() {
        for text in ["", "a+", "a[", "a[1]", "a[:101%]", "a[:nan%]", "a[1:2:3]", "[:1]", "a[:1]b"] {
            assert!(Slice::parse_all(text).is_err(), "{text}");
        }
    }
}
