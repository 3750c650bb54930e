//! What a run will do, worked out before any thread starts or any sample is read.
//!
//! [`build`] checks the [`settings`] and resolves them into a [`Plan`], which takes over from a
//! checkpoint in [`resume`] and assigns positions to lanes in [`deal`]. [`rows`] says what each
//! step holds.

mod budget;
mod build;
mod deal;
mod description;
mod forecast;
mod identity;
mod packing;
mod phase;
mod resolved;
mod resume;
mod rows;
mod schedule;
mod settings;
mod source;
mod table;
mod warnings;

pub(crate) use self::budget::Budget;
pub use self::description::{Description, PhaseDescription, SourceDescription};
pub use self::forecast::Forecast;
pub(crate) use self::forecast::Lengths;
pub use self::packing::Packing;
pub use self::phase::Phase;
pub(crate) use self::resolved::Plan;
pub(crate) use self::schedule::Schedule;
pub(crate) use self::settings::{Settings, SourceConfig};
pub(crate) use self::source::PlannedSource;
