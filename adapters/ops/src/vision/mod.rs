//! The ops of `pp` on images, as functions with TensorFlow's results. An image is an array of
//! the shape \[height, width, channels\], and a size is \[height, width\].
//!
//! ```
//! use feedline_ops::vision::{self, Channels, Filter, Method};
//!
//! let file = b"P5 4 2 255 \x00\x10\x20\x30\x40\x50\x60\x70";
//! let image = vision::decode(file, Channels::Grey)?;
//! let small = vision::resize_small(&image, 1, Filter { method: Method::Area, antialias: false })?;
//! assert_eq!((small.shape(), small.bytes()), (&[1, 2, 1][..], &[0x28, 0x48][..]));
//! # Ok::<(), feedline_core::Error>(())
//! ```

mod crop;
mod decode;
mod inception;
mod jpeg;
mod randaug;
mod resize;
mod view;

pub use self::crop::{central_crop, flip_lr, random_crop, random_flip_lr};
pub use self::decode::{Channels, decode, decode_indices, decode_precise, grayscale_to_rgb};
pub use self::inception::InceptionCrop;
pub use self::randaug::{Distortion, RandAugment};
pub use self::resize::{Filter, Method, resize, resize_long, resize_small};
