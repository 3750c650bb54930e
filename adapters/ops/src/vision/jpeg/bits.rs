//! A scan's data as a stream of bits.

/// The data between a scan's restart markers, without the zero that follows each 0xff.
pub(super) struct Intervals {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Intervals {
    /// Reads up to the first other marker, and returns the rest of the file as well.
    pub(super) fn read(mut rest: &[u8]) -> Option<(Self, &[u8])> {
        let (mut bytes, mut ends) = (Vec::with_capacity(rest.len() + 16), Vec::new());
        loop {
            let at = memchr::memchr(0xff, rest)?;
            bytes.extend_from_slice(&rest[..at]);
            // A marker may have any number of 0xff before it.
            let code = at + rest[at..].iter().position(|&byte| byte != 0xff)?;
            match rest[code] {
                0 => bytes.push(0xff),
                marker @ 0xd0..=0xd7 if usize::from(marker - 0xd0) == ends.len() % 8 => {
                    ends.push(bytes.len());
                }
                _ => {
                    ends.push(bytes.len());
                    // The reader looks ahead by up to two words.
                    bytes.extend([0; 16]);
                    return Some((Self { bytes, ends }, &rest[code - 1..]));
                }
            }
            rest = &rest[code + 1..];
        }
    }

    pub(super) fn get(&self, number: usize) -> Option<Bits<'_>> {
        let end = *self.ends.get(number)?;
        let next = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        Some(Bits { bytes: &self.bytes, next, end, word: 0, count: 0 })
    }
}

/// It does not stop at its end, so check [`Bits::is_within`] now and then.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    next: usize,
    end: usize,
    /// The next bits, from the top.
    word: u64,
    count: u32,
}

impl Bits<'_> {
    /// Makes at least 56 bits ready.
    #[inline(always)]
    pub(super) fn refill(&mut self) {
        if let Some(bytes) =
            self.bytes.get(self.next..self.next + 8).and_then(|it| it.first_chunk())
        {
            self.word |= u64::from_be_bytes(*bytes) >> self.count;
        }
        self.next += (63 - self.count as usize) / 8;
        self.count |= 56;
    }

    #[inline(always)]
    pub(super) fn peek(&self) -> u64 {
        self.word
    }

    #[inline(always)]
    pub(super) fn skip(&mut self, count: u8) {
        self.word <<= count;
        self.count -= u32::from(count);
    }

    /// The next `count` bits, of up to 16, as a number.
    #[inline(always)]
    pub(super) fn take(&mut self, count: u8) -> u32 {
        if self.count < 16 {
            self.refill();
        }
        let number = (self.word >> 1 >> (63 - count)) as u32;
        self.skip(count);
        number
    }

    /// Whether all bits so far were the interval's own.
    #[inline(always)]
    pub(super) fn is_within(&self) -> bool {
        self.next * 8 - self.count as usize <= self.end * 8
    }
}
