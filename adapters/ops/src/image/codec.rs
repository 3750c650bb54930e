//! Image files to pixels.

use std::io::Cursor;
use std::ops::Range;

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};
use image::{ImageFormat, ImageReader};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, ScanlineReadStatus};

pub(crate) const JPEG_MAGIC: &[u8] = &[0xff, 0xd8];
const MAX_PIXELS: u64 = 1 << 27;
/// Neither JPEG nor PNG packs more pixels into a byte, so a header that claims more is lying.
const MAX_PIXELS_A_BYTE: u64 = 10_000;

pub(crate) fn check_size(width: u32, height: u32, file_bytes: usize) -> Result<()> {
    let most = MAX_PIXELS.min((file_bytes as u64).saturating_mul(MAX_PIXELS_A_BYTE));
    match (1..=most).contains(&(u64::from(width) * u64::from(height))) {
        true => Ok(()),
        false => Err(Error::new(format!(
            "an image of {width} by {height} is not within 1 to {most} pixels"
        ))),
    }
}

/// Decodes the rows that `choose` picks from the image's width and height.
pub(crate) fn decode_rows(
    bytes: &[u8],
    choose: impl FnOnce([u32; 2]) -> Range<u32>,
) -> Result<Raster> {
    if bytes.starts_with(JPEG_MAGIC) {
        return jpeg(bytes, false, choose);
    }
    let raster = decode_whole(bytes)?.without_alpha();
    let rows = choose([raster.width, raster.height]);
    Ok(raster.keep_rows(rows))
}

/// Decodes an image to an array of the shape \[height, width, channels\] at the file's own depth:
/// `u8`, `u16`, or `f32` from a TIFF. Formats and channels are as for [`Image::decode`](super::Image::decode).
pub fn pixels(bytes: &[u8]) -> Result<Array> {
    decode_rows(bytes, |[_, height]| 0..height)?.to_array()
}

/// Pixels of any depth, in the machine's byte order.
pub(crate) struct Raster {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) channels: usize,
    pub(crate) dtype: DType,
    pub(crate) bytes: Vec<u8>,
}

impl Raster {
    pub(crate) fn to_array(&self) -> Result<Array> {
        let shape = [self.height as usize, self.width as usize, self.channels];
        Array::from_bytes(self.dtype, &shape, &self.bytes)
    }

    /// The upper 8 bits of each value of 16.
    pub(crate) fn upper_bytes(&self) -> Vec<u8> {
        let values = self.bytes.as_chunks::<2>().0.iter();
        values.map(|&value| (u16::from_ne_bytes(value) >> 8) as u8).collect()
    }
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

    fn keep_rows(mut self, rows: Range<u32>) -> Self {
        let stride = self.width as usize * self.channels * self.dtype.size();
        self.bytes.truncate(rows.end as usize * stride);
        self.bytes.drain(..rows.start as usize * stride);
        Self { height: rows.len() as u32, ..self }
    }
}

/// Any format but JPEG, with its alpha channel.
pub(crate) fn decode_whole(bytes: &[u8]) -> Result<Raster> {
    use ImageFormat::{Bmp, Gif, Png, Pnm, Tiff, WebP};
    // Only these, although another crate of the program may turn on more.
    match image::guess_format(bytes) {
        Ok(Png) => png(bytes, true).map_err(|error| error.context("PNG")),
        Ok(format @ (Bmp | Gif | Pnm | Tiff | WebP)) => other(bytes, format),
        _ => Err(Error::new("not a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM image")),
    }
}

/// The chosen rows of a JPEG. With `luma`, an image that stores its brightness gives only that.
pub(crate) fn jpeg(
    bytes: &[u8],
    luma: bool,
    choose: impl FnOnce([u32; 2]) -> Range<u32>,
) -> Result<Raster> {
    jpeg_rows(bytes, luma, choose).map_err(|error| error.context("JPEG"))
}

fn jpeg_rows(
    bytes: &[u8],
    luma: bool,
    choose: impl FnOnce([u32; 2]) -> Range<u32>,
) -> Result<Raster> {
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
    let stored = decoder.input_colorspace();
    let grey = stored == Some(ColorSpace::Luma) || (luma && stored == Some(ColorSpace::YCbCr));
    let colours = if grey { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));

    let (rows, channels) = (choose([width, height]), colours.num_components());
    let raster =
        |bytes| Raster { width, height: rows.len() as u32, channels, dtype: DType::U8, bytes };
    if rows == (0..height) {
        return decoder.decode().map(raster).map_err(Error::other);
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
    Ok(raster(pixels))
}

/// Without `expand`, a palette is not applied, and values of under 8 bits are not scaled.
pub(crate) fn png(bytes: &[u8], expand: bool) -> Result<Raster> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    if expand {
        decoder.set_transformations(png::Transformations::EXPAND);
    }
    let (width, height) = decoder.read_header_info().map_err(Error::other)?.size();
    check_size(width, height, bytes.len())?;
    let mut reader = decoder.read_info().map_err(Error::other)?;
    let mut bytes = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let frame = reader.next_frame(&mut bytes).map_err(Error::other)?;
    if (frame.width, frame.height) != (width, height) {
        return Err(Error::new("its first frame does not fill the image"));
    }
    let dtype = if frame.bit_depth == png::BitDepth::Sixteen { DType::U16 } else { DType::U8 };
    if dtype == DType::U16 {
        for value in bytes.as_chunks_mut::<2>().0 {
            *value = u16::from_be_bytes(*value).to_ne_bytes();
        }
    }
    let bits = frame.bit_depth as usize;
    if bits < 8 {
        let unpack = |row: &[u8], bit: usize| (row[bit / 8] << (bit % 8)) >> (8 - bits);
        let rows = bytes.chunks_exact(frame.line_size);
        bytes =
            rows.flat_map(|row| (0..width as usize).map(move |x| unpack(row, x * bits))).collect();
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
