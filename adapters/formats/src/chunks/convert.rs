//! Stored tokens as `i32`, in loops that the compiler vectorises.

use feedline_loader::DType;

/// An `i32` in the machine's byte order, which needs no alignment.
pub(crate) type Cell = [u8; 4];

/// The tokens that are compared with `eos` at a time.
const SEARCH_BLOCK: usize = 32;

/// Fills `out` from `stored`. The error is the place and the value of the first that is no `i32`.
pub(super) fn to_i32(
    dtype: DType,
    big_endian: bool,
    stored: &[u8],
    out: &mut [Cell],
) -> Result<(), (usize, String)> {
    macro_rules! convert {
        ($type:ty, $narrow:expr) => {
            match big_endian {
                false => convert(stored, out, <$type>::from_le_bytes, $narrow),
                true => convert(stored, out, <$type>::from_be_bytes, $narrow),
            }
        };
    }
    let whole = |value: f64| (value as i32, f64::from(value as i32) == value);
    match dtype {
        DType::U8 => convert!(u8, |value| (value.into(), true)),
        DType::I8 => convert!(i8, |value| (value.into(), true)),
        DType::U16 => convert!(u16, |value| (value.into(), true)),
        DType::I16 => convert!(i16, |value| (value.into(), true)),
        DType::I32 => convert!(i32, |value| (value, true)),
        DType::U32 => convert!(u32, |value| (value as i32, i32::try_from(value).is_ok())),
        DType::U64 => convert!(u64, |value| (value as i32, i32::try_from(value).is_ok())),
        DType::I64 => convert!(i64, |value| (value as i32, i32::try_from(value).is_ok())),
        DType::F32 => convert!(f32, |value| whole(value.into())),
        DType::F64 => convert!(f64, whole),
        other => Err((0, format!("of the type {other}"))),
    }
}

/// `narrow` gives a value as an `i32`, and says whether that is exact.
fn convert<const N: usize, T: std::fmt::Debug>(
    stored: &[u8],
    out: &mut [Cell],
    parse: impl Fn([u8; N]) -> T,
    narrow: impl Fn(T) -> (i32, bool),
) -> Result<(), (usize, String)> {
    let (stored, mut all_fit) = (stored.as_chunks::<N>().0, true);
    for (cell, &bytes) in out.iter_mut().zip(stored) {
        let (token, fits) = narrow(parse(bytes));
        *cell = token.to_ne_bytes();
        all_fit &= fits;
    }
    if all_fit {
        return Ok(());
    }
    let at = stored.iter().position(|&bytes| !narrow(parse(bytes)).1).unwrap_or(0);
    Err((at, format!("{:?}", parse(stored[at]))))
}

/// Appends the place after each `eos` in `tokens`.
pub(super) fn find_ends(tokens: &[Cell], eos: i32, ends: &mut Vec<u32>) {
    let is_eos = |cell: &Cell| i32::from_ne_bytes(*cell) == eos;
    let mut search = |start: usize, cells: &[Cell]| {
        let found = (start as u32 + 1..).zip(cells).filter(|(_, cell)| is_eos(cell));
        ends.extend(found.map(|(end, _)| end));
    };
    let (blocks, rest) = tokens.as_chunks::<SEARCH_BLOCK>();
    for (number, block) in blocks.iter().enumerate() {
        // A loop that cannot stop early is vector code, and most blocks have no `eos`.
        if block.iter().fold(false, |any, cell| any | is_eos(cell)) {
            search(number * SEARCH_BLOCK, block);
        }
    }
    search(tokens.len() - rest.len(), rest);
}
