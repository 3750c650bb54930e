//! Progress, metrics and profiles for a training loop.
