//! This process's rank, and how launchers give it.

mod launcher;
mod ranks;
mod variables;

pub use self::ranks::World;
