//! Periodic actions.
