//! Named arrays as tensors, the mask and the barrier.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use burn::data::dataloader::split::split_dataloader;
use burn::prelude::*;
use burn::tensor::DType;
use feedline::monitor::Barrier;
use feedline::{Array, Arrays, Batches, Column, Example, Memory, Pipeline, Result};
use feedline_burn::{Feed, Mask, Upload, barrier};

use crate::{assert_says, devices, epoch};

fn examples(count: i32) -> Pipeline<Example> {
    Pipeline::new(Memory::new((0..count).collect())).map(|n, _| {
        Example::new()
            .with("n", n)
            .with("x", Array::list(&[n as f32, 0.5]))
            .with("double", 0.1f64)
            .with(
                "half",
                Array::from_bytes(feedline::DType::F16, &[], &0x3e00u16.to_ne_bytes()).unwrap(),
            )
            .with("byte", (250 + n % 6) as u8)
            .with("short", -300i16)
            .with("large", 1i64 << 40)
            .with("odd", n % 2 == 1)
            .with("name", format!("number {n}"))
    })
}

fn pass(count: i32) -> Batches<Arrays> {
    examples(count).batch_arrays(4).eval()
}

fn first<O: Send + 'static>(device: &Device, make: fn(&Upload) -> Result<O>) -> Result<O> {
    Feed::arrays(pass(4), make).on(device).steps().next().unwrap()
}

fn integers(tensor: Tensor<1, Int>) -> Vec<i64> {
    tensor.try_into_vec_as().unwrap()
}

#[test]
fn every_type_arrives_unchanged_or_is_refused_by_name() {
    for device in &devices() {
        let x = first(device, |batch| batch.float::<2>("x")).unwrap();
        assert_eq!(x.device(), *device);
        assert_eq!((x * 2.0).try_into_vec_as::<f32>().unwrap(), [0., 1., 2., 1., 4., 1., 6., 1.]);
        let bytes = first(device, |batch| batch.int("byte")).unwrap();
        let dtype = if device.supports_dtype(DType::U8) { DType::U8 } else { DType::I32 };
        assert_eq!((bytes.dtype(), integers(bytes + 1)), (dtype, vec![251, 252, 253, 254]));
        assert_eq!(integers(first(device, |batch| batch.int("short")).unwrap() + 1), [-299; 4]);
        assert_eq!(integers(first(device, |batch| batch.bool("odd")).unwrap().int()), [0, 1, 0, 1]);
        match first(device, |batch| batch.int("large")) {
            Ok(large) => assert_eq!(integers(large + 1), [(1 << 40) + 1; 4]),
            Err(error) => assert_says(error, "large: the device has no i64"),
        }
    }
}

#[test]
fn floats_of_any_width_become_the_type_that_models_compute_in() {
    for device in &devices() {
        let sum = first(device, |batch| Ok(batch.float::<1>("double")? + batch.float("half")?));
        assert_eq!(sum.unwrap().into_data(), TensorData::from([0.1f32 + 1.5; 4]));
    }
}

#[test]
fn on_the_cpu_a_tensor_is_the_batchs_own_buffer_and_writing_leaves_that_alone() {
    let make = |batch: &Upload| Ok((batch.float::<2>("x")?, Arc::clone(batch.host())));
    let (tensor, host) = first(&Device::flex(), make).unwrap();
    let data = tensor.into_data();
    assert_eq!(data.as_bytes().as_ptr(), host.array("x").unwrap().bytes().as_ptr());

    let changed = Tensor::<2>::from_data(data, &Device::flex()) + 9.0;
    assert_eq!(changed.try_into_vec_as::<f32>().unwrap()[..2], [9.0, 9.5]);
    assert_eq!(host.array("x").unwrap().values::<f32>().unwrap()[..2], [0.0, 0.5]);
    assert!(matches!(host.get("name"), Some(Column::Text(names)) if names[3] == "number 3"));
}

#[test]
fn tensors_that_are_kept_outlive_the_recycling_of_buffers_and_the_feed() {
    for device in &devices() {
        let kept = epoch(&Arc::new(Feed::arrays(pass(200), |batch| batch.int("n")).on(device)));
        assert!(kept.into_iter().flat_map(integers).eq(0..200));
    }
}

