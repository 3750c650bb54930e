//! The Inception crop, with the distribution of TensorFlow's `sample_distorted_bounding_box`.

use feedline_core::{Error, Result, SampleRng};
use feedline_loader::Array;

use super::decode::decode_window;
use super::resize::{Filter, resize_view};
use super::view::{View, Window};

const ATTEMPTS: usize = 100;

/// A crop of random size and shape. If none fits, it is the whole image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InceptionCrop {
    /// The size that the crop is resized to, if any.
    pub size: Option<[usize; 2]>,
    /// The least share of the image's area, in percent. The default is 5.
    pub area_min: f32,
    /// The greatest. The default is 100.
    pub area_max: f32,
    /// The least ratio of width to height. The default is 0.75.
    pub ratio_min: f32,
    /// The greatest. The default is 1.33.
    pub ratio_max: f32,
    /// How to resize.
    pub filter: Filter,
}

impl Default for InceptionCrop {
    fn default() -> Self {
        let filter = Filter::default();
        Self {
            size: None,
            area_min: 5.0,
            area_max: 100.0,
            ratio_min: 0.75,
            ratio_max: 1.33,
            filter,
        }
    }
}

impl InceptionCrop {
    /// Crops an image.
    pub fn apply(&self, image: &Array, rng: &mut SampleRng) -> Result<Array> {
        self.check()?;
        let view = View::whole(image)?;
        self.finish(View { window: self.draw(view.size(), rng), ..view })
    }

    /// [`decode`](super::decode()) to RGB and then [`InceptionCrop::apply`], but quicker: of a JPEG
    /// only the crop is decoded, so damage below it goes unnoticed. A truncated file is an error.
    pub fn decode(&self, bytes: &[u8], rng: &mut SampleRng) -> Result<Array> {
        self.check()?;
        let (image, window) = decode_window(bytes, |size| self.draw(size, rng))?;
        self.finish(View { window, ..View::whole(&image)? })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { area_min, area_max, ratio_min, ratio_max, .. } = *self;
        if !(0.0 < area_min && area_min <= area_max && area_max <= 100.0) {
            return Err(Error::new(format!(
                "expected 0 < area_min <= area_max <= 100, not {area_min} and {area_max}"
            )));
        }
        if !(0.0 < ratio_min && ratio_min <= ratio_max) {
            return Err(Error::new(format!(
                "expected 0 < ratio_min <= ratio_max, not {ratio_min} and {ratio_max}"
            )));
        }
        Ok(())
    }

    fn finish(&self, view: View<'_>) -> Result<Array> {
        match self.size {
            Some(size) => resize_view(view, size, self.filter),
            None => Ok(view.to_array()),
        }
    }

    fn draw(&self, [rows, columns]: [usize; 2], rng: &mut SampleRng) -> Window {
        let size = (0..ATTEMPTS).find_map(|_| self.draw_size(rows as f64, columns as f64, rng));
        let [height, width] = size.unwrap_or([rows, columns]);
        // As in TensorFlow, a smaller crop never touches the last row or column.
        let [top, left] = [rows - height, columns - width].map(|it| rng.below(it as u64) as usize);
        Window { top, left, height, width }
    }

    /// Draws a ratio, and then one of the whole heights whose area is allowed.
    fn draw_size(&self, rows: f64, columns: f64, rng: &mut SampleRng) -> Option<[usize; 2]> {
        let ratio =
            f64::from(self.ratio_min) + rng.unit() * f64::from(self.ratio_max - self.ratio_min);
        let areas = [self.area_min, self.area_max].map(|it| f64::from(it) / 100.0 * rows * columns);
        let width_at = |height: f64| (height * ratio).round_ties_even();
        let [shortest, tallest] = areas.map(|area| (area / ratio).sqrt().round_ties_even());
        let tallest = tallest.min(((columns + 0.499_999_9) / ratio).floor()).min(rows);
        let shortest = shortest.min(tallest);
        let mut height = shortest + rng.below((tallest - shortest) as u64 + 1) as f64;
        // Rounding may have put the area just outside its range.
        if height * width_at(height) < areas[0] {
            height += 1.0;
        }
        if height * width_at(height) > areas[1] {
            height -= 1.0;
        }
        let width = width_at(height);
        let fits = (1.0..=rows).contains(&height) && (1.0..=columns).contains(&width);
        (fits && (areas[0]..=areas[1]).contains(&(height * width)))
            .then_some([height as usize, width as usize])
    }
}
