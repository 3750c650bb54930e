//! Keys, stored end to end and numbered.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;
use core::hash::{BuildHasher, Hasher};

use hashbrown::DefaultHashBuilder;

use super::MAX_KEYS;
use crate::{Error, Result, SampleId};

/// Starts the bytes of a sample's id. No UTF-8 text holds it.
const ID: u8 = 0xff;

/// How a log names a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    /// A string, or the digits of an integer.
    Text(&'a str),
    /// A place in storage, from feedline's own log.
    Stored {
        /// The source's number.
        source: u32,
        /// The place in that source.
        index: u64,
    },
}

/// A list of keys in one allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyList {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    epochs: Vec<u64>,
}

impl KeyList {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Empties the list and keeps its memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.epochs.clear();
    }

    /// Adds a key.
    #[inline]
    pub fn push(&mut self, key: &str) {
        self.push_bytes(key.as_bytes());
    }

    /// Adds a sample by its place in storage, and its epoch.
    pub fn push_id(&mut self, id: SampleId) {
        self.bytes.push(ID);
        self.bytes.extend_from_slice(&id.source.to_be_bytes());
        self.push_bytes(&id.index.to_be_bytes());
        self.epochs.push(id.epoch);
    }

    /// Adds all of `other`'s keys.
    pub fn append(&mut self, other: &Self) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&other.bytes);
        self.ends.extend(other.ends.iter().map(|end| start + end));
        self.epochs.extend_from_slice(&other.epochs);
    }

    /// The keys, in order.
    pub fn iter(&self) -> impl Iterator<Item = Key<'_>> {
        self.slices().map(decode)
    }

    /// The epoch of each key that was added with [`KeyList::push_id`].
    pub fn epochs(&self) -> &[u64] {
        &self.epochs
    }

    #[inline]
    fn push_bytes(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    #[inline]
    fn get(&self, place: usize) -> &[u8] {
        &self.bytes[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]]
    }

    fn slices(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|place| self.get(place))
    }
}

fn decode(bytes: &[u8]) -> Key<'_> {
    match *bytes {
        [ID, a, b, c, d, ref index @ ..] => {
            Key::Stored { source: u32::from_be_bytes([a, b, c, d]), index: word_at(index, 0) }
        }
        _ => Key::Text(str::from_utf8(bytes).unwrap_or_default()),
    }
}

/// Gives each distinct key a number, counting from 0 in order of first sight.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    names: KeyList,
    /// Open addressing: a hash above a number plus one, or 0. A key's first slot is the top bits
    /// of its hash, so growing is one sweep in order.
    slots: Vec<u64>,
    hasher: DefaultHashBuilder,
}

/// Keys are looked up in groups, a stage at a time, so that their cache misses overlap.
const GROUP: usize = 64;

