//! Entry points for the fuzz targets. Not part of the API.

use std::io::Cursor;
use std::path::Path;

use feedline_core::Result;

use crate::layout::{CATEGORIES, DENSE, FIELDS};
use crate::math::Modulus;
use crate::npy::Header;
use crate::npz::Member;
use crate::prepare::lines::{Block, Lines};
use crate::prepare::parse;

/// Reads `bytes` as a raw day, and panics if the two parsers disagree on a line.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let modulus = Modulus::new(bytes.len() as u64 % 4)?;
    let mut lines = Lines::new(Cursor::new(bytes.to_vec()), Path::new("day"))?;
    let (mut block, mut row) = (Block::new(), [0; FIELDS]);
    while lines.next(&mut block, 3)? {
        for (text, len) in (0..block.len()).map(|number| block.row(number)) {
            let careful = parse::careful(&text[..len], modulus).ok();
            if parse::quick(text, len, modulus, &mut row) {
                assert_eq!(careful, Some(row));
            }
        }
    }
    Ok(())
}

/// Reads `bytes` as an `.npy` file, and then as a day's `.npz`.
pub fn npy(bytes: &[u8]) -> Result<()> {
    let (modulus, mut values) = (Modulus::new(bytes.len() as u64 % 4)?, Vec::new());
    if let Ok(header) = Header::read(bytes, bytes.len() as u64) {
        let stored = &bytes[header.len as usize..];
        values.resize(stored.len() / header.number.size(), 0);
        let decoded = header.number.decode(crate::simd::Isa::best(), stored, modulus, &mut values);
        decoded.map_err(|misfit| misfit.in_table(0, DENSE))?;
        assert_eq!(header.rows(DENSE)? * DENSE as u64, values.len() as u64);
    }
    for (name, width) in [("y", 1), ("X_int", DENSE), ("X_cat", CATEGORIES)] {
        let member = Member::find_in(Cursor::new(bytes), "day", name, width)?;
        let mut table = member.open(Cursor::new(bytes.to_vec()), 8)?;
        for _ in 0..member.rows.div_ceil(8) {
            table.read(modulus, &mut values)?;
        }
    }
    Ok(())
}
