//! The distortions that move or hide RGB pixels. A size is a height and a width.

use crate::simd::vectorized;

/// The grey of what is hidden, or was outside the image.
const FILL: u8 = 128;

/// Gives each pixel the value nearest to the column `across` and the row `down`, which are each
/// the factors of x and y, and a constant.
pub(super) fn warp(
    values: &mut [u8],
    [height, width]: [usize; 2],
    across: [f32; 3],
    down: [f32; 3],
) {
    let source = values.as_chunks::<3>().0.to_vec();
    let columns: Vec<f32> = (0..width).map(|x| x as f32).collect();
    let mut places = vec![0; width];
    vectorized(
        #[inline(always)]
        move || {
            for (y, row) in values.chunks_exact_mut(width * 3).enumerate() {
                let y = y as f32;
                for (place, &x) in places.iter_mut().zip(&columns) {
                    let from_x = (across[0] * x + across[1] * y + across[2]).round();
                    let from_y = (down[0] * x + down[1] * y + down[2]).round();
                    let is_inside = (from_x >= 0.0)
                        & (from_x < width as f32)
                        & (from_y >= 0.0)
                        & (from_y < height as f32);
                    let at = f64::from(from_y) * width as f64 + f64::from(from_x);
                    *place = if is_inside { whole(at) } else { u32::MAX };
                }
                for (pixel, &place) in row.as_chunks_mut().0.iter_mut().zip(&places) {
                    *pixel = *source.get(place as usize).unwrap_or(&[FILL; 3]);
                }
            }
        },
    );
}

/// `number as u32` for a whole number in its range, in a form that the compiler vectorises.
#[inline(always)]
fn whole(number: f64) -> u32 {
    (number + (1u64 << 52) as f64).to_bits() as u32
}

/// Turns the image about its centre.
pub(super) fn rotate(values: &mut [u8], size: [usize; 2], degrees: f32) {
    // `libm` rounds alike on every machine.
    let (sin, cos) = libm::sincosf(degrees.to_radians());
    let [bottom, right] = size.map(|side| (side - 1) as f32);
    let across = [cos, -sin, (right - (cos * right - sin * bottom)) / 2.0];
    warp(values, size, across, [sin, cos, (bottom - (sin * right + cos * bottom)) / 2.0]);
}

/// Hides what is within `reach` of `centre`.
pub(super) fn cutout(values: &mut [u8], size: [usize; 2], centre: [usize; 2], reach: usize) {
    let [rows, columns] = [0, 1].map(|axis| {
        centre[axis].saturating_sub(reach)..centre[axis].saturating_add(reach).min(size[axis])
    });
    for y in rows {
        values[y * size[1] * 3..][columns.start * 3..columns.end * 3].fill(FILL);
    }
}
