//! Planes to pixels: upsampling and colour conversion, rounded as libjpeg rounds them.

use feedline_loader::{Array, DType};

use super::headers::ColorSpace;
use super::plane::Plane;
use crate::simd::vectorized;
use crate::vision::view::Window;

/// The window as RGB, or with `luma` as the first plane if that is the brightness.
pub(super) fn convert(planes: &[Plane], space: ColorSpace, window: Window, luma: bool) -> Array {
    let luma = luma && matches!(space, ColorSpace::Grey | ColorSpace::YCbCr);
    let channels = if luma { 1 } else { 3 };
    let mut out = Array::zeros(DType::U8, &[window.height, window.width, channels]);
    let rows = (window.top..).zip(out.bytes_mut().chunks_exact_mut(window.width * channels));
    let mut upsamplers: Vec<_> = planes.iter().map(|plane| Upsampler::new(plane, window)).collect();
    vectorized(
        #[inline(always)]
        move || {
            for (y, out) in rows {
                let mut rows: [&[u8]; 4] = [&[]; 4];
                for (row, upsampler) in rows.iter_mut().zip(&mut upsamplers) {
                    *row = upsampler.row(y);
                }
                match luma {
                    true => out.copy_from_slice(rows[0]),
                    false => to_rgb(rows, space, out.as_chunks_mut().0),
                }
            }
        },
    );
    out
}

#[inline(always)]
fn to_rgb([first, second, third, black]: [&[u8]; 4], space: ColorSpace, out: &mut [[u8; 3]]) {
    let triples = first.iter().zip(second).zip(third);
    match space {
        ColorSpace::Grey => {
            for (out, &grey) in out.iter_mut().zip(first) {
                *out = [grey; 3];
            }
        }
        ColorSpace::YCbCr | ColorSpace::Ycck => {
            for (out, ((&y, &cb), &cr)) in out.iter_mut().zip(triples) {
                *out = from_ycbcr(y, cb, cr);
            }
        }
        ColorSpace::Rgb | ColorSpace::Cmyk { .. } => {
            for (out, ((&red, &green), &blue)) in out.iter_mut().zip(triples) {
                *out = [red, green, blue];
            }
        }
    }
    // Adobe stores 255 for no ink, and YCCK inverts the colours once more.
    let [flip_colors, flip_black] = match space {
        ColorSpace::Ycck => [255, 0],
        ColorSpace::Cmyk { is_inverted: false } => [255, 255],
        _ => [0, 0],
    };
    for (out, black) in out.iter_mut().zip(black) {
        *out =
            out.map(|it| (u16::from(it ^ flip_colors) * u16::from(black ^ flip_black) / 255) as u8);
    }
}

#[inline(always)]
fn from_ycbcr(y: u8, cb: u8, cr: u8) -> [u8; 3] {
    let (y, cb, cr) = (i16::from(y), i16::from(cb) - 128, i16::from(cr) - 128);
    // The factors are in 1/65536, less the whole parts that are added below, so they fit 16 bits.
    let part = |sum: i32| ((sum + 32_768) >> 16) as i16;
    let red = y + cr + part(26_345 * i32::from(cr));
    let green = y - cr + part(18_734 * i32::from(cr) - 22_554 * i32::from(cb));
    let blue = y + 2 * cb + part(-14_942 * i32::from(cb));
    [red.clamp(0, 255) as u8, green.clamp(0, 255) as u8, blue.clamp(0, 255) as u8]
}

/// Gives a plane's rows at the resolution of the image.
struct Upsampler<'a> {
    plane: &'a Plane,
    window: Window,
    sums: Vec<u16>,
    row: Vec<u8>,
}

impl<'a> Upsampler<'a> {
    fn new(plane: &'a Plane, window: Window) -> Self {
        Self { plane, window, sums: vec![0; window.width + 4], row: vec![0; window.width + 4] }
    }

    /// A doubled axis is interpolated 3 to 1 between the two nearest samples. Others repeat.
    #[inline(always)]
    fn row(&mut self, y: usize) -> &[u8] {
        let (plane, Window { left, width, .. }) = (self.plane, self.window);
        let (near, is_lower) = (y / plane.ratio[0], y % 2 == 1);
        let far = match plane.ratio[0] {
            2 if is_lower => (near + 1).min(plane.size[0] - 1),
            2 => near.saturating_sub(1),
            _ => near,
        };
        match plane.ratio {
            [1, 1] => return plane.row(y, left..left + width),
            [1 | 2, 2] if plane.size[1] > 2 => {
                self.double_across(near, far);
                return &self.row[left % 2..][..width];
            }
            [2, 1] => {
                let pairs = plane.row(near, left..left + width).iter();
                let pairs = pairs.zip(plane.row(far, left..left + width));
                for (out, (&near, &far)) in self.row.iter_mut().zip(pairs) {
                    *out = ((3 * u16::from(near) + u16::from(far) + 1 + u16::from(is_lower)) >> 2)
                        as u8;
                }
            }
            [_, across] => {
                let samples = plane.row(near, left / across..(left + width).div_ceil(across));
                for (x, out) in self.row[..width].iter_mut().enumerate() {
                    *out = samples[(left % across + x) / across];
                }
            }
        }
        &self.row[..width]
    }

    /// Fills `row` from the even column at or before the window's first.
    #[inline(always)]
    fn double_across(&mut self, near: usize, far: usize) {
        let (plane, Window { left, width, .. }) = (self.plane, self.window);
        let (first, end) = (left / 2, (left + width).div_ceil(2));
        let columns = first.saturating_sub(1)..(end + 1).min(plane.size[1]);
        let sums = &mut self.sums[..end - first + 2];
        let pairs = plane.row(near, columns.clone()).iter().zip(plane.row(far, columns));
        for (sum, (&near, &far)) in sums[usize::from(first == 0)..].iter_mut().zip(pairs) {
            *sum = 3 * u16::from(near) + u16::from(far);
        }
        // At the image's edges, a sample is its own neighbour.
        if first == 0 {
            sums[0] = sums[1];
        }
        if end == plane.size[1] {
            sums[end - first + 1] = sums[end - first];
        }
        let bias = if plane.ratio[0] == 2 { [8, 7] } else { [4, 8] };
        let triples = sums.iter().zip(&sums[1..]).zip(&sums[2..]);
        for (out, ((before, own), after)) in self.row.as_chunks_mut().0.iter_mut().zip(triples) {
            *out = [
                ((3 * own + before + bias[0]) >> 4) as u8,
                ((3 * own + after + bias[1]) >> 4) as u8,
            ];
        }
    }
}
