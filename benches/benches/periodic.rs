//! Benchmarks: periodic.

fn main() {}
