//! Megatron's indexed data sets: tokens end to end in a `.bin`, and their sequences in an `.idx`.

mod format;
mod index;

pub use format::Megatron;
