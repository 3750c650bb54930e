//! Images, and the usual steps between a file and a network.
//!
//! ```
//! use feedline_formats::WebDataset;
//! use feedline_loader::{Example, Pipeline, World};
//! use feedline_ops::image::Image;
//!
//! # std::env::set_current_dir("../..").unwrap();
//! let batches = Pipeline::new(WebDataset::open("data/digits/train")?)
//!     .try_map_as("decode", |sample, rng| {
//!         let image = Image::decode(sample.field("png")?)?.into_rgb();
//!         let image = image.random_resized_crop(32, 32, 0.5, rng)?.random_flip(rng);
//!         Ok::<_, feedline_core::Error>(Example::new().with("image", image.normalize(&[0.5], &[0.25])?))
//!     })
//!     .batch_arrays(16);
//! let batch = batches.start(World::single())?.next().unwrap()?;
//! assert_eq!(batch.array("image")?.shape(), [16, 32, 32, 3]);
//! # Ok::<(), feedline_core::Error>(())
//! ```

pub(crate) mod codec;

use std::cell::RefCell;
use std::fmt;
use std::sync::Once;

use fast_image_resize::images::{Image as Target, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use feedline_core::{Error, Result, SampleRng};
use feedline_loader::{Array, DType, warn};

pub use self::codec::pixels;
use self::codec::{Raster, check_size};

/// Pixels of 8 bits a channel, grey or RGB, row by row.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    width: u32,
    height: u32,
    channels: usize,
    pixels: Vec<u8>,
}

fn check_area(least_area: f64) -> Result<()> {
    match (0.0..=1.0).contains(&least_area) {
        true => Ok(()),
        false => Err(Error::new(format!("a crop's least area is {least_area}, not from 0 to 1"))),
    }
}

/// The left, top, width and height of an Inception crop.
fn random_part([width, height]: [u32; 2], least_area: f64, rng: &mut SampleRng) -> [u32; 4] {
    // Only arithmetic that every machine rounds alike, so no logarithm of the ratio.
    for _ in 0..10 {
        let area =
            f64::from(width) * f64::from(height) * (least_area + (1.0 - least_area) * rng.unit());
        let ratio = 1.0 + rng.unit() / 3.0;
        let ratio = if rng.below(2) == 0 { ratio } else { 1.0 / ratio };
        let [across, down] =
            [area * ratio, area / ratio].map(|square| square.sqrt().round() as u32);
        if (1..=width).contains(&across) && (1..=height).contains(&down) {
            let [left, top] =
                [width - across, height - down].map(|room| rng.below(u64::from(room) + 1) as u32);
            return [left, top, across, down];
        }
    }
    let (across, down) = (width.min(height * 4 / 3), height.min(width * 4 / 3));
    [(width - across) / 2, (height - down) / 2, across, down]
}