#[test]
fn a_wrong_name_kind_or_shape_and_a_panic_are_errors() {
    let device = &Device::flex();
    assert_says(first(device, |batch| batch.float::<2>("y")).unwrap_err(), "no y, only: byte");
    assert_says(first(device, |batch| batch.float::<1>("n")).unwrap_err(), "n: it holds i32");
    assert_says(first(device, |batch| batch.float::<3>("x")).unwrap_err(), "shape [4, 2], not 3");
    assert_says(first(device, |batch| batch.int::<1>("name")).unwrap_err(), "name is not dense");
    assert_says(first::<()>(device, |_| panic!("broken")).unwrap_err(), "broken");
}

#[test]
fn one_thread_uploads_in_every_epoch() {
    let feed = Arc::new(Feed::arrays(pass(20), |_| Ok(thread::current().id())).on(&Device::flex()));
    let mut threads = [epoch(&feed), epoch(&feed)].concat();
    threads.dedup();
    assert!(threads.len() == 1 && threads[0] != thread::current().id());
}

#[test]
fn uploads_run_ahead_of_the_loop_but_its_position_does_not() {
    let (sender, uploaded) = channel();
    let make = move |batch: &Upload| Ok(sender.send(batch.host().step()).is_ok());
    let feed = Feed::arrays(examples(100).batch_arrays(4), make).on(&Device::flex());
    assert_eq!(feed.steps().take(3).count(), 3);
    let steps = (0..5).map(|_| uploaded.recv_timeout(Duration::from_secs(60)).unwrap());
    assert!(steps.eq(0..5));
    assert_eq!(feed.position().unwrap().state().step(), 3);
}

#[test]
fn the_mask_keeps_each_sample_once_on_any_number_of_devices() {
    for device in &devices() {
        let kept = |n: i64| n != 1 && !(4..8).contains(&n);
        let pipeline = examples(13)
            .filter(move |one| kept(one.array("n").unwrap().values::<i32>().unwrap()[0].into()));
        let make = |batch: &Upload| Ok((batch.mask(), batch.int("n")?));
        let feed = Arc::new(Feed::arrays(pipeline.batch_arrays(4).eval(), make).on(device));
        assert_eq!((feed.iter().count(), feed.steps().count()), (3, 4));

        for parts in [1, 2] {
            let parts = split_dataloader(feed.clone(), &vec![device.clone(); parts]);
            let mut seen = Vec::new();
            for (mask, numbers) in parts.iter().flat_map(epoch) {
                let numbers = mask.apply(numbers);
                assert_eq!(numbers.dims(), [mask.count()]);
                seen.extend(integers(numbers));
            }
            seen.sort_unstable();
            assert!(seen.into_iter().eq((0..13).filter(|&n| kept(n))));
        }
    }
}

#[test]
fn the_label_of_a_row_that_does_not_count_is_never_looked_up() {
    for device in &devices() {
        let first =
            examples(2).filter(|one| one.array("n").unwrap().values::<i32>().unwrap()[0] == 0);
        let feed = Feed::arrays(first.batch_arrays(4).eval(), |batch| Ok(batch.mask()));
        let parts = split_dataloader(Arc::new(feed.on(device)), &vec![device.clone(); 2]);
        let loss = |mask: Mask| {
            let targets = Tensor::from_ints([1, -100], device);
            let output = mask.classification(Tensor::zeros([2, 2], device), targets);
            output.loss.into_data().iter::<f32>().map(|loss| (100.0 * loss) as u32).collect()
        };
        let losses: Vec<Vec<u32>> = parts.iter().flat_map(epoch).map(loss).collect();
        assert_eq!(losses, [vec![69], vec![]]);
    }
}

#[test]
fn a_barriers_markers_are_waited_for_on_another_thread() {
    for device in &devices() {
        let barrier = barrier(device);
        let before = barrier.enqueue().unwrap();
        let sum = Tensor::<2>::ones([64, 64], device).sum();
        let after = barrier.enqueue().unwrap();
        thread::spawn(|| before().and(after())).join().unwrap().unwrap();
        assert_eq!(sum.into_scalar::<f32>(), 4096.0);
    }
}
