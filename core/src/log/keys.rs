//! Keys, stored end to end and numbered.
//!
//! Among a million keys, the odds that two have the same hash are below one in thirty million.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;

use super::MAX_KEYS;
use crate::{Error, Fingerprint, Result, SampleId};

/// Starts the bytes of a sample's id. No UTF-8 text holds it.
const ID: u8 = 0xff;

/// How a log names a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    names: Names,
    hashes: Vec<u64>,
    epochs: Vec<u64>,
}

impl KeyList {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// Empties the list and keeps its memory.
    pub fn clear(&mut self) {
        self.names.bytes.clear();
        self.names.ends.clear();
        self.hashes.clear();
        self.epochs.clear();
    }

    /// Adds a key.
    #[inline]
    pub fn push(&mut self, key: &str) {
        self.push_bytes(key.as_bytes());
    }

    /// Adds a sample by its place in storage, and its epoch.
    pub fn push_id(&mut self, id: SampleId) {
        let mut bytes = [ID; 13];
        bytes[1..5].copy_from_slice(&id.source.to_be_bytes());
        bytes[5..].copy_from_slice(&id.index.to_be_bytes());
        self.push_bytes(&bytes);
        self.epochs.push(id.epoch);
    }

    /// Adds all of `other`'s keys.
    pub fn append(&mut self, other: &Self) {
        let start = self.names.bytes.len();
        self.names.bytes.extend_from_slice(&other.names.bytes);
        self.names.ends.extend(other.names.ends.iter().map(|end| start + end));
        self.hashes.extend_from_slice(&other.hashes);
        self.epochs.extend_from_slice(&other.epochs);
    }

    /// Adds one in 2 to the power `halvings` of `other`'s keys. Which ones depends only on the key.
    pub fn append_sample(&mut self, other: &Self, halvings: u32) {
        if halvings == 0 {
            return self.append(other);
        }
        for (place, &hash) in other.hashes.iter().enumerate() {
            if hash.trailing_zeros() >= halvings {
                self.names.push(other.names.get(place));
                self.hashes.push(hash);
                self.epochs.extend(other.epochs.get(place));
            }
        }
    }

    /// The keys, in order.
    pub fn iter(&self) -> impl Iterator<Item = Key<'_>> {
        (0..self.len()).map(|place| decode(self.names.get(place)))
    }

    /// The epoch of each key that was added with [`KeyList::push_id`].
    pub fn epochs(&self) -> &[u64] {
        &self.epochs
    }

    #[inline]
    fn push_bytes(&mut self, key: &[u8]) {
        self.names.push(key);
        self.hashes.push(hash(key));
    }
}

