//! Numbers one column's categories in order of first sight.
//!
//! The large columns have tens of millions of values, so a look-up is a cache miss. Here it is one
//! miss, asked for in advance: a bucket is a cache line, searched whole with no branch.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use feedline_core::{Error, Result};
use memmap2::MmapMut;

use crate::simd::{Isa, prefetch};

/// How many keys ahead a bucket is asked for.
const AHEAD: usize = 40;
/// The mean number of keys in a bucket at which the table doubles.
const LOAD: u64 = 6;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Bucket {
    keys: [u32; 8],
    /// Each key's number plus one. Zeros, which come last, mark the free places.
    numbers: [u32; 8],
}

pub(crate) struct Dictionary {
    /// Mapped, because only a map can ask for huge pages.
    buckets: MmapMut,
    bits: u32,
    len: u32,
}

impl Dictionary {
    pub(crate) fn new() -> Result<Self> {
        Self::with_buckets(8)
    }

    fn with_buckets(bits: u32) -> Result<Self> {
        let buckets = MmapMut::map_anon(size_of::<Bucket>() << bits).map_err(|error| {
            Error::at("making room for the categories", error).cure("give a lower max_ind_range")
        })?;
        // Only speed depends on the answer.
        #[cfg(target_os = "linux")]
        let _ = buckets.advise(memmap2::Advice::HugePage);
        Ok(Self { buckets, bits, len: 0 })
    }

    pub(crate) fn len(&self) -> u32 {
        self.len
    }

    /// Replaces each key by its number.
    pub(crate) fn number(&mut self, keys: &mut [u32]) -> Result<()> {
        let most = u64::from(self.len) + keys.len() as u64;
        if most > i32::MAX as u64 {
            return Err(Error::new("a column has more categories than int32 can number")
                .cure("give a max_ind_range"));
        }
        while most > LOAD << self.bits {
            self.grow()?;
        }
        let (buckets, bits) = (cast_slice_mut::<_, Bucket>(&mut self.buckets), self.bits);
        let mut len = self.len;
        self.len = Isa::best().run(
            #[inline(always)]
            move |_| {
                for at in 0..keys.len() {
                    if let Some(&later) = keys.get(at + AHEAD) {
                        prefetch(&buckets[home(later, bits)]);
                    }
                    let number = find_or_add(buckets, bits, keys[at], len + 1);
                    len = len.max(number);
                    keys[at] = number - 1;
                }
                len
            },
        );
        Ok(())
    }

    /// The keys that have the number `first` or a later one, in the order of their numbers.
    pub(crate) fn keys_from(&self, first: u32) -> Vec<u32> {
        // Earlier keys and free places all land in one extra place, which saves a branch.
        let count = self.len - first;
        let mut keys = vec![0; count as usize + 1];
        for (key, number) in self.places() {
            keys[number.wrapping_sub(first + 1).min(count) as usize] = key;
        }
        keys.pop();
        keys
    }

    fn places(&self) -> impl Iterator<Item = (u32, u32)> {
        let buckets = cast_slice::<_, Bucket>(&self.buckets).iter();
        buckets.flat_map(|bucket| bucket.keys.iter().copied().zip(bucket.numbers.iter().copied()))
    }

    fn grow(&mut self) -> Result<()> {
        let mut larger = Self { len: self.len, ..Self::with_buckets(self.bits + 1)? };
        let buckets = cast_slice_mut::<_, Bucket>(&mut larger.buckets);
        // Counting here is faster than searching a bucket that has just been written to.
        let mut filled = vec![0u8; buckets.len()];
        self.places().filter(|&(_, number)| number != 0).for_each(|(key, number)| {
            let mut at = home(key, larger.bits);
            while filled[at] == 8 {
                at = (at + 1) & (buckets.len() - 1);
            }
            let place = usize::from(filled[at]);
            (buckets[at].keys[place], buckets[at].numbers[place]) = (key, number);
            filled[at] += 1;
        });
        *self = larger;
        Ok(())
    }
}

/// The top bits of a hash, so that growing reads and writes both tables from start to end.
#[inline(always)]
fn home(key: u32, bits: u32) -> usize {
    (u64::from(key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

/// The stored number of `key`, which is `new` if it had none.
#[inline(always)]
fn find_or_add(buckets: &mut [Bucket], bits: u32, key: u32, new: u32) -> u32 {
    let mut at = home(key, bits);
    loop {
        let Bucket { keys, numbers } = &mut buckets[at];
        let mut found = 0;
        for place in 0..8 {
            found |= numbers[place] & u32::from(keys[place] == key).wrapping_neg();
        }
        if found != 0 {
            return found;
        }
        let free = numbers.iter().filter(|&&number| number != 0).count();
        if free < 8 {
            (keys[free], numbers[free]) = (key, new);
            return new;
        }
        at = (at + 1) & (buckets.len() - 1);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use feedline_core::{Fingerprint, SampleRng};

    use super::*;

    #[test]
    fn numbers_follow_first_sight_across_growth() {
        let mut rng = SampleRng::keyed(Fingerprint::new());
        let (mut dictionary, mut model, mut order) =
            (Dictionary::new().unwrap(), HashMap::new(), vec![]);
        for _ in 0..60 {
            let key = |_| (rng.below(1 << 32) as i32 >> rng.below(32)) as u32;
            let mut keys: Vec<u32> = (0..1000).map(key).collect();
            let number = |&key: &u32| {
                *model.entry(key).or_insert_with(|| {
                    order.push(key);
                    order.len() as u32 - 1
                })
            };
            let wanted: Vec<u32> = keys.iter().map(number).collect();
            dictionary.number(&mut keys).unwrap();
            assert_eq!(keys, wanted);
        }
        assert!(dictionary.bits > 11);
        assert_eq!(dictionary.keys_from(100), order[100..]);
    }
}
