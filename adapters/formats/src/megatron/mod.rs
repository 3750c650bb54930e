//! Megatron's indexed datasets: tokens end to end in a `.bin`, and their sequences in an `.idx`.

pub(crate) mod documents;
mod format;
pub(crate) mod index;
mod search;

pub use format::Megatron;
