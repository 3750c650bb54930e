//! The audit of a logged order.
