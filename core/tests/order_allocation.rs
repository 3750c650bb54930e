//! Filling a step's indices never touches the allocator.

use feedline_core::{Layout, Order, Shuffle};

#[test]
fn filling_and_locating_allocate_nothing() {
    for shuffle in [Shuffle::Full, Shuffle::Window, Shuffle::None] {
        for samples in [3, 64, 1000, 1 << 63] {
            let order = Order::builder(samples, Layout::new(256).unwrap()).shuffle(shuffle);
            for order in [order.clone(), order.whole_files([1, samples - 1])] {
                let order = order.build().unwrap();
                let (mut indices, mut ids) = ([0; 256], Vec::with_capacity(256));
                let counted = allocation_counter::measure(|| {
                    order.fill(1 << 40, 0, &mut indices);
                    order.extend(5, 0, 256, &mut ids);
                    assert!(order.locate(indices[0], 1).is_some());
                });
                assert_eq!(counted.count_total, 0, "{shuffle} order of {samples}");
            }
        }
    }
}

#[test]
fn the_counter_sees_an_allocation() {
    let counted = allocation_counter::measure(|| drop(std::hint::black_box(vec![1u8; 9])));
    assert_eq!(counted.count_total, 1);
}
