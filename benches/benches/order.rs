//! Benchmarks: order.

fn main() {}
