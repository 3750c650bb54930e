//! A rectangle of an image, without a copy.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

/// The height, width and channels of an image, none of which is 0.
pub(super) fn dimensions(image: &Array) -> Result<[usize; 3]> {
    match (image.dtype(), image.shape()) {
        (_, &[height, width, channels]) if !image.bytes().is_empty() => {
            Ok([height, width, channels])
        }
        (DType::U8, [_]) => {
            Err(Error::new("it is a list of bytes, not an image").cure("put the op decode first"))
        }
        (_, shape) => {
            Err(Error::new(format!("the shape {shape:?} is not a height, a width and channels")))
        }
    }
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Window {
    pub(super) top: usize,
    pub(super) left: usize,
    pub(super) height: usize,
    pub(super) width: usize,
}

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) image: &'a Array,
    pub(super) window: Window,
    pub(super) channels: usize,
}

impl<'a> View<'a> {
    pub(super) fn whole(image: &'a Array) -> Result<Self> {
        let [height, width, channels] = dimensions(image)?;
        Ok(Self { image, window: Window { top: 0, left: 0, height, width }, channels })
    }

    pub(super) fn size(self) -> [usize; 2] {
        [self.window.height, self.window.width]
    }

    /// Row `y` of the window, in the image's `values`, which have `per_pixel` entries a pixel.
    #[inline(always)]
    pub(super) fn row<E>(self, values: &[E], per_pixel: usize, y: usize) -> &[E] {
        let start = (self.window.top + y) * self.image.shape()[1] + self.window.left;
        &values[start * per_pixel..][..self.window.width * per_pixel]
    }

    pub(super) fn to_array(self) -> Array {
        let Window { height, width, .. } = self.window;
        let mut out = Array::zeros(self.image.dtype(), &[height, width, self.channels]);
        let pixel = self.channels * self.image.dtype().size();
        for (y, row) in out.bytes_mut().chunks_exact_mut(width * pixel).enumerate() {
            row.copy_from_slice(self.row(self.image.bytes(), pixel, y));
        }
        out
    }
}
