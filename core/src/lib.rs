//! The part of feedline that decides, with no file, thread or clock.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(test)]
extern crate std;

pub mod audit;
mod error;
pub mod heatmap;
pub mod log;
pub mod periodic;
mod random;
mod sample;

pub use error::{Error, Result};
pub use random::{Fingerprint, SampleRng};
pub use sample::SampleId;
