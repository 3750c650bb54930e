//! Counts how often each key comes in each epoch, on which rank, and where it came before.

use alloc::vec;
use alloc::vec::Vec;

use super::case::Case;
use super::census::{Census, Clock};
use super::epochs::Epochs;
use super::stretches::MAX_EPOCHS;
use super::{Deliveries, Delivery};
use crate::{Fingerprint, Result};

/// A key's place in an epoch is compared with the epoch before, and with the log's first.
pub(super) const PREVIOUS: usize = 0;
pub(super) const FIRST: usize = 1;
/// It may have moved by this many steps either way, since an epoch's start is not always exact.
const MAX_SHIFT: u32 = 3;
const NOWHERE: u32 = u32::MAX;

/// One delivery of one key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sight {
    pub(super) key: u32,
    pub(super) rank: u32,
    pub(super) step: u64,
    /// Its epoch's place in [`Counts::epochs`], and the ticks since that began.
    pub(super) epoch: usize,
    pub(super) offset: u32,
    /// The key's deliveries in this epoch so far, and the rank and the offset of the latest.
    pub(super) times: u16,
    pub(super) earlier: (u32, u32),
    /// The key's deliveries in the epoch before.
    pub(super) times_before: u16,
    /// Its first offset in the [`PREVIOUS`] and the [`FIRST`] epoch.
    pub(super) offsets: [Option<u32>; 2],
}

/// What is kept of a key between its deliveries: 32 bytes, within one cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Trace {
    epoch: u32,
    rank: u32,
    offset: u32,
    times: u16,
    times_before: u16,
    /// Its first offset in the epoch before, in the log's first epoch, and in this one.
    offsets: [u32; 3],
}

#[derive(Clone, Debug, Default)]
pub(super) struct Epoch {
    /// As logged, or else counted from 0.
    pub(super) number: u64,
    pub(super) steps: [u64; 2],
    pub(super) ticks: u64,
    pub(super) deliveries: u64,
    pub(super) distinct: u64,
    /// The repeats whose key was last on another rank.
    pub(super) across: u64,
    /// The offsets of its first and its last repeat, and of the last in any step before that.
    pub(super) repeats_at: [u32; 3],
    /// Its keys that came more than once, and the deliveries of those of the epoch before.
    pub(super) doubled: u64,
    pub(super) returned: u64,
    /// A hash of its keys with their offsets, to compare it with any other epoch.
    pub(super) order: u64,
    /// Its keys by how far they moved from the [`PREVIOUS`] and the [`FIRST`] epoch.
    pub(super) shifts: [[u64; 2 * MAX_SHIFT as usize + 1]; 2],
}

impl Epoch {
    pub(super) fn repeats(&self) -> u64 {
        self.deliveries - self.distinct
    }

    #[inline]
    fn add(&mut self, sight: Sight) {
        if self.deliveries == 0 {
            self.steps[0] = sight.step;
        }
        (self.steps[1], self.ticks) = (sight.step, u64::from(sight.offset) + 1);
        self.returned += u64::from(sight.times_before > 1);
        if sight.times > 0 {
            self.repeats_at = match self.repeats_at {
                _ if self.repeats() == 0 => [sight.offset; 3],
                [first, last, _] if last != sight.offset => [first, sight.offset, last],
                same => same,
            };
            self.across += u64::from(sight.earlier.0 != sight.rank);
            self.doubled += u64::from(sight.times == 1);
        } else {
            self.distinct += 1;
            let place = u64::from(sight.key) << 32 | u64::from(sight.offset);
            self.order = self.order.wrapping_add(Fingerprint::new().word(place).finish());
            for (shifts, offset) in self.shifts.iter_mut().zip(sight.offsets) {
                let shift =
                    offset.and_then(|it| sight.offset.wrapping_add(MAX_SHIFT).checked_sub(it));
                if let Some(count) = shift.and_then(|shift| shifts.get_mut(shift as usize)) {
                    *count += 1;
                }
            }
        }
        self.deliveries += 1;
    }
}

/// A run's epochs, with the means to go through them again.
pub(super) struct Counts<'a> {
    deliveries: &'a dyn Deliveries,
    pub(super) census: &'a Census,
    pub(super) bounds: Epochs,
    pub(super) epochs: Vec<Epoch>,
}

impl<'a> Counts<'a> {
    pub(super) fn new(
        deliveries: &'a dyn Deliveries,
        census: &'a Census,
        case: &Case<'_>,
    ) -> Result<Self> {
        let bounds = Epochs::find(census, case.epoch_size(), case.upsampled == 0);
        let mut counts = Self { deliveries, census, bounds, epochs: Vec::new() };
        let mut epochs = Vec::new();
        counts.walk(u64::MAX, |sight| {
            if epochs.len() <= sight.epoch {
                epochs.resize(sight.epoch + 1, Epoch::default());
            }
            epochs[sight.epoch].add(sight);
        })?;
        let labels = Vec::from_iter(census.labels.keys().copied());
        let follows_labels =
            matches!(counts.bounds, Epochs::Logged(_)) || labels.len() == epochs.len();
        for (place, epoch) in epochs.iter_mut().enumerate() {
            epoch.number = if follows_labels { labels[place] } else { place as u64 };
        }
        counts.epochs = epochs;
        Ok(counts)
    }

