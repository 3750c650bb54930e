//! Image files to pixels.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Once;

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType, warn};
use image::{ImageFormat, ImageReader};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, ScanlineReadStatus};

use super::{Image, check_size};

const JPEG_MAGIC: &[u8] = &[0xff, 0xd8];

/// Decodes the rows that `choose` picks from the image's width and height.
pub(super) fn decode_rows(
    bytes: &[u8],
    choose: impl FnOnce([u32; 2]) -> Range<u32>,
) -> Result<Image> {
    if bytes.starts_with(JPEG_MAGIC) {
        return jpeg(bytes, choose).map_err(|error| error.context("JPEG"));
    }
    let image = decode_whole(bytes)?.into_image()?;
    let (width, height) = (image.width, image.height);
    let rows = choose([width, height]);
    Ok(if rows == (0..height) {
        image
    } else {
        image.crop([0, rows.start], width, rows.len() as u32)
    })
}

/// Decodes an image to an array of the shape \[height, width, channels\] at the file's own depth:
/// `u8`, `u16`, or `f32` from a TIFF. Formats and channels are as for [`Image::decode`].
pub fn pixels(bytes: &[u8]) -> Result<Array> {
    if bytes.starts_with(JPEG_MAGIC) {
        return Image::decode(bytes).map(|image| image.to_array());
    }
    let Raster { width, height, channels, dtype, bytes } = decode_whole(bytes)?;
    Array::from_bytes(dtype, &[height as usize, width as usize, channels], &bytes)
}

/// Pixels of any depth, in the machine's byte order.
struct Raster {
    width: u32,
    height: u32,
    channels: usize,
    dtype: DType,
    bytes: Vec<u8>,
}

impl Raster {
    fn without_alpha(self) -> Self {
        let (channels, size) = (if self.channels < 3 { 1 } else { 3 }, self.dtype.size());
        if channels == self.channels {
            return self;
        }
        let pixels = self.bytes.chunks_exact(self.channels * size);
        let bytes = pixels.flat_map(|pixel| &pixel[..channels * size]).copied().collect();
        Self { channels, bytes, ..self }
    }

    fn into_image(self) -> Result<Image> {
        static WARNING: Once = Once::new();
        let pixels = match (self.dtype, self.channels) {
            (DType::U8, _) => self.bytes,
            // A photograph loses only precision, and Pillow reads it so too.
            (DType::U16, 3) => {
                WARNING.call_once(|| {
                    warn(
                        "an Image keeps the upper 8 bits of 16-bit colour; image::pixels keeps all",
                    );
                });
                let values = self.bytes.as_chunks::<2>().0.iter();
                values.map(|&value| (u16::from_ne_bytes(value) >> 8) as u8).collect()
            }
            // Depths and labels may lie wholly in the lower bits.
            (dtype, _) => {
                return Err(Error::new(format!("its pixels are {dtype}, and an Image holds u8"))
                    .cure("decode it with image::pixels or decode::fields, which keep every bit"));
            }
        };
        Image::new(self.width, self.height, self.channels, pixels)
    }
}

/// Any format but JPEG.
fn decode_whole(bytes: &[u8]) -> Result<Raster> {
    use ImageFormat::{Bmp, Gif, Png, Pnm, Tiff, WebP};
    // Only these, although another crate of the program may turn on more.
    let raster = match image::guess_format(bytes) {
        Ok(Png) => png(bytes).map_err(|error| error.context("PNG")),
        Ok(format @ (Bmp | Gif | Pnm | Tiff | WebP)) => other(bytes, format),
        _ => Err(Error::new("not a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM image")),
    };
    raster.map(Raster::without_alpha)
}

fn jpeg(bytes: &[u8], choose: impl FnOnce([u32; 2]) -> Range<u32>) -> Result<Image> {
    // Stray bytes between headers do no harm, and are common. Only the pixels are read strictly.
    let options = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(1 << 16)
        .set_max_height(1 << 16);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers().map_err(Error::other)?;
    let (width, height) =
        decoder.info().map_or((0, 0), |info| (info.width.into(), info.height.into()));
    check_size(width, height, bytes.len())?;
    let grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    let colours = if grey { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));

    let (rows, channels) = (choose([width, height]), colours.num_components());
    if rows == (0..height) {
        return Image::new(width, height, channels, decoder.decode().map_err(Error::other)?);
    }
    let (mut session, stride) = (decoder.scanline_output(), width as usize * channels);
    let (mut pixels, mut done) = (vec![0; rows.len() * stride], 0);
    session.start().map_err(Error::other)?;
    while done < rows.end as usize {
        let status = match done.checked_sub(rows.start as usize) {
            Some(read) => session.read_scanlines(&mut pixels[read * stride..], stride),
            None => session.skip_scanlines(rows.start as usize - done),
        };
        match status.map_err(Error::other)? {
            ScanlineReadStatus::RowsProcessed { rows: more @ 1.. } => done += more,
            _ => return Err(Error::new("the file ends early")),
        }
    }
    Image::new(width, rows.len() as u32, channels, pixels)
}

fn png(bytes: &[u8]) -> Result<Raster> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::EXPAND);
    let (width, height) = decoder.read_header_info().map_err(Error::other)?.size();
    check_size(width, height, bytes.len())?;
    let mut reader = decoder.read_info().map_err(Error::other)?;
    let mut bytes = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let frame = reader.next_frame(&mut bytes).map_err(Error::other)?;
    let dtype = if frame.bit_depth == png::BitDepth::Sixteen { DType::U16 } else { DType::U8 };
    if dtype == DType::U16 {
        for value in bytes.as_chunks_mut::<2>().0 {
            *value = u16::from_be_bytes(*value).to_ne_bytes();
        }
    }
    Ok(Raster { width, height, channels: frame.color_type.samples(), dtype, bytes })
}

fn other(bytes: &[u8], format: ImageFormat) -> Result<Raster> {
    let reader = || ImageReader::with_format(Cursor::new(bytes), format);
    let (width, height) = reader().into_dimensions().map_err(Error::other)?;
    // These two can store a blank image of any size in a few bytes.
    let is_compact = matches!(format, ImageFormat::WebP | ImageFormat::Tiff);
    check_size(width, height, if is_compact { usize::MAX } else { bytes.len() })?;
    let image = reader().decode().map_err(Error::other)?;
    let channels = image.color().channel_count();
    let dtype = match image.color().bytes_per_pixel() / channels {
        1 => DType::U8,
        2 => DType::U16,
        _ => DType::F32,
    };
    Ok(Raster { width, height, channels: channels.into(), dtype, bytes: image.into_bytes() })
}
