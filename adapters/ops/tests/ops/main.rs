//! The ops, beside results that `scripts/pp_vectors.py` recorded from TensorFlow.

mod arguments;
mod common;
mod fingerprints;
mod general;
mod needs;
#[cfg(feature = "image")]
mod pictures;
#[cfg(feature = "image")]
mod random;
#[cfg(feature = "tokenize")]
mod tokenize;
