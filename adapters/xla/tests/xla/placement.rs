//! Batches as global arrays, on whichever runtime the test program gives.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use feedline_core::{Error, Remainder, Result};
use feedline_loader::{
    Array, Arrays, Batches, Column, DType, Example, Memory, Pipeline, Stop, World,
};
use feedline_xla::{Device, GlobalArray, Mesh, PartitionSpec, Piece, Placement, Runtime, Sharding};

use crate::runtime;

pub(crate) fn refused<T: Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

/// All the devices, up to 8.
pub(crate) fn line(runtime: &impl Runtime) -> Mesh {
    Mesh::line("data", runtime.devices().into_iter().take(8)).unwrap()
}

fn examples() -> Pipeline<Example> {
    Pipeline::new(Memory::new((0..100).collect())).seed(3).map(|number: i32, _| {
        let grid: Vec<i32> = (0..24).map(|cell| 100 * number + cell).collect();
        Example::new().with("number", number).with("grid", Array::new(&grid, &[4, 6]).unwrap())
    })
}

pub(crate) fn numbers(batch: usize) -> Batches<Arrays> {
    examples().batch_arrays(batch)
}

/// The values of a box, picked one by one.
fn cut(array: &Array, slice: &[Range<usize>]) -> Vec<i32> {
    let inside = |mut at: usize| {
        slice.iter().zip(array.shape()).rev().all(|(range, len)| {
            let index = at % len;
            at /= len;
            range.contains(&index)
        })
    };
    let values = array.values::<i32>().unwrap().iter().enumerate();
    values.filter(|value| inside(value.0)).map(|value| *value.1).collect()
}

/// One host of several, on real devices, and a count of the pieces that it has put.
#[derive(Clone)]
struct Host<R> {
    runtime: R,
    host: usize,
    hosts: usize,
    pieces: Arc<AtomicUsize>,
}

impl<R: Runtime> Host<R> {
    fn new(runtime: &R, host: usize, hosts: usize) -> Self {
        Self { runtime: runtime.clone(), host, hosts, pieces: Arc::default() }
    }
}

impl<R: Runtime> Runtime for Host<R> {
    type Buffer = R::Buffer;

    fn devices(&self) -> Vec<Device> {
        let deal = |device: Device| device.on_host(device.id % self.hosts);
        self.runtime.devices().into_iter().take(8).map(deal).collect()
    }

    fn host(&self) -> usize {
        self.host
    }

    fn put(&self, piece: &Piece<'_>) -> Result<R::Buffer> {
        assert_eq!(piece.device().host, self.host);
        self.pieces.fetch_add(1, SeqCst);
        self.runtime.put(piece)
    }

    fn get(&self, buffer: &R::Buffer, array: &mut Array) -> Result<()> {
        self.runtime.get(buffer, array)
    }
}

#[test]
fn the_device_at_each_place_of_the_callers_order_holds_that_block() -> Result<()> {
    let Some(runtime) = runtime(8) else { return Ok(()) };
    let devices = Runtime::devices(&runtime);
    let mesh = Mesh::line("data", [3, 6, 7, 2, 0, 1, 5, 4].map(|place| devices[place]))?;
    let batches = numbers(16).eval();
    let batch =
        Placement::new(&runtime, &mesh, ["data"])?.start_global(&batches)?.next().unwrap()?;
    for ((place, shard), &device) in (0..).zip(batch.array("number")?.shards()).zip(mesh.devices())
    {
        assert_eq!(shard.device(), device);
        assert_eq!(shard.to_host()?.values::<i32>()?, [2 * place, 2 * place + 1]);
    }
    Ok(())
}

#[test]
fn hosts_that_load_only_their_own_rows_hold_the_one_global_batch() -> Result<()> {
    let Some(runtime) = runtime(8) else { return Ok(()) };
    let spec = PartitionSpec::new;
    let cases = [
        (&["a", "b"][..], spec().split(["a", "b"])),
        (&["b", "a"], spec().split(["b", "a"])),
        (&["a"], spec().split(["a"]).split(["b"])),
        (&["a"], spec().split(["a", "b"])),
        (&["b"], spec().split(["b"]).split(["a"])),
        (&["a"], spec().split(["a"]).whole().split(["b"])),
        (&[], spec()),
    ];
    // The filter gives the lanes a state, so that the hosts must agree on more than arithmetic.
    let batches = examples().filter(|one| one.array("number").unwrap().bytes()[0] % 7 != 0);
    let batches = batches.batch_arrays(16).steps(3).threads(1);
    let whole = batches.start(World::single())?.last().unwrap()?;
    for (axes, spec) in cases {
        for (host, hosts) in [1, 2, 4].into_iter().flat_map(|hosts| (0..hosts).zip([hosts; 4])) {
            let host = Host::new(&runtime, host, hosts);
            let mesh = Mesh::new([("a", 4), ("b", 2)], host.devices())?;
            let placement =
                Placement::new(&host, &mesh, axes.iter().copied())?.field("grid", spec.clone());
            let batch = placement.start_global(&batches)?.last().unwrap()?;
            assert_eq!(batch.iter().count(), 2);
            for (name, array) in batch.iter() {
                assert_eq!(array.shape(), whole.array(name)?.shape());
                assert_eq!(array.shards().len(), 8 / hosts);
                for shard in array.shards() {
                    let expected = cut(whole.array(name)?, shard.slice());
                    assert_eq!(shard.to_host()?.values::<i32>()?, expected, "{array:?} {shard:?}");
                }
                if hosts == 1 {
                    assert_eq!(&array.to_host()?, whole.array(name)?);
                }
            }
        }
    }
    Ok(())
}

