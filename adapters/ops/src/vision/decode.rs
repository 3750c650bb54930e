//! Picture files to arrays with the channels that are asked for.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use super::view::{Window, dimensions};
use crate::array::concat;
use crate::image::codec::{self, JPEG_MAGIC, Raster};

const JPEG_END: &[u8] = &[0xff, 0xd9];
const PNG_MAGIC: &[u8] = b"\x89PNG";

/// The channels of a decoded picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// Those of the file: grey or RGB, with alpha if it has any.
    Stored,
    /// One.
    Grey,
    /// Three. Alpha is dropped.
    Rgb,
    /// Four. A picture without alpha is opaque.
    Rgba,
}

/// Decodes a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM to `u8`. Of 16 bits, the upper 8 are kept.
/// EXIF's orientation and colour profiles are not applied. A truncated file is an error.
pub fn decode(bytes: &[u8], channels: Channels) -> Result<Array> {
    let raster = match bytes.starts_with(JPEG_MAGIC) {
        true => codec::jpeg(bytes, channels == Channels::Grey, |[_, height]| 0..height)?,
        false => codec::decode_whole(bytes)?,
    };
    convert(raster, channels)
}

/// Decodes to RGB at least the window that `choose` picks from the picture's size. Returns the
/// pixels, and the window's place in them.
pub(super) fn decode_window(
    bytes: &[u8],
    choose: impl FnOnce([usize; 2]) -> Window,
) -> Result<(Array, Window)> {
    // A JPEG that may be truncated is decoded whole, so that its error does not depend on the crop.
    if !bytes.starts_with(JPEG_MAGIC) || !bytes.ends_with(JPEG_END) {
        let image = decode(bytes, Channels::Rgb)?;
        let [height, width, _] = dimensions(&image)?;
        return Ok((image, choose([height, width])));
    }
    let mut window = Window::default();
    let raster = codec::jpeg(bytes, false, |[width, height]| {
        window = choose([height as usize, width as usize]);
        window.top as u32..(window.top + window.height) as u32
    })?;
    Ok((convert(raster, Channels::Rgb)?, Window { top: 0, ..window }))
}

/// Decodes a mask to one channel of its stored numbers: the indices of a palette PNG, or the values
/// of a grey picture. They are `u8`, or `u16` if the file has 16 bits.
pub fn decode_indices(bytes: &[u8]) -> Result<Array> {
    let image = match bytes.starts_with(PNG_MAGIC) {
        true => to_array(&codec::png(bytes, false).map_err(|error| error.context("PNG"))?)?,
        false => codec::pixels(bytes)?,
    };
    match dimensions(&image)? {
        [_, _, 1] => Ok(image),
        _ => Err(Error::new("only a PNG with a palette, or a grey picture, has indices")),
    }
}

/// Repeats a grey picture's channel three times. An RGB picture stays as it is.
pub fn grayscale_to_rgb(image: Array) -> Result<Array> {
    match dimensions(&image)? {
        [_, _, 1] => concat(&[&image; 3], -1),
        [_, _, 3] => Ok(image),
        [_, _, channels] => Err(Error::new(format!("it has {channels} channels, not 1 or 3"))),
    }
}

fn to_array(raster: &Raster) -> Result<Array> {
    let shape = [raster.height as usize, raster.width as usize, raster.channels];
    Array::from_bytes(raster.dtype, &shape, &raster.bytes)
}

fn convert(mut raster: Raster, channels: Channels) -> Result<Array> {
    match raster.dtype {
        DType::U8 => {}
        DType::U16 => {
            let values = raster.bytes.as_chunks::<2>().0.iter();
            raster.bytes = values.map(|&value| (u16::from_ne_bytes(value) >> 8) as u8).collect();
            raster.dtype = DType::U8;
        }
        dtype => return Err(Error::new(format!("its pixels are {dtype}, not 8 or 16 bits"))),
    }
    match (channels, raster.channels) {
        (Channels::Stored, _) | (Channels::Grey, 1) | (Channels::Rgb, 3) | (Channels::Rgba, 4) => {
            to_array(&raster)
        }
        (Channels::Grey, _) => Ok(map_pixels(&raster, |[red, green, blue, _]| {
            // libpng's weights, as TensorFlow sets them.
            let sum = 9797 * u32::from(red) + 19_234 * u32::from(green) + 3737 * u32::from(blue);
            [(sum >> 15) as u8]
        })),
        (Channels::Rgb, _) => Ok(map_pixels(&raster, |[red, green, blue, _]| [red, green, blue])),
        (Channels::Rgba, _) => Ok(map_pixels(&raster, |pixel| pixel)),
    }
}

/// Applies `map` to each pixel as RGBA.
fn map_pixels<const N: usize>(raster: &Raster, map: impl Fn([u8; 4]) -> [u8; N]) -> Array {
    let mut out = Array::zeros(DType::U8, &[raster.height as usize, raster.width as usize, N]);
    let (pixels, bytes) = (out.bytes_mut().as_chunks_mut::<N>().0.iter_mut(), &raster.bytes);
    match raster.channels {
        1 => pixels.zip(bytes).for_each(|(to, &y)| *to = map([y, y, y, 255])),
        2 => pixels.zip(bytes.as_chunks().0).for_each(|(to, &[y, a])| *to = map([y, y, y, a])),
        3 => pixels.zip(bytes.as_chunks().0).for_each(|(to, &[r, g, b])| *to = map([r, g, b, 255])),
        _ => pixels.zip(bytes.as_chunks().0).for_each(|(to, &pixel)| *to = map(pixel)),
    }
    out
}
