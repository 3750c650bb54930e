//! Benchmarks: shards.

fn main() {}