impl Image {
    /// Decodes a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM of up to 2^27 pixels, whatever its field is
    /// called. Grey stays grey, all else becomes RGB, and alpha is dropped. EXIF's orientation and
    /// colour profiles are not applied. A truncated file is an error.
    ///
    /// Of 16-bit colour the upper 8 bits are kept, with a warning. 16-bit grey, such as a depth map,
    /// is an error. [`pixels`] keeps both whole.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::from_raster(codec::decode_rows(bytes, |[_, height]| 0..height)?)
    }

    /// [`Image::decode`] and then [`Image::random_resized_crop`], but quicker: a JPEG is decoded only
    /// as far down as the crop reaches, so damage below that goes unnoticed.
    pub fn decode_random_resized_crop(
        bytes: &[u8],
        width: u32,
        height: u32,
        least_area: f64,
        rng: &mut SampleRng,
    ) -> Result<Self> {
        check_area(least_area)?;
        let mut part = [0; 4];
        let band = codec::decode_rows(bytes, |size| {
            let [left, top, across, down] = random_part(size, least_area, rng);
            // The filter reaches a little past the crop.
            let margin = down.div_ceil(height.max(1)) + 1;
            part = [left, top.min(margin), across, down];
            top.saturating_sub(margin)..size[1].min(top + down + margin)
        })?;
        Self::from_raster(band)?.resize_part(part, width, height)
    }

    fn from_raster(raster: Raster) -> Result<Self> {
        static WARNING: Once = Once::new();
        let pixels = match (raster.dtype, raster.channels) {
            (DType::U8, _) => raster.bytes,
            // A photograph loses only precision, and Pillow reads it so too.
            (DType::U16, 3) => {
                WARNING.call_once(|| {
                    warn(
                        "an Image keeps the upper 8 bits of 16-bit colour; image::pixels keeps all",
                    );
                });
                raster.upper_bytes()
            }
            // Depths and labels may lie wholly in the lower bits.
            (dtype, _) => {
                return Err(Error::new(format!("its pixels are {dtype}, and an Image holds u8"))
                    .cure("decode it with image::pixels or decode::fields, which keep every bit"));
            }
        };
        Self::new(raster.width, raster.height, raster.channels, pixels)
    }

    /// An image of these pixels, with 1 or 3 channels.
    pub fn new(width: u32, height: u32, channels: usize, pixels: Vec<u8>) -> Result<Self> {
        check_size(width, height, usize::MAX)?;
        if !matches!(channels, 1 | 3) || pixels.len() != width as usize * height as usize * channels
        {
            let len = pixels.len();
            return Err(Error::new(format!(
                "{len} bytes are not {width} by {height} pixels of {channels} channels"
            )));
        }
        Ok(Self { width, height, channels, pixels })
    }

    /// The height, the width and the number of channels.
    pub fn shape(&self) -> [usize; 3] {
        [self.height as usize, self.width as usize, self.channels]
    }

    /// The pixels, row by row.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// The image with three channels.
    #[must_use]
    pub fn into_rgb(self) -> Self {
        match self.channels {
            3 => self,
            _ => Self {
                channels: 3,
                pixels: self.pixels.iter().flat_map(|&grey| [grey; 3]).collect(),
                ..self
            },
        }
    }

    /// Resizes with an antialiased bilinear filter, as Pillow and torchvision do.
    pub fn resize(&self, width: u32, height: u32) -> Result<Self> {
        self.resize_part([0, 0, self.width, self.height], width, height)
    }

    /// Resizes so that the shorter side has this length.
    pub fn resize_shorter(&self, length: u32) -> Result<Self> {
        let shorter = u64::from(self.width.min(self.height));
        let scale = |side: u32| {
            (u64::from(side) * u64::from(length) / shorter).try_into().unwrap_or(u32::MAX)
        };
        self.resize(scale(self.width), scale(self.height))
    }

    /// Resizes a random part, with at least `least_area` (0 to 1) of the pixels and sides in a ratio
    /// of up to 4 to 3: the Inception crop.
    pub fn random_resized_crop(
        &self,
        width: u32,
        height: u32,
        least_area: f64,
        rng: &mut SampleRng,
    ) -> Result<Self> {
        check_area(least_area)?;
        self.resize_part(random_part([self.width, self.height], least_area, rng), width, height)
    }

    fn resize_part(&self, part: [u32; 4], width: u32, height: u32) -> Result<Self> {
        thread_local! {
            static RESIZER: RefCell<Resizer> = RefCell::default();
        }
        check_size(width, height, usize::MAX)?;
        let kind = if self.channels == 1 { PixelType::U8 } else { PixelType::U8x3 };
        let source =
            ImageRef::new(self.width, self.height, &self.pixels, kind).map_err(Error::other)?;
        let [left, top, across, down] = part.map(f64::from);
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
        let (mut target, options) =
            (Target::new(width, height, kind), options.crop(left, top, across, down));
        RESIZER
            .with_borrow_mut(|resizer| resizer.resize(&source, &mut target, &options))
            .map_err(Error::other)?;
        Self::new(width, height, self.channels, target.into_vec())
    }

    /// The part of this size in the middle.
    pub fn center_crop(&self, width: u32, height: u32) -> Result<Self> {
        Ok(self.crop(self.corner(width, height, |room| room / 2)?, width, height))
    }

    /// A part of this size at a random place.
    pub fn random_crop(&self, width: u32, height: u32, rng: &mut SampleRng) -> Result<Self> {
        let corner = self.corner(width, height, |room| rng.below(u64::from(room) + 1) as u32)?;
        Ok(self.crop(corner, width, height))
    }

    /// The corner of a part, which `place` chooses from the room on each axis.
    fn corner(&self, width: u32, height: u32, place: impl FnMut(u32) -> u32) -> Result<[u32; 2]> {
        if !(1..=self.width).contains(&width) || !(1..=self.height).contains(&height) {
            return Err(Error::new(format!(
                "{width} by {height} cannot be cut from {} by {}",
                self.width, self.height
            )));
        }
        Ok([self.width - width, self.height - height].map(place))
    }

    fn crop(&self, [left, top]: [u32; 2], width: u32, height: u32) -> Self {
        let rows = self.pixels.chunks_exact(self.width as usize * self.channels).skip(top as usize);
        let columns = left as usize * self.channels..(left + width) as usize * self.channels;
        let rows: Vec<&[u8]> =
            rows.take(height as usize).map(|row| &row[columns.clone()]).collect();
        Self { width, height, channels: self.channels, pixels: rows.concat() }
    }

    /// The mirror image, left for right.
    #[must_use]
    pub fn flip(mut self) -> Self {
        for row in self.pixels.chunks_exact_mut(self.width as usize * self.channels) {
            match self.channels {
                3 => row.as_chunks_mut::<3>().0.reverse(),
                _ => row.reverse(),
            }
        }
        self
    }

    /// The mirror image, half of the time.
    #[must_use]
    pub fn random_flip(self, rng: &mut SampleRng) -> Self {
        if rng.below(2) == 0 { self } else { self.flip() }
    }

    /// The pixels as `u8`, in the image's [`Image::shape`].
    pub fn to_array(&self) -> Array {
        Array::new(&self.pixels, &self.shape()).expect("the pixels fill the shape")
    }

    /// `(pixel / 255 - mean) / deviation` as `f32`, in the image's [`Image::shape`]. Each list has
    /// a value for each channel, or one for all.
    pub fn normalize(&self, mean: &[f32], deviation: &[f32]) -> Result<Array> {
        /// Whole pixels and whole vectors, so that the loop is vectorised.
        const RUN: usize = 24;
        if [mean, deviation].iter().any(|values| values.len() != 1 && values.len() != self.channels)
        {
            return Err(Error::new(format!(
                "the mean and the deviation need 1 or {} values",
                self.channels
            )));
        }
        if !deviation.iter().all(|&deviation| deviation > 0.0) {
            return Err(Error::new(format!("the deviation {deviation:?} is not above 0")));
        }
        let scale: [f32; RUN] =
            std::array::from_fn(|at| 1.0 / (255.0 * deviation[at % deviation.len()]));
        let shift: [f32; RUN] = std::array::from_fn(|at| 255.0 * mean[at % mean.len()]);
        let mut array = Array::zeros(DType::F32, &self.shape());
        for (values, bytes) in
            array.values_mut::<f32>()?.chunks_mut(RUN).zip(self.pixels.chunks(RUN))
        {
            for ((value, &byte), (scale, shift)) in
                values.iter_mut().zip(bytes).zip(scale.iter().zip(&shift))
            {
                *value = (f32::from(byte) - shift) * scale;
            }
        }
        Ok(array)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({:?})", self.shape())
    }
}