    /// Visits each delivery of each key up to `last_step`.
    pub(super) fn walk(&self, last_step: u64, mut visit: impl FnMut(Sight)) -> Result<()> {
        let unseen = Trace {
            epoch: 0,
            rank: 0,
            offset: 0,
            times: 0,
            times_before: 0,
            offsets: [NOWHERE; 3],
        };
        let mut traces = vec![unseen; self.census.samples.len()];
        let (mut clock, mut first_ticks) = (Clock::default(), Vec::<u64>::new());
        let mut cursor = Cursor::default();
        self.deliveries.replay(last_step, &mut |delivery| {
            clock.advance(delivery.step);
            let Delivery { step, rank, keys, .. } = delivery;
            let warm = keys.iter().fold(0, |any, &key| any | traces[key as usize].times);
            core::hint::black_box(warm);
            let base = cursor.epoch_of(&self.bounds, delivery, &clock);
            for (place, &key) in keys.iter().enumerate() {
                let number = match self.bounds {
                    Epochs::OfKeys => delivery.key_epochs.get(place).copied().unwrap_or(0),
                    _ => base + cursor.estimated_epochs(),
                };
                if number as usize >= MAX_EPOCHS && !matches!(self.bounds, Epochs::OfKeys) {
                    return;
                }
                let epoch = number as usize % MAX_EPOCHS;
                if first_ticks.len() <= epoch {
                    first_ticks.resize(epoch + 1, 0);
                }
                if first_ticks[epoch] == 0 {
                    first_ticks[epoch] = clock.tick;
                }
                let offset = (clock.tick - first_ticks[epoch]) as u32;
                let trace = &mut traces[key as usize];
                trace.enter(number, offset);
                let Trace { times, times_before, offsets: [previous, first, _], .. } = *trace;
                let offsets = [previous, first].map(|it| (it != NOWHERE).then_some(it));
                let earlier = (trace.rank, trace.offset);
                visit(Sight {
                    key,
                    rank,
                    step,
                    epoch,
                    offset,
                    times,
                    earlier,
                    times_before,
                    offsets,
                });
                (trace.rank, trace.offset, trace.times) = (rank, offset, times.saturating_add(1));
            }
        })
    }

    /// The epochs whose start is in the log, with their places.
    pub(super) fn begun(&self) -> impl Iterator<Item = (usize, &Epoch)> + Clone {
        let skipped = usize::from(!self.census.is_from_start());
        self.epochs.iter().enumerate().skip(skipped).filter(|(_, epoch)| epoch.deliveries > 0)
    }

    /// Whether the ends of the epoch at `place` are only estimated.
    pub(super) fn is_estimated(&self, place: usize) -> bool {
        matches!(&self.bounds, Epochs::Estimated { starts, .. } if place + 1 >= starts.len())
    }
}

impl Trace {
    #[inline]
    fn enter(&mut self, epoch: u32, offset: u32) {
        if self.times > 0 && epoch == self.epoch {
            return;
        }
        let [_, first, latest] = self.offsets;
        let follows = self.times > 0 && epoch == self.epoch.wrapping_add(1);
        let first = if self.times > 0 && self.epoch == 0 { latest } else { first };
        self.offsets = [if follows { latest } else { NOWHERE }, first, offset];
        (self.epoch, self.times_before, self.times) =
            (epoch, if follows { self.times } else { 0 }, 0);
    }
}

/// A pass's place among the epochs.
#[derive(Default)]
struct Cursor {
    /// The inferred epochs that have begun.
    begun: usize,
    /// Once epochs are estimated: their length, the whole ones so far, and the deliveries since.
    length: Option<u64>,
    whole: u32,
    deliveries: u64,
}

impl Cursor {
    fn epoch_of(&mut self, bounds: &Epochs, delivery: Delivery<'_>, clock: &Clock) -> u32 {
        let starts = match bounds {
            Epochs::OfKeys => return 0,
            Epochs::Logged(labels) => {
                return labels.partition_point(|&it| Some(it) < delivery.epoch) as u32;
            }
            Epochs::Inferred { starts } | Epochs::Estimated { starts, .. } => starts,
        };
        while starts.get(self.begun).is_some_and(|&start| start < clock.tick) {
            self.begun += 1;
        }
        if let Epochs::Estimated { length, .. } = *bounds
            && self.begun == starts.len()
        {
            self.length = Some(length);
        }
        self.begun as u32 - 1
    }

    /// Counts a delivery, and gives the estimated epochs that ended before it.
    #[inline]
    fn estimated_epochs(&mut self) -> u32 {
        if self.length == Some(self.deliveries) {
            (self.whole, self.deliveries) = (self.whole.saturating_add(1), 0);
        }
        self.deliveries += u64::from(self.length.is_some());
        self.whole
    }
}
