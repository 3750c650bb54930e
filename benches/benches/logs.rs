//! Benchmarks: logs.

fn main() {}