#[test]
fn every_type_and_odd_shape_comes_back_as_it_went() -> Result<()> {
    use DType::*;
    let Some(runtime) = runtime(1) else { return Ok(()) };
    let mesh = line(&runtime);
    let columns = Sharding::new(&mesh, PartitionSpec::new().whole().split(["data"]))?;
    let whole = Sharding::replicated(&mesh);
    for dtype in [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64] {
        let cases =
            [(&[][..], &whole), (&[0, 8], &columns), (&[1, 8], &columns), (&[3, 16, 5], &columns)];
        for (shape, sharding) in cases {
            let mut array = Array::zeros(dtype, shape);
            let most = if dtype == Bool { 2 } else { 113 };
            (1..).zip(array.bytes_mut()).for_each(|(at, byte)| *byte = (at * at / 3 % most) as u8);
            assert_eq!(GlobalArray::new(&runtime, array.clone(), sharding)?.to_host()?, array);
        }
    }
    Ok(())
}

#[test]
fn large_pieces_that_are_scattered_or_unaligned_keep_their_own_values() -> Result<()> {
    let Some(runtime) = runtime(1) else { return Ok(()) };
    let (mesh, spec) = (line(&runtime), PartitionSpec::new);
    let mut placed = Vec::new();
    for (shape, spec) in [
        ([3, 8 * 100_001], spec().whole().split(["data"])),
        ([400, 8 * 101], spec().whole().split(["data"])),
        ([20_000, 8 * 2], spec().whole().split(["data"])),
        ([8, 40_001], spec().split(["data"])),
    ] {
        let values: Vec<i32> = (0..).take(shape[0] * shape[1]).collect();
        let (array, sharding) = (Array::new(&values, &shape)?, Sharding::new(&mesh, spec)?);
        // The first is dropped, so that the second may get memory that has been used.
        GlobalArray::new(&runtime, Array::zeros(DType::I32, &shape), &sharding)?;
        placed.push((GlobalArray::new(&runtime, array.clone(), &sharding)?, array));
    }
    placed
        .into_iter()
        .try_for_each(|(global, array)| global.to_host().map(|back| assert_eq!(back, array)))
}

#[test]
fn text_ragged_and_named_fields_stay_on_the_host() -> Result<()> {
    let Some(runtime) = runtime(1) else { return Ok(()) };
    let examples = Pipeline::new(Memory::new((0..5).collect())).map(|n: i32, _| {
        let example = Example::new().with("kept", n).with("label", n).with("text", n.to_string());
        example.with("ragged", Array::list(&vec![n; n as usize]))
    });
    let placement = Placement::new(&runtime, &line(&runtime), ["data"])?.keep_on_host(["kept"]);
    let batch = placement.start_global(&examples.batch_arrays(8).eval())?.next().unwrap()?;
    assert_eq!(batch.iter().map(|field| field.0).collect::<Vec<_>>(), ["label", "_mask"]);
    assert_eq!(batch.array("_mask")?.to_host()?.bytes(), [1, 1, 1, 1, 1, 0, 0, 0]);
    assert_eq!(batch.host().array("kept")?.values::<i32>()?, [0, 1, 2, 3, 4, 0, 0, 0]);
    assert!(matches!(batch.host().get("ragged"), Some(Column::Ragged(_))));
    refused(batch.array("kept"), "kept is kept on the host");
    refused(batch.array("text"), "text is not dense");
    refused(batch.array("lable"), "no lable, only: kept, label");
    Ok(())
}

/// Batches of 16 whose one field has its rows along dimension 1, and counts from 0.
fn sideways() -> Batches<Arrays> {
    Pipeline::new(Memory::new(vec![0u8])).batch_with(16, |_, arrays: &mut Arrays| {
        arrays.clear();
        let [sparse] = arrays.add([("sparse", DType::I32, &[3, 16][..])]);
        (0..).zip(sparse.values_mut::<i32>()?).for_each(|(at, value)| *value = at);
        Ok(())
    })
}

#[test]
fn the_older_form_has_a_leading_device_axis_wherever_the_rows_lie() -> Result<()> {
    let Some(runtime) = runtime(8) else { return Ok(()) };
    let placement = Placement::new(&runtime, &line(&runtime), ["data"])?.leading_device_axis();
    let batch = placement.start_global(&numbers(16))?.next().unwrap()?;
    let grid = batch.array("grid")?.to_host()?;
    assert_eq!(grid.shape(), [8, 2, 4, 6]);
    assert_eq!(grid.bytes(), batch.host().array("grid")?.bytes());

    refused(placement.start_global(&sideways())?.next().unwrap(), "rows_along");
    let batch = placement.rows_along("sparse", 1).start_global(&sideways())?.next().unwrap()?;
    let second = batch.array("sparse")?.shards().nth(1).unwrap().to_host()?;
    assert_eq!(second, Array::new(&[2, 3, 18, 19, 34, 35], &[1, 3, 2])?);
    Ok(())
}