#[inline]
fn hash(key: &[u8]) -> u64 {
    let start = Fingerprint::new().word(key.len() as u64);
    let words = key.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let tail = key.last_chunk().map_or_else(|| word_at(key, 0), |word| u64::from_le_bytes(*word));
    words.fold(start, Fingerprint::word).word(tail).finish()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Names {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Names {
    #[inline]
    fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    #[inline]
    fn get(&self, place: usize) -> &[u8] {
        &self.bytes[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]]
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
///
/// Keys are told apart by a 64-bit hash, which saves two cache misses in three. Among a million
/// keys, the odds that any two count as one are below one in thirty million.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    names: Names,
    /// Open addressing: the halves of a hash, and a number plus one or else 0. A key's first slot
    /// is the top bits of its hash, so growing is one sweep in order.
    slots: Vec<[u32; 3]>,
}

/// Keys are looked up in groups, so that their cache misses overlap.
const GROUP: usize = 64;

impl Keys {
    /// No keys yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of distinct keys.
    pub fn len(&self) -> usize {
        self.names.ends.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.names.ends.is_empty()
    }

    /// About how many bytes the keys take.
    pub fn footprint(&self) -> usize {
        self.names.bytes.len() + self.len() * (size_of::<usize>() + 2 * size_of::<[u32; 3]>())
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
        for (group, hashes) in list.hashes.chunks(GROUP).enumerate() {
            if (self.len() + GROUP) * 3 > self.slots.len() * 2 {
                self.grow()?;
            }
            // Safe code has no prefetch, but loads with no branch between them do as well.
            let warm = hashes.iter().map(|hash| self.slots[self.home((hash >> 32) as u32)][2]);
            core::hint::black_box(warm.fold(0, |any, number| any | number));
            for (place, &hash) in (group * GROUP..).zip(hashes) {
                let hash = [(hash >> 32) as u32, hash as u32];
                let at = self.find(hash);
                if self.slots[at][2] == 0 {
                    self.names.push(list.names.get(place));
                    self.slots[at] = [hash[0], hash[1], self.len() as u32];
                }
                numbers.push(self.slots[at][2] - 1);
            }
        }
        Ok(())
    }

    /// Joins keys that were numbered apart, as by several threads, and gives for each part the
    /// new number of each of its keys. The numbers are those that one pass over the parts would give.
    pub fn merge(parts: Vec<Self>) -> (Self, Vec<Vec<u32>>) {
        const NEW: u32 = u32::MAX;
        let (mut names, mut maps) = (Names::default(), Vec::<Vec<u32>>::new());
        let mut earlier = Vec::<Self>::new();
        for mut part in parts {
            let mut map = vec![NEW; part.len()];
            // Both tables are in order of hash, so this reads them from end to end.
            for (other, its_map) in earlier.iter().zip(&maps).filter(|(_, map)| !map.is_empty()) {
                for &[high, low, number] in part.slots.iter().filter(|slot| slot[2] != 0) {
                    if let Some(known) = other.slots[other.find([high, low])][2].checked_sub(1) {
                        map[number as usize - 1] = its_map[known as usize];
                    }
                }
            }
            let own = core::mem::take(&mut part.names);
            if names.ends.is_empty() {
                (0..).zip(&mut map).for_each(|(place, number)| *number = place);
                names = own;
            } else {
                for (place, number) in map.iter_mut().enumerate().filter(|(_, n)| **n == NEW) {
                    *number = names.ends.len() as u32;
                    names.push(own.get(place));
                }
            }
            maps.push(map);
            earlier.push(part);
        }
        (Self { names, slots: Vec::new() }, maps)
    }

    #[inline]
    fn home(&self, high: u32) -> usize {
        ((u64::from(high) * self.slots.len() as u64) >> 32) as usize
    }

    /// The slot that holds `hash`, or the empty one where it belongs.
    #[inline]
    fn find(&self, hash: [u32; 2]) -> usize {
        let mut at = self.home(hash[0]);
        loop {
            let [high, low, number] = self.slots[at];
            if (number == 0) | ([high, low] == hash) {
                return at;
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    fn grow(&mut self) -> Result<()> {
        if self.len() >= MAX_KEYS {
            return Err(Error::new(format!("the logs hold more than {MAX_KEYS} distinct keys"))
                .cure("name fewer ranks' logs"));
        }
        // Written out, not left as zero pages: those would fault on reading and again on writing.
        let mut slots = Vec::new();
        slots.resize(((self.len() + GROUP) * 2).next_power_of_two(), core::hint::black_box([0; 3]));
        let old = core::mem::replace(&mut self.slots, slots);
        // A merge leaves no table, since most are only looked up.
        for place in 0..if old.is_empty() { self.len() } else { 0 } {
            let hash = hash(self.names.get(place));
            self.insert([(hash >> 32) as u32, hash as u32, place as u32 + 1]);
        }
        old.into_iter().filter(|slot| slot[2] != 0).for_each(|slot| self.insert(slot));
        Ok(())
    }

    #[inline]
    fn insert(&mut self, slot: [u32; 3]) {
        let at = self.find([slot[0], slot[1]]);
        self.slots[at] = slot;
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
