//! Benchmarks: criteo.

fn main() {}
