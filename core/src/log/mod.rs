//! What a loader delivered, as events and as bytes.

mod encode;
mod native;
mod run;

pub use encode::EnergonEncoder;
pub use native::NativeEncoder;
pub use run::{Run, SourceInfo};

/// The longest line or frame of a log, in bytes.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// The most samples that one rank may deliver in a step.
pub const MAX_STEP_SAMPLES: usize = 1 << 22;
