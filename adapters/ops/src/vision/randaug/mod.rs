//! RandAugment as big_vision runs it. Its quirks are kept, since its recipes were tuned with them.

mod color;
mod geometry;

use feedline_core::{Error, Result, SampleRng};
use feedline_loader::{Array, DType};

use super::view::dimensions;

/// Applies distortions that are drawn at random, with replacement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RandAugment {
    /// How many.
    pub num_layers: usize,
    /// How strong they are. 10 is usual.
    pub magnitude: f64,
}

impl RandAugment {
    /// Distorts an RGB image of `u8`.
    pub fn apply(&self, mut image: Array, rng: &mut SampleRng) -> Result<Array> {
        rgb_size(&image)?;
        for _ in 0..self.num_layers {
            let distortion = Distortion::ALL[rng.below(Distortion::ALL.len() as u64) as usize];
            image = distortion.apply(image, self.magnitude, rng)?;
        }
        Ok(image)
    }
}

/// One of RandAugment's distortions. The figures are for the magnitude 10.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distortion {
    /// Stretches each channel to the full range.
    AutoContrast,
    /// Flattens each channel's histogram.
    Equalize,
    /// The negative.
    Invert,
    /// By 30 degrees, either way.
    Rotate,
    /// Keeps the upper 4 bits.
    Posterize,
    /// Inverts the values from a threshold up. The threshold wraps at 256, so at 10 it is 0.
    Solarize,
    /// Multiplies the saturation by 1.9.
    Color,
    /// Multiplies by 1.9 the distance from a grey, whose level is the number of pixels over 256.
    Contrast,
    /// Multiplies the values by 1.9.
    Brightness,
    /// Multiplies by 1.9 the distance from a blurred copy.
    Sharpness,
    /// By 0.3, either way.
    ShearX,
    /// By 0.3, either way.
    ShearY,
    /// By 100 pixels, either way.
    TranslateX,
    /// By 100 pixels, either way.
    TranslateY,
    /// Greys a square of 80 pixels around a random point.
    Cutout,
    /// Adds 110 to the values under 128.
    SolarizeAdd,
}

impl Distortion {
    /// All of them.
    pub const ALL: [Self; 16] = [
        Self::AutoContrast,
        Self::Equalize,
        Self::Invert,
        Self::Rotate,
        Self::Posterize,
        Self::Solarize,
        Self::Color,
        Self::Contrast,
        Self::Brightness,
        Self::Sharpness,
        Self::ShearX,
        Self::ShearY,
        Self::TranslateX,
        Self::TranslateY,
        Self::Cutout,
        Self::SolarizeAdd,
    ];

    /// Distorts an RGB image of `u8`. `rng` gives the direction, or the place of a cutout.
    pub fn apply(self, mut image: Array, magnitude: f64, rng: &mut SampleRng) -> Result<Array> {
        let size @ [height, width] = rgb_size(&image)?;
        let level = magnitude / 10.0;
        let factor = (level * 1.8 + 0.1) as f32;
        let mut signed = |most: f64| (level * most) as f32 * [1.0, -1.0][rng.below(2) as usize];
        let pixels = image.bytes_mut();
        match self {
            Self::AutoContrast => color::autocontrast(pixels),
            Self::Equalize => color::equalize(pixels),
            Self::Invert => color::map(pixels, |value| !value),
            Self::Posterize => {
                // TensorFlow takes the shift as a `u8`, and then clips it.
                let shift = 8u8.wrapping_sub((level * 4.0) as u8).min(7);
                color::map(pixels, move |value| value & (255 << shift));
            }
            Self::Solarize => {
                let threshold = (level * 256.0) as u64 as u8;
                color::map(pixels, move |value| if value < threshold { value } else { !value });
            }
            Self::SolarizeAdd => {
                let more = (level * 110.0) as u8;
                color::map(pixels, move |it| if it < 128 { it.saturating_add(more) } else { it });
            }
            Self::Color => color::saturate(pixels, width, factor),
            Self::Contrast => {
                let grey = (height * width / 256).min(255) as u8;
                color::map(pixels, move |value| color::blend(grey, value, factor));
            }
            Self::Brightness => color::map(pixels, move |value| color::blend(0, value, factor)),
            Self::Sharpness => color::sharpen(pixels, width, factor),
            Self::Rotate => geometry::rotate(pixels, size, signed(30.0)),
            Self::ShearX => geometry::warp(pixels, size, [1.0, signed(0.3), 0.0], [0.0, 1.0, 0.0]),
            Self::ShearY => geometry::warp(pixels, size, [1.0, 0.0, 0.0], [signed(0.3), 1.0, 0.0]),
            Self::TranslateX => {
                geometry::warp(pixels, size, [1.0, 0.0, signed(100.0)], [0.0, 1.0, 0.0]);
            }
            Self::TranslateY => {
                geometry::warp(pixels, size, [1.0, 0.0, 0.0], [0.0, 1.0, signed(100.0)]);
            }
            Self::Cutout => {
                let centre = size.map(|side| rng.below(side as u64) as usize);
                geometry::cutout(pixels, size, centre, (level * 40.0) as usize);
            }
        }
        Ok(image)
    }
}

fn rgb_size(image: &Array) -> Result<[usize; 2]> {
    match (image.dtype(), dimensions(image)?) {
        (DType::U8, [height, width, 3]) => Ok([height, width]),
        (dtype, shape) => {
            Err(Error::new(format!("it is {dtype} {shape:?}, not an RGB image of u8"))
                .cure("augment after decoding to 3 channels, and before value_range"))
        }
    }
}
