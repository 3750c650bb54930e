//! Crops and flips, of images of any type.

use feedline_core::{Error, Result, SampleRng};
use feedline_loader::Array;

use super::view::{View, Window, dimensions};

/// The middle part of this size, or the largest square. An odd margin is larger below and right.
pub fn central_crop(image: &Array, size: Option<[usize; 2]>) -> Result<Array> {
    let [height, width, _] = dimensions(image)?;
    crop(image, size.unwrap_or([height.min(width); 2]), |room| room / 2)
}

/// A part of this size, at a random place.
pub fn random_crop(image: &Array, size: [usize; 2], rng: &mut SampleRng) -> Result<Array> {
    crop(image, size, |room| rng.below(room as u64 + 1) as usize)
}

/// `place` chooses an offset from the room on an axis.
fn crop(image: &Array, size: [usize; 2], place: impl FnMut(usize) -> usize) -> Result<Array> {
    let view = View::whole(image)?;
    let ([height, width], [rows, columns]) = (size, view.size());
    if !(1..=rows).contains(&height) || !(1..=columns).contains(&width) {
        return Err(Error::new(format!(
            "{size:?} cannot be cut from an image of {:?}",
            view.size()
        ))
        .cure("resize it first"));
    }
    let [top, left] = [rows - height, columns - width].map(place);
    Ok(View { window: Window { top, left, height, width }, ..view }.to_array())
}

/// The mirror image, left for right.
pub fn flip_lr(mut image: Array) -> Result<Array> {
    let [_, width, channels] = dimensions(&image)?;
    let pixel = channels * image.dtype().size();
    for row in image.bytes_mut().chunks_exact_mut(width * pixel) {
        match pixel {
            3 => row.as_chunks_mut::<3>().0.reverse(),
            12 => row.as_chunks_mut::<12>().0.reverse(),
            _ => {
                row.reverse();
                row.chunks_exact_mut(pixel).for_each(<[u8]>::reverse);
            }
        }
    }
    Ok(image)
}

/// The mirror image, half of the time.
pub fn random_flip_lr(image: Array, rng: &mut SampleRng) -> Result<Array> {
    dimensions(&image)?;
    if rng.below(2) == 0 { Ok(image) } else { flip_lr(image) }
}