impl Keys {
    /// No keys yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of distinct keys.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The key with this number.
    ///
    /// # Panics
    /// If no key has it.
    pub fn get(&self, number: u32) -> Key<'_> {
        decode(self.names.get(number as usize))
    }

    /// Appends the number of each key of `list` to `numbers`.
    pub fn number(&mut self, list: &KeyList, numbers: &mut Vec<u32>) -> Result<()> {
        for start in (0..list.len()).step_by(GROUP) {
            if (self.len() + GROUP) * 2 > self.slots.len() {
                self.grow()?;
            }
            let group = start..list.len().min(start + GROUP);
            let mut hashes = [0; GROUP];
            for (hash, place) in hashes.iter_mut().zip(group.clone()) {
                let mut hasher = self.hasher.build_hasher();
                hasher.write(list.get(place));
                *hash = hasher.finish() & !u64::from(u32::MAX);
            }
            self.warm(&hashes);
            numbers.extend(group.zip(hashes).map(|(place, hash)| self.find(list.get(place), hash)));
        }
        Ok(())
    }

    /// Frees the table that [`Keys::number`] needs. Keys numbered afterwards all count as new.
    pub fn seal(&mut self) {
        self.slots = Vec::new();
    }

    /// Reads what the lookups will, with no branch to mispredict: safe code has no prefetch.
    fn warm(&self, hashes: &[u64; GROUP]) {
        let Some(last) = self.len().checked_sub(1) else { return };
        let slots = hashes.map(|hash| self.slots[self.home(hash)]);
        let ends =
            slots.map(|slot| self.names.ends[(slot as u32 as usize).saturating_sub(1).min(last)]);
        let bytes = ends.iter().filter_map(|end| self.names.bytes.get(end.wrapping_sub(1)));
        core::hint::black_box(bytes.fold(0, |any, byte| any | byte));
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        (hash >> (64 - self.slots.len().trailing_zeros())) as usize
    }

    #[inline]
    fn find(&mut self, key: &[u8], hash: u64) -> u32 {
        let mut at = self.home(hash);
        loop {
            let slot = self.slots[at];
            if slot == 0 {
                self.names.push_bytes(key);
                self.slots[at] = hash | self.len() as u64;
                return self.len() as u32 - 1;
            }
            let number = slot as u32 - 1;
            if (slot ^ hash) >> 32 == 0 && self.names.get(number as usize) == key {
                return number;
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    fn grow(&mut self) -> Result<()> {
        let size = ((self.len() + GROUP) * 2).next_power_of_two();
        if size > 2 * MAX_KEYS {
            return Err(Error::new(format!("the logs hold more than {MAX_KEYS} distinct keys"))
                .cure("name fewer ranks' logs"));
        }
        let old = core::mem::replace(&mut self.slots, vec![0; size]);
        for slot in old.into_iter().filter(|&slot| slot != 0) {
            let mut at = self.home(slot);
            while self.slots[at] != 0 {
                at = (at + 1) & (size - 1);
            }
            self.slots[at] = slot;
        }
        Ok(())
    }

    /// `numbers` in storage order. For text that is inferred: keys sort as text, with each run of
    /// digits compared as a number.
    pub fn storage_order(&self, numbers: &[u32]) -> Vec<u32> {
        let mut order: Vec<(u64, u32)> = numbers.iter().map(|&number| (0, number)).collect();
        let mut sortable = Vec::new();
        // Eight bytes are sorted at a time, as integers, and only ties go on to the next eight.
        let mut unsorted = vec![(0..order.len(), 0)];
        while let Some((range, depth)) = unsorted.pop() {
            let (part, mut longest) = (&mut order[range.clone()], 0);
            for (word, number) in part.iter_mut() {
                write_sortable(self.names.get(*number as usize), depth + 8, &mut sortable);
                *word = word_at(&sortable, depth);
                longest = longest.max(sortable.len());
            }
            part.sort_unstable_by_key(|(word, _)| *word);
            let mut start = range.start;
            for ties in part.chunk_by(|a, b| a.0 == b.0) {
                if ties.len() > 1 && longest > depth + 8 && depth < SORTED_BYTES {
                    unsorted.push((start..start + ties.len(), depth + 8));
                }
                start += ties.len();
            }
        }
        order.into_iter().map(|(_, number)| number).collect()
    }
}

/// Keys that agree this far count as stored together.
const SORTED_BYTES: usize = 512;

/// The big-endian word at `at`, padded with zeros.
fn word_at(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    rest.iter()
        .take(8)
        .enumerate()
        .fold(0, |word, (at, &byte)| word | u64::from(byte) << (56 - 8 * at))
}

/// Writes bytes that sort as `key` should, stopping once there are more than `wanted`. A number
/// becomes `0`, its length and its digits in pairs, so that most fit in one word.
fn write_sortable(mut key: &[u8], wanted: usize, out: &mut Vec<u8>) {
    out.clear();
    if let [ID, id @ ..] = key {
        return out.extend_from_slice(id);
    }
    while !key.is_empty() && out.len() <= wanted {
        let digits = key.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if digits == 0 {
            out.push(key[0]);
        } else {
            let number =
                &key[key[..digits].iter().take_while(|&&byte| byte == b'0').count()..digits];
            out.extend([b'0', number.len().min(255) as u8]);
            out.extend(number.chunks(2).map(|pair| pair[0] << 4 | pair[pair.len() - 1] & 15));
        }
        key = &key[digits.max(1)..];
    }
}
