//! What a loader delivered, as events and as bytes.
//!
//! A [`Decoder`] reads feedline's, Energon's and the plain log, in pieces of any size:
//!
//! ```
//! use feedline_core::log::{Decoder, Event, Keys};
//!
//! let (mut keys, mut numbers) = (Keys::new(), Vec::new());
//! let mut visit = |event: Event<'_>| match event {
//!     Event::Batch(batch) => keys.number(batch.keys, &mut numbers),
//!     _ => Ok(()),
//! };
//! let mut decoder = Decoder::new("run.jsonl");
//! decoder.feed(br#"{"rank": 0, "step": 0, "keys": ["a", "#, &mut visit)?;
//! decoder.feed(br#""b", "a"]}"#, &mut visit)?;
//! decoder.finish(&mut visit)?;
//! assert_eq!(numbers, [0, 1, 0]);
//! # Ok::<(), feedline_core::Error>(())
//! ```

mod decoder;
mod details;
mod encode;
mod energon;
mod event;
mod header;
mod json;
mod keys;
mod line;
mod native;

pub use decoder::Decoder;
pub use details::{PhaseInfo, Pieces};
pub use encode::EnergonEncoder;
pub use event::{Batch, EnergonLoader, Event, Origin};
pub use header::{Header, Process, SourceInfo};
pub use keys::{Key, KeyList, Keys};
pub use native::NativeEncoder;

/// The longest line or frame of a log, in bytes.
const MAX_RECORD_BYTES: usize = 64 << 20;
/// The most samples that one rank may deliver in a step.
const MAX_STEP_SAMPLES: usize = 1 << 22;
/// The most distinct keys that logs may hold.
const MAX_KEYS: usize = 1 << 28;