#[test]
fn transfers_start_at_once_and_stay_the_set_number_of_steps_ahead() -> Result<()> {
    let Some(runtime) = runtime(1) else { return Ok(()) };
    for ahead in [0, 1, 3] {
        let (host, mesh) = (Host::new(&runtime, 0, 1), line(&runtime));
        let settles_at = |batches: usize| {
            let (pieces, started) = (batches * 2 * mesh.devices().len(), Instant::now());
            while host.pieces.load(SeqCst) < pieces && started.elapsed().as_secs() < 60 {
                std::thread::yield_now();
            }
            std::thread::sleep(Duration::from_millis(30));
            assert_eq!(host.pieces.load(SeqCst), pieces);
        };
        let placement = Placement::new(&host, &mesh, ["data"])?.prefetch(ahead);
        let mut loader = placement.start_global(&numbers(8))?;
        settles_at(ahead);
        loader.nth(1).unwrap()?;
        settles_at(ahead + 2);

        // The state is of what was delivered, not of what was transferred.
        assert_eq!(loader.step(), 2);
        let resumed =
            placement.start_global(&numbers(8).resume(loader.state()))?.next().unwrap()?;
        assert_eq!(**resumed.host(), **loader.next().unwrap()?.host());
    }
    Ok(())
}

#[test]
fn an_error_arrives_in_its_turn_and_ends_the_run() -> Result<()> {
    let Some(runtime) = runtime(1) else { return Ok(()) };
    let check = |n: i32, _: &mut _| match n {
        20 => Err(Error::new("twenty")),
        n => Ok(Example::new().with("n", n)),
    };
    let batches =
        Pipeline::new(Memory::new((0..64).collect())).try_map(check).batch_arrays(8).eval();
    for ahead in [0, 4] {
        let placement = Placement::new(&runtime, &line(&runtime), ["data"])?.prefetch(ahead);
        let mut loader = placement.start_global(&batches)?;
        assert_eq!(loader.nth(1).unwrap()?.step(), 1);
        refused(loader.next().unwrap(), "twenty");
        assert!(loader.next().is_none());
        assert_eq!(loader.step(), 2);
    }
    Ok(())
}

#[test]
fn a_stop_ends_the_run_with_a_state_that_says_so() -> Result<()> {
    let Some(runtime) = runtime(1) else { return Ok(()) };
    for ahead in [0, 4] {
        let (stop, placement) = (Stop::new(), Placement::new(&runtime, &line(&runtime), ["data"])?);
        let mut loader = placement.prefetch(ahead).start_global(&numbers(8).stop_on(&stop))?;
        loader.nth(2).unwrap()?;
        stop.request();
        let more = loader.by_ref().map(Result::unwrap).count() as u64;
        assert!(loader.state().is_stopped() && loader.step() == 3 + more);
    }
    Ok(())
}

#[test]
fn a_placement_that_cannot_work_is_refused_with_its_cause() -> Result<()> {
    let Some(runtime) = runtime(8) else { return Ok(()) };
    let host = Host::new(&runtime, 1, 2);
    let placement = Placement::new(&host, &line(&host), ["data"])?;
    let first = |placement: Placement<_>| placement.start_global(&numbers(16))?.next().unwrap();
    refused(placement.start_global(&numbers(20)), "8 parts, which do not divide 20");
    refused(first(placement.clone().keep_on_host(["nmber"])), "no nmber");
    refused(first(placement.clone().field("grid", PartitionSpec::new())), "field grid: under P()");
    refused(first(placement)?.array("grid")?.to_host(), "other hosts hold part");

    let stranger = Mesh::line("data", [Device::new(99)])?;
    let mut loader = Placement::new(&runtime, &stranger, ["data"])?.start_global(&numbers(16))?;
    refused(loader.next().unwrap(), "no device 99");
    let short = numbers(16).epochs(1).remainder(Remainder::Short);
    let loader = Placement::new(&runtime, &line(&runtime), ["data"])?.start_global(&short)?;
    refused(loader.last().unwrap(), "pad or drop the last batch");
    Ok(())
}

#[test]
fn a_float_that_overflows_its_conversion_is_an_error_that_names_the_field() -> Result<()> {
    let Some(client) = runtime(1) else { return Ok(()) };
    let mesh = Mesh::line("data", Runtime::devices(&client).into_iter().take(1))?;
    let batches = Pipeline::new(Memory::new(vec![Example::new().with("price", 7e4f32)]));
    let placement = Placement::new(&client, &mesh, ["data"])?.convert("price", "f16");
    let error = placement.start_global(&batches.batch_arrays(1))?.next().unwrap().unwrap_err();
    assert!(error.to_string().contains("field price: 7e4 does not fit in f16"), "{error}");
    Ok(())
}
