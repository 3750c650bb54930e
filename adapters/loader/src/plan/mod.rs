//! What a run will do, worked out before any thread starts or any sample is read.
//!
//! [`build`] checks the [`settings`] and resolves them into a [`Plan`], which takes over from a
//! checkpoint in [`resume`] and assigns positions to lanes in [`deal`].

mod budget;
mod build;
mod deal;
mod description;
mod packing;
mod resolved;
mod resume;
mod settings;
mod source;
mod warnings;

pub(crate) use self::budget::Budget;
pub use self::description::{Description, SourceDescription};
pub use self::packing::Packing;
pub(crate) use self::resolved::Plan;
pub(crate) use self::settings::{Settings, SourceConfig};
pub(crate) use self::source::PlannedSource;
