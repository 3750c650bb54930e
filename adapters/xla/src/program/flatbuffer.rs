//! Reads FlatBuffers tables, with every offset checked. `None` is a field that is absent or damaged.

#[derive(Clone, Copy, Debug)]
pub(super) struct Table<'a> {
    bytes: &'a [u8],
    start: usize,
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// Where the offset at `at` points.
fn follow(bytes: &[u8], at: usize) -> Option<usize> {
    at.checked_add(u32::from_le_bytes(array(bytes, at)?) as usize)
}

/// The first item of the vector that the offset at `at` points to, and the bytes of all its items.
fn vector(bytes: &[u8], at: usize, item_bytes: usize) -> Option<(usize, &[u8])> {
    let at = follow(bytes, at)?;
    let len = u32::from_le_bytes(array(bytes, at)?) as usize;
    Some((at + 4, bytes.get(at + 4..)?.get(..len.checked_mul(item_bytes)?)?))
}

impl<'a> Table<'a> {
    pub(super) fn root(bytes: &'a [u8]) -> Option<Self> {
        Some(Self { bytes, start: follow(bytes, 0)? })
    }

    fn place(self, field: usize) -> Option<usize> {
        let back = i32::from_le_bytes(array(self.bytes, self.start)?);
        let vtable = self.start.checked_add_signed(-(back as isize))?;
        let word = |at| array(self.bytes, vtable + at).map(u16::from_le_bytes).map(usize::from);
        let slot = 4 + 2 * field;
        let offset = word(slot).filter(|&offset| offset > 0 && word(0) > Some(slot))?;
        Some(self.start + offset)
    }

    /// The bytes of a number. One that is 0 is absent.
    pub(super) fn number<const N: usize>(self, field: usize) -> [u8; N] {
        self.place(field).and_then(|at| array(self.bytes, at)).unwrap_or([0; N])
    }

    pub(super) fn numbers<const N: usize>(self, field: usize) -> Option<&'a [[u8; N]]> {
        Some(vector(self.bytes, self.place(field)?, N)?.1.as_chunks().0)
    }

    pub(super) fn table(self, field: usize) -> Option<Self> {
        Some(Self { start: follow(self.bytes, self.place(field)?)?, ..self })
    }

    /// The table at `index` of a vector.
    pub(super) fn table_at(self, field: usize, index: usize) -> Option<Self> {
        let (first, offsets) = vector(self.bytes, self.place(field)?, 4)?;
        let at = (index < offsets.len() / 4).then(|| first + 4 * index)?;
        Some(Self { start: follow(self.bytes, at)?, ..self })
    }

    /// The items of a vector of tables or strings.
    pub(super) fn len(self, field: usize) -> usize {
        self.numbers::<4>(field).map_or(0, <[_]>::len)
    }

    /// A vector of at most `max` strings, of at most `max` bytes each.
    pub(super) fn texts(self, field: usize, max: usize) -> Option<Vec<&'a str>> {
        let (first, offsets) = vector(self.bytes, self.place(field)?, 4)?;
        let text = |number: usize| {
            let (_, text) = vector(self.bytes, first + 4 * number, 1)?;
            str::from_utf8(text).ok().filter(|_| number < max && text.len() <= max)
        };
        (0..offsets.len() / 4).map(text).collect()
    }
}
