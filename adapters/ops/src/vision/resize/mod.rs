//! `tf.image.resize`. Results are truncated to the input's type, so a sum that is off by its last
//! bit can be off by a level. Sums are therefore in `f32`, and in TensorFlow's order.

mod passes;
mod taps;

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use self::passes::{Order, resample};
use self::taps::{Kernel, Taps};
use super::view::View;
use crate::array::cast::cast;
use crate::array::limit;

/// How a resized pixel is computed. These are the methods of `tf.image.resize`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// The mean of the pixels that it covers.
    Area,
    /// Keys' cubic kernel.
    Bicubic,
    /// Linear interpolation.
    #[default]
    Bilinear,
    /// A Gaussian with a deviation of half a pixel.
    Gaussian,
    /// Lanczos' kernel of radius 3.
    Lanczos3,
    /// Lanczos' kernel of radius 5.
    Lanczos5,
    /// Mitchell and Netravali's cubic kernel.
    MitchellCubic,
    /// The nearest pixel, as masks need.
    Nearest,
}

/// How to resize. The default is bilinear without antialiasing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// The kernel.
    pub method: Method,
    /// Whether the kernel widens when the image shrinks. `Area` and `Nearest` ignore it.
    pub antialias: bool,
}

/// Resizes to `size`. The result has the image's type: integers are clipped and truncated.
pub fn resize(image: &Array, size: [usize; 2], filter: Filter) -> Result<Array> {
    resize_view(View::whole(image)?, size, filter)
}

/// Resizes so that the shorter side has this length.
pub fn resize_small(image: &Array, length: usize, filter: Filter) -> Result<Array> {
    resize_side(image, length, usize::min, filter)
}

/// Resizes so that the longer side has this length. The other keeps at least one pixel.
pub fn resize_long(image: &Array, length: usize, filter: Filter) -> Result<Array> {
    resize_side(image, length, usize::max, filter)
}

fn resize_side(
    image: &Array,
    length: usize,
    pick: fn(usize, usize) -> usize,
    filter: Filter,
) -> Result<Array> {
    let view = View::whole(image)?;
    let factor = length as f32 / pick(view.window.height, view.window.width) as f32;
    let scale =
        |side: usize| ((side as f32 * factor).round_ties_even() as usize).max(length.min(1));
    resize_view(view, view.size().map(scale), filter)
}

pub(super) fn resize_view(view: View<'_>, size: [usize; 2], filter: Filter) -> Result<Array> {
    if size.contains(&0) {
        return Err(Error::new(format!("the size {size:?} has no pixel")));
    }
    let (dtype, shape) = (view.image.dtype(), [size[0], size[1], view.channels]);
    limit::check(dtype, &shape)?;
    let kernel = match filter.method {
        Method::Nearest => return Ok(nearest(view, size)),
        Method::Area => Kernel::Area,
        Method::Bilinear if filter.antialias => Kernel::Triangle,
        Method::Bilinear => Kernel::Lerp,
        Method::Bicubic if filter.antialias => Kernel::Keys,
        Method::Bicubic => Kernel::KeysTable,
        Method::Gaussian => Kernel::Gaussian,
        Method::Lanczos3 => Kernel::Lanczos(3.0),
        Method::Lanczos5 => Kernel::Lanczos(5.0),
        Method::MitchellCubic => Kernel::Mitchell,
    };
    let down = Taps::new(kernel, filter.antialias, view.window.height, size[0])?;
    let across = Taps::new(kernel, filter.antialias, view.window.width, size[1])?;
    let order = match kernel {
        Kernel::Area => {
            let scale = |axis: usize| view.size()[axis] as f32 / size[axis] as f32;
            Order::AcrossFirst { factor: 1.0 / (scale(0) * scale(1)) }
        }
        Kernel::Lerp => Order::Lerp,
        _ => Order::DownFirst,
    };
    if dtype == DType::U8 {
        return resample::<u8>(view, &down, &across, order);
    }
    let floats = cast(view.image, DType::F32)?;
    let resized = resample::<f32>(View { image: &floats, ..view }, &down, &across, order)?;
    if dtype == DType::F32 { Ok(resized) } else { Ok(cast(&resized, dtype)?.into_owned()) }
}

fn nearest(view: View<'_>, [height, width]: [usize; 2]) -> Array {
    let source = |at: usize, old: usize, new: usize| {
        (((at as f32 + 0.5) * (old as f32 / new as f32)) as usize).min(old - 1)
    };
    let pixel = view.channels * view.image.dtype().size();
    let mut out = Array::zeros(view.image.dtype(), &[height, width, view.channels]);
    for (y, row) in out.bytes_mut().chunks_exact_mut(width * pixel).enumerate() {
        let from = view.row(view.image.bytes(), pixel, source(y, view.window.height, height));
        for (x, to) in row.chunks_exact_mut(pixel).enumerate() {
            to.copy_from_slice(&from[source(x, view.window.width, width) * pixel..][..pixel]);
        }
    }
    out
}
