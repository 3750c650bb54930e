//! Tells images from other values, and makes thumbnails of them.

use base64::prelude::{BASE64_STANDARD, Engine};
use feedline_core::Result;
use feedline_loader::{Array, DType};

use super::numbers::{self, Extremes, Number};

/// The kind of image file that `bytes` start as.
pub(super) fn kind(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0xff, 0xd8, 0xff, ..] => "JPEG",
        [0x89, b'P', b'N', b'G', ..] => "PNG",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "GIF",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "WebP",
        [b'I', b'I', b'*', 0, ..] | [b'M', b'M', 0, b'*', ..] => "TIFF",
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => "BMP",
        [b'P', b'1'..=b'6', b'\n' | b' ', b'#' | b'0'..=b'9', ..] if !bytes.is_ascii() => "PNM",
        _ => return None,
    })
}

/// The pixels of an image file, unless this build decodes none.
pub(super) fn decode(_bytes: &[u8]) -> Option<Result<Array>> {
    #[cfg(feature = "image")]
    return Some(feedline_ops::image::pixels(_bytes));
    #[cfg(not(feature = "image"))]
    None
}

/// Whether an array of this type and shape can be shown as pixels.
pub(super) fn is_pixels(dtype: DType, shape: &[usize]) -> bool {
    use DType::{F16, F32, F64, U8, U16};
    matches!((dtype, shape), (U8 | U16 | F16 | F32 | F64, [_, _, 1 | 3])) && !shape.contains(&0)
}

#[derive(Debug)]
pub(super) struct Thumbnail {
    /// Its height, its width and its channels.
    pub(super) shape: [usize; 3],
    pixels: Vec<u8>,
    /// The values that are shown as black and as white, unless those are 0 and 255.
    pub(super) scaled_from: Option<[Number; 2]>,
}

impl Thumbnail {
    /// The image with sides of at most `side`, each pixel the mean of those that it stands for.
    pub(super) fn new(array: &Array, side: usize) -> Option<Self> {
        let &[height, width, channels] = array.shape() else { return None };
        if !is_pixels(array.dtype(), array.shape()) {
            return None;
        }
        let longer = height.max(width);
        let [rows, columns] = [height, width].map(|it| (it * side.min(longer) / longer).max(1));
        let mut sums = vec![(0.0, 0u32); rows * columns * channels];
        let within_row: Vec<usize> = (0..width * channels)
            .map(|at| at / channels * columns / width * channels + at % channels)
            .collect();
        let (mut y, mut at, mut row_start) = (0, 0, 0);
        numbers::each(array, usize::MAX, |number| {
            let (sum, count) = &mut sums[row_start + within_row[at]];
            (*sum, *count, at) = (*sum + number.to_f64(), *count + 1, at + 1);
            if at == within_row.len() {
                (y, at) = (y + 1, 0);
                row_start = y * rows / height * columns * channels;
            }
        });
        let scaled_from = (array.dtype() != DType::U8).then(|| Extremes::of(array).range).flatten();
        let [black, white] = scaled_from.map_or([0.0, 255.0], |range| range.map(Number::to_f64));
        let level = |(sum, count): (f64, u32)| {
            ((sum / f64::from(count) - black) / (white - black) * 255.0).round() as u8
        };
        let pixels = sums.into_iter().map(level).collect();
        Some(Self { shape: [rows, columns, channels], pixels, scaled_from })
    }

    /// A PNG file, in Base64.
    pub(super) fn encoded(&self) -> Option<String> {
        let ([height, width, channels], mut file) = (self.shape, Vec::new());
        let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
        encoder.set_color(if channels == 1 {
            png::ColorType::Grayscale
        } else {
            png::ColorType::Rgb
        });
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header().ok()?;
        writer.write_image_data(&self.pixels).and_then(|()| writer.finish()).ok()?;
        Some(BASE64_STANDARD.encode(file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thumbnail_is_bounded_averaged_and_scaled() {
        let values = [-1.0f32, -1.0, 1.0, 1.0, -1.0, -1.0, 0.0, 0.0];
        let small = Thumbnail::new(&Array::new(&values, &[2, 4, 1]).unwrap(), 2).unwrap();
        assert_eq!((small.shape, &small.pixels[..]), ([1, 2, 1], &[0, 191][..]));
        assert_eq!(small.scaled_from, Some([-1.0, 1.0].map(Number::Float)));

        let line = Thumbnail::new(&Array::new(&[7u8; 3000], &[1000, 1, 3]).unwrap(), 10).unwrap();
        assert_eq!((line.shape, line.pixels, line.scaled_from), ([10, 1, 3], vec![7; 30], None));
    }
}
