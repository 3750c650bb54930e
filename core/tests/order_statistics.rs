//! The shuffles cannot be told from uniform ones.

use std::collections::HashMap;

use feedline_core::{Layout, Order, Shuffle};

fn epochs(samples: u64, count: usize, seed: u64) -> Vec<u64> {
    let order = Order::builder(samples, Layout::new(1).unwrap()).seed(seed).build().unwrap();
    let mut indices = vec![0; samples as usize * count];
    order.fill(0, 0, &mut indices);
    indices
}

/// A two-sided chi-square test at 4.5 sigma: too even is as wrong as too lumpy.
fn assert_uniform(what: &str, cells: u64, draws: impl Iterator<Item = u64>) {
    let mut counts: HashMap<u64, f64> = HashMap::new();
    draws.for_each(|cell| *counts.entry(cell).or_default() += 1.0);
    let (total, cells) = (counts.values().sum::<f64>(), cells as f64);
    let statistic = counts.values().map(|count| count * count).sum::<f64>() * cells / total - total;
    let spread = 2.0 / (9.0 * (cells - 1.0));
    let sigmas = ((statistic / (cells - 1.0)).cbrt() - 1.0 + spread) / spread.sqrt();
    assert!(sigmas.abs() < 4.5, "{what}: {sigmas:.1} sigma from uniform");
}

#[test]
fn every_order_of_a_tiny_set_is_as_likely() {
    for (samples, orders) in [(2, 2), (3, 6), (4, 24), (5, 120), (6, 720)] {
        let indices = epochs(samples, 30_000, 1);
        let as_number = |epoch: &[u64]| epoch.iter().fold(0, |number, index| number * 8 + index);
        assert_uniform("orders", orders, indices.chunks(samples as usize).map(as_number));
    }
}

#[test]
fn pairs_of_places_are_independent_on_both_sides_of_the_table_limit() {
    for samples in [63, 64, 65, 72, 129] {
        let indices = epochs(samples, 60_000, 2);
        for other in [1, 8, samples as usize - 1] {
            let pairs =
                indices.chunks(samples as usize).map(|epoch| epoch[0] * samples + epoch[other]);
            assert_uniform(&format!("pairs of {samples}"), samples * (samples - 1), pairs);
        }
    }
}

#[test]
fn differences_show_no_pattern_in_large_sets() {
    // 2^14 is the smallest set that gets the fewer rounds, and so the hardest case.
    for (bits, count) in [(14, 32), (19, 1)] {
        let (samples, indices) = (1 << bits, epochs(1 << bits, count, 3));
        for lag in [1, 2, 1 << (bits / 2)] {
            let pairs = || {
                indices.chunks(samples as usize).flat_map(|epoch| epoch.iter().zip(&epoch[lag..]))
            };
            let (sums, flips) =
                (pairs().map(|(a, b)| b.wrapping_sub(*a) % samples), pairs().map(|(a, b)| a ^ b));
            assert_uniform("differences", samples - 1, sums);
            assert_uniform("flipped bits", samples - 1, flips);
        }
    }
}

#[test]
fn a_place_says_nothing_of_its_sample_in_a_huge_set() {
    let order = Order::builder(1 << 63, Layout::new(1).unwrap()).build().unwrap();
    let mut indices = vec![0; 200_000];
    order.fill(0, 0, &mut indices);
    for shift in [0, 26, 57] {
        let cells =
            indices.iter().zip(0..).map(|(index, place)| (index >> shift & 63) * 64 + place % 64);
        assert_uniform("bits by place", 4096, cells);
    }
}

#[test]
fn a_window_shuffle_sends_a_sample_to_any_row() {
    let layout = Layout::new(16).unwrap().with_lanes(4).unwrap();
    let order = Order::builder(1024, layout).shuffle(Shuffle::Window).build().unwrap();
    let places = (0..30_000).map(|epoch| order.locate(500, epoch).unwrap());
    assert_uniform("places", 1024, places.map(|place| place.step % 64 * 16 + place.row as u64));
}
