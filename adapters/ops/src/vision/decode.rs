//! Image files to arrays with the channels that are asked for.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use super::jpeg::Jpeg;
use super::view::{Window, dimensions};
use crate::array::concat;
use crate::image::codec::{self, JPEG_MAGIC, Raster};

const PNG_MAGIC: &[u8] = b"\x89PNG";

/// The channels of a decoded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// Those of the file: grey or RGB, with alpha if it has any.
    Stored,
    /// One.
    Grey,
    /// Three. Alpha is dropped.
    Rgb,
    /// Four. An image without alpha is opaque.
    Rgba,
}

/// Decodes a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM to `u8`. Of 16 bits, the upper 8 are kept.
/// EXIF's orientation and colour profiles are not applied. A truncated file is an error.
///
/// As in TensorFlow, a JPEG is decoded with a fast DCT, which is about one level off on average.
pub fn decode(bytes: &[u8], channels: Channels) -> Result<Array> {
    let fast = Jpeg::open(bytes).and_then(|jpeg| {
        let [height, width] = jpeg.size();
        let grey = channels == Channels::Grey || (channels == Channels::Stored && jpeg.is_grey());
        jpeg.decode(Window { top: 0, left: 0, height, width }, grey)
    });
    let Some(image) = fast else { return decode_precise(bytes, channels) };
    Ok(with_channels(image.bytes(), dimensions(&image)?, channels).unwrap_or(image))
}

/// As [`decode`], but a JPEG is decoded with the accurate DCT, as Pillow does.
pub fn decode_precise(bytes: &[u8], channels: Channels) -> Result<Array> {
    let raster = match bytes.starts_with(JPEG_MAGIC) {
        true => codec::jpeg(bytes, channels == Channels::Grey, |[_, height]| 0..height)?,
        false => codec::decode_whole(bytes)?,
    };
    convert(raster, channels)
}

/// Decodes to RGB at least the window that `choose` picks from the image's size. Returns the
/// pixels, and the window's place in them.
pub(super) fn decode_window(
    bytes: &[u8],
    choose: impl FnOnce([usize; 2]) -> Window,
) -> Result<(Array, Window)> {
    let Some(jpeg) = Jpeg::open(bytes) else {
        let image = decode_precise(bytes, Channels::Rgb)?;
        let [height, width, _] = dimensions(&image)?;
        return Ok((image, choose([height, width])));
    };
    let ([height, width], window) = (jpeg.size(), choose(jpeg.size()));
    if let Some(image) = jpeg.decode(window, false) {
        return Ok((image, Window { top: 0, left: 0, ..window }));
    }
    let image = decode_precise(bytes, Channels::Rgb)?;
    match image.shape() == [height, width, 3] {
        true => Ok((image, window)),
        false => Err(Error::new("JPEG: its headers give two sizes")),
    }
}

/// Decodes a mask to one channel of its stored numbers: the indices of a palette PNG, or the values
/// of a grey image. They are `u8`, or `u16` if the file has 16 bits.
pub fn decode_indices(bytes: &[u8]) -> Result<Array> {
    let image = match bytes.starts_with(PNG_MAGIC) {
        true => codec::png(bytes, false).map_err(|error| error.context("PNG"))?.to_array()?,
        false => codec::pixels(bytes)?,
    };
    match dimensions(&image)? {
        [_, _, 1] => Ok(image),
        _ => Err(Error::new("only a PNG with a palette, or a grey image, has indices")),
    }
}

/// Repeats a grey image's channel three times. An RGB image stays as it is.
pub fn grayscale_to_rgb(image: Array) -> Result<Array> {
    match dimensions(&image)? {
        [_, _, 1] => concat(&[&image; 3], -1),
        [_, _, 3] => Ok(image),
        [_, _, channels] => Err(Error::new(format!("it has {channels} channels, not 1 or 3"))),
    }
}

fn convert(mut raster: Raster, channels: Channels) -> Result<Array> {
    match raster.dtype {
        DType::U8 => {}
        DType::U16 => {
            raster.bytes = raster.upper_bytes();
            raster.dtype = DType::U8;
        }
        dtype => return Err(Error::new(format!("its pixels are {dtype}, not 8 or 16 bits"))),
    }
    let shape = [raster.height as usize, raster.width as usize, raster.channels];
    with_channels(&raster.bytes, shape, channels).map_or_else(|| raster.to_array(), Ok)
}

/// The pixels with `channels`, unless they have those already.
fn with_channels(bytes: &[u8], shape: [usize; 3], channels: Channels) -> Option<Array> {
    Some(match (channels, shape[2]) {
        (Channels::Stored, _) | (Channels::Grey, 1) | (Channels::Rgb, 3) | (Channels::Rgba, 4) => {
            return None;
        }
        (Channels::Grey, _) => map_pixels(bytes, shape, |[red, green, blue, _]| {
            // libpng's weights, as TensorFlow sets them.
            let sum = 9797 * u32::from(red) + 19_234 * u32::from(green) + 3737 * u32::from(blue);
            [(sum >> 15) as u8]
        }),
        (Channels::Rgb, _) => map_pixels(bytes, shape, |[red, green, blue, _]| [red, green, blue]),
        (Channels::Rgba, _) => map_pixels(bytes, shape, |pixel| pixel),
    })
}

/// Applies `map` to each pixel as RGBA.
fn map_pixels<const N: usize>(
    bytes: &[u8],
    [height, width, channels]: [usize; 3],
    map: impl Fn([u8; 4]) -> [u8; N],
) -> Array {
    let mut out = Array::zeros(DType::U8, &[height, width, N]);
    let pixels = out.bytes_mut().as_chunks_mut::<N>().0.iter_mut();
    match channels {
        1 => pixels.zip(bytes).for_each(|(to, &y)| *to = map([y, y, y, 255])),
        2 => pixels.zip(bytes.as_chunks().0).for_each(|(to, &[y, a])| *to = map([y, y, y, a])),
        3 => pixels.zip(bytes.as_chunks().0).for_each(|(to, &[r, g, b])| *to = map([r, g, b, 255])),
        _ => pixels.zip(bytes.as_chunks().0).for_each(|(to, &pixel)| *to = map(pixel)),
    }
    out
}
