//! How the lengths of a field are distributed.

use std::ops::RangeInclusive;

const MAX_BARS: usize = 12;

#[derive(Debug)]
pub(super) struct Histogram {
    /// What is measured, such as `characters` or `height`.
    pub(super) measure: String,
    /// In ascending order.
    lengths: Vec<usize>,
}

impl Histogram {
    /// That of `lengths`, if they vary.
    pub(super) fn new(measure: String, mut lengths: Vec<usize>) -> Option<Self> {
        lengths.sort_unstable();
        (lengths.first() != lengths.last()).then_some(Self { measure, lengths })
    }

    /// The least length, the median and the greatest.
    pub(super) fn summary(&self) -> [usize; 3] {
        [0, self.lengths.len() / 2, self.lengths.len() - 1].map(|at| self.lengths[at])
    }

    /// Ranges of a round width, each with the number of lengths in it. With a long tail each is
    /// twice as wide as the last, or the first would hold nearly all.
    pub(super) fn bars(&self) -> Vec<(RangeInclusive<usize>, usize)> {
        let [least, median, greatest] = self.summary();
        let widths = (0..19).flat_map(|power| [1, 2, 5].map(|it| it * 10usize.pow(power)));
        let width = widths.into_iter().find(|width| greatest / width - least / width < MAX_BARS);
        let width = width.unwrap_or(usize::MAX);
        let is_doubling = width > 2 && median < width && greatest / 8 > median;
        let first = match is_doubling {
            true => least.checked_ilog2().map_or(0, |power| 1 << power),
            false => least / width * width,
        };
        let next =
            |start: usize| start.saturating_add(if is_doubling { start.max(1) } else { width });
        let below = |end: usize| self.lengths.partition_point(|&length| length < end);
        std::iter::successors(Some(first), |&start| Some(next(start)).filter(|&it| it <= greatest))
            .map(|start| (start..=next(start) - 1, below(next(start)) - below(start)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bars(lengths: &[usize]) -> Vec<(RangeInclusive<usize>, usize)> {
        Histogram::new(String::new(), lengths.into()).unwrap().bars()
    }

    #[test]
    fn each_length_is_in_one_bar() {
        assert!(Histogram::new(String::new(), vec![3, 3]).is_none());
        assert_eq!(bars(&[5, 3, 5]), [(3..=3, 1), (4..=4, 0), (5..=5, 2)]);
        assert_eq!(bars(&[110, 150, 119])[..2], [(110..=114, 1), (115..=119, 1)]);
        let long_tail = bars(&[0, 2, 3, 3, 90]);
        assert_eq!(long_tail[..3], [(0..=0, 1), (1..=1, 0), (2..=3, 3)]);
        assert_eq!(long_tail.last(), Some(&(64..=127, 1)));
    }
}
