//! Cuts a log wherever a key comes again. Of a loader that shuffles and splits exactly, the
//! stretches between the cuts are its epochs, whether or not it logs them.

use alloc::vec::Vec;

/// Later stretches and epochs are counted, but not kept.
pub(super) const MAX_EPOCHS: usize = 1 << 16;
/// A stretch's opening is its steps until it has this many deliveries.
const OPENING: u64 = 32;

/// Steps in which no key comes twice, but for the last one, which may be padded.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stretch {
    /// The ticks before it.
    pub(super) start: u64,
    pub(super) ticks: u64,
    pub(super) deliveries: u64,
    /// The deliveries of its opening, and those of them whose key was in the stretch before.
    opening: [u64; 2],
}

impl Stretch {
    /// Whether it begins with the keys of the stretch before it, and hardly any others.
    pub(super) fn goes_back(&self) -> bool {
        self.opening[1] * 10 >= self.opening[0] * 9
    }
}

#[derive(Debug, Default)]
pub(super) struct Stretches {
    /// The last one ends with the log, unless there are more than [`MAX_EPOCHS`].
    pub(super) list: Vec<Stretch>,
    pub(super) count: u64,
    open: Stretch,
    /// The ticks before the stretch that was closed last.
    previous_start: u64,
    /// The tick under way. Keys are marked with its low bits.
    tick: u64,
    /// This step's deliveries, and those whose key was already in the open stretch, and in it or
    /// the stretch before.
    deliveries: u64,
    repeats: u64,
    carried: u64,
}

impl Stretches {
    /// Takes a delivery of the key whose mark is `latest`.
    #[inline]
    pub(super) fn add(&mut self, latest: &mut u32) {
        let (was_seen, now) = (*latest != 0, self.tick as u32);
        let age = u64::from(now.wrapping_sub(core::mem::replace(latest, now)));
        let is_repeat = was_seen && age < self.tick - self.open.start;
        self.deliveries += 1;
        self.repeats += u64::from(is_repeat);
        self.carried += u64::from(was_seen && age < self.tick - self.previous_start);
    }

    pub(super) fn end_step(&mut self) {
        if self.tick > 0 {
            // A step of nothing but old keys begins a stretch. Any other with a repeat ends one.
            let begins = self.repeats > 0 && self.repeats == self.deliveries;
            if begins {
                self.close();
            }
            let open = &mut self.open;
            if open.deliveries < OPENING {
                open.opening = [open.opening[0] + self.deliveries, open.opening[1] + self.carried];
            }
            (open.ticks, open.deliveries) = (open.ticks + 1, open.deliveries + self.deliveries);
            if self.repeats > 0 && !begins {
                self.close();
            }
        }
        self.tick += 1;
        (self.deliveries, self.repeats, self.carried) = (0, 0, 0);
    }

    pub(super) fn finish(&mut self) {
        self.end_step();
        if self.open.ticks > 0 {
            self.close();
        }
    }

    fn close(&mut self) {
        let next = Stretch { start: self.open.start + self.open.ticks, ..Stretch::default() };
        let closed = core::mem::replace(&mut self.open, next);
        (self.previous_start, self.count) = (closed.start, self.count + 1);
        if self.list.len() < MAX_EPOCHS {
            self.list.push(closed);
        }
    }
}
