//! JPEG as TensorFlow decodes it by default, which no crate does: with libjpeg-turbo's fast DCT,
//! whose pixels can be ten levels from the accurate ones, and only within a window.
//!
//! It reads sound files of 8 bits with Huffman coding, sequential or progressive. For any other
//! file it gives `None`, and the general decoder reads it or says what is wrong.

mod bits;
mod color;
mod headers;
mod huffman;
mod idct;
mod plane;
mod progressive;
mod scan;
mod sequential;

use feedline_loader::Array;

use self::headers::Headers;
use self::plane::Plane;
use super::view::Window;

/// Each scan is a pass over the image. Encoders write about ten.
const MAX_SCANS: usize = 64;

/// A file whose headers are read up to its first scan.
pub(super) struct Jpeg<'a>(Headers<'a>);

impl<'a> Jpeg<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Option<Self> {
        Headers::read(bytes).map(Self)
    }

    pub(super) fn size(&self) -> [usize; 2] {
        self.0.frame.size
    }

    pub(super) fn is_grey(&self) -> bool {
        self.0.frame.components.len() == 1
    }

    /// The pixels of `window` as RGB. With `luma`, an image that stores its brightness gives that.
    pub(super) fn decode(self, window: Window, luma: bool) -> Option<Array> {
        let mut headers = self.0;
        let (frame, space) = (headers.frame.clone(), headers.color_space());
        let mut planes: Vec<_> =
            frame.components.iter().map(|it| Plane::new(&frame, it, window)).collect();
        for _ in 0..MAX_SCANS {
            let scan = headers.scan()?;
            scan::decode(&headers, &scan, &mut planes)?;
            let is_complete = planes.iter().all(Plane::has_begun);
            if (is_complete && !frame.is_progressive) || !headers.find_scan()? {
                planes.iter_mut().for_each(Plane::finish);
                return is_complete.then(|| color::convert(&planes, space, window, luma));
            }
        }
        None
    }
}
