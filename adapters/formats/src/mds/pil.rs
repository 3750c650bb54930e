//! The encoding `pil`: an image's width, height and mode, and then Pillow's raw pixels.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use crate::record_values::little_endian;

/// The pixels, in the shape `[height, width, channels]`.
pub(super) fn pixels(mut bytes: &[u8]) -> Result<Array> {
    let damaged = || Error::new("its image's header is damaged");
    let mut word = || {
        let word = bytes.split_off(..4).and_then(<[u8]>::first_chunk).ok_or_else(damaged)?;
        Ok::<_, Error>(u32::from_le_bytes(*word) as usize)
    };
    let (width, height, mode_bytes) = (word()?, word()?, word()?);
    let mode = bytes.split_off(..mode_bytes).filter(|mode| mode.len() < 16).ok_or_else(damaged)?;
    let array = |dtype, channels, bytes| little_endian(dtype, &[height, width, channels], bytes);
    match mode {
        // A palette is not stored, so `P` gives its indices.
        b"L" | b"P" => array(DType::U8, 1, bytes),
        b"LA" => array(DType::U8, 2, bytes),
        b"RGB" => array(DType::U8, 3, bytes),
        b"RGBA" => array(DType::U8, 4, bytes),
        b"I;16" | b"I;16L" => array(DType::U16, 1, bytes),
        b"I" => array(DType::I32, 1, bytes),
        b"F" => array(DType::F32, 1, bytes),
        // Four channels would pass for RGBA.
        b"CMYK" => {
            let inks = array(DType::U8, 4, bytes)?;
            let rgb: Vec<u8> = inks.bytes().as_chunks().0.iter().flat_map(rgb).collect();
            Array::new(&rgb, &[height, width, 3])
        }
        // Eight pixels a byte, and whole bytes a row.
        b"1" => {
            let rows = Array::from_bytes(DType::U8, &[height, width.div_ceil(8)], bytes)?;
            let rows = rows.bytes().chunks(width.div_ceil(8).max(1));
            let grey =
                rows.flat_map(|row| (0..width).map(|x| (row[x / 8] >> (7 - x % 8) & 1) * 255));
            Array::new(&grey.collect::<Vec<_>>(), &[height, width, 1])
        }
        _ => Err(Error::new(format!("its image's mode {} is not supported", mode.escape_ascii()))),
    }
}

fn rgb(&[cyan, magenta, yellow, black]: &[u8; 4]) -> [u8; 3] {
    let left = |ink: u8| u32::from(255 - ink);
    [cyan, magenta, yellow].map(|ink| ((left(ink) * left(black) + 127) / 255) as u8)
}
