//! Benchmarks: pipeline.

fn main() {}
