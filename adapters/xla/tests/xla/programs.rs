//! Programs on global arrays: their checks, the bound on runs, and the host's buffers under them.

use std::collections::HashSet;
use std::sync::Arc;

use feedline_core::Result;
use feedline_loader::{Array, Arrays, Batches, DType, Example, Memory, Pipeline};
use feedline_monitor::Barrier;
use feedline_xla::{Client, GlobalArray, Mesh, PartitionSpec, Placement, Program, Sharding};

use crate::placement::{line, refused};
use crate::plugin_files::skip;
use crate::{builder, runtime};

const FIT: &str = include_str!("../data/fit.mlir");
const LATE_SUMS: &str = include_str!("../data/late_sums.mlir");

fn late_sums(client: &Client) -> Result<Program> {
    let mesh = line(client);
    let devices = mesh.devices().len().to_string();
    Program::compile(client, &LATE_SUMS.replace("DEVICES", &devices), &mesh)
}

/// Batches for `late_sums`, in which each row is filled with its sample's number.
fn filled_rows() -> Batches<Arrays> {
    let fill = |n: i32, _: &mut _| Example::new().with("x", Array::list(&[n; 256]));
    Pipeline::new(Memory::new((0..10_000).collect())).map(fill).batch_arrays(64).prefetch(2)
}

fn cpu(in_flight: usize) -> Option<Client> {
    let client = Some(builder()?.in_flight(in_flight).build().unwrap());
    client.filter(|client| client.platform() == "cpu").or_else(|| skip("it needs the CPU plugin"))
}

#[test]
fn a_program_from_jax_reshards_over_two_axes_in_any_order_of_devices() -> Result<()> {
    let Some(client) = runtime(8) else { return Ok(()) };
    let devices = [6, 7, 1, 0, 3, 4, 5, 2].map(|place| client.devices()[place]);
    let mesh = Mesh::new([("rows", 4), ("columns", 2)], devices)?;
    let program = Program::compile(&client, include_str!("../data/two_axes.mlir"), &mesh)?;
    let bf16 = |times: u8| -> Vec<u16> {
        (0..8).map(|n| (f32::from(n * times).to_bits() >> 16) as u16).collect()
    };
    let x: Vec<f32> = (0..128u8).map(f32::from).collect();
    let sharding = Sharding::new(&mesh, PartitionSpec::new().split(["rows"]).split(["columns"]))?;
    let results = program.run([
        &GlobalArray::new(&client, Array::new(&x, &[16, 8])?, &sharding)?,
        &program.argument(1, Array::list(&bf16(1)))?,
    ])?;
    let product: Vec<f32> = x.iter().map(|x| x * (x % 8.0)).collect();
    assert_eq!(results[0].sharding().spec().to_string(), "P(None, (model, data))");
    assert_eq!(results[0].to_host()?, Array::new(&product, &[16, 8])?);
    assert_eq!(results[1].to_host()?, Array::list(&bf16(2)));
    Ok(())
}

#[test]
fn a_result_with_no_sharding_that_xla_splits_is_refused() -> Result<()> {
    let Some(client) = runtime(8) else { return Ok(()) };
    let sharded = r#"result[0]", sdy.sharding = #sdy.sharding<@mesh, [{"data"}]>"#;
    assert!(LATE_SUMS.contains(sharded));
    let text = LATE_SUMS.replace(sharded, "result[0]\"").replace("DEVICES", "8");
    let program = Program::compile(&client, &text, &line(&client))?;
    let ones = program.argument(1, Array::new(&[1; 64 * 256], &[64, 256])?)?;
    let results = program.run([&program.argument(0, Array::scalar(1))?, &ones]);
    refused(results, "give jit its out_shardings");
    Ok(())
}

#[test]
fn arguments_that_pjrt_would_take_by_their_size_are_refused_by_name() -> Result<()> {
    let Some(client) = runtime(8) else { return Ok(()) };
    let mesh = line(&client);
    let fit = Program::compile(&client, FIT, &mesh)?;
    let zeros = |index, shape| fit.argument(index, Array::zeros(DType::F32, shape));
    let (w, x, y) = (zeros(0, &[2])?, zeros(1, &[64, 2])?, zeros(2, &[64])?);
    let with = |client: &Client, dtype, shape: &[usize], mesh: &Mesh, axes: &[&str]| {
        let sharding = Sharding::new(mesh, PartitionSpec::new().split(axes.iter().copied()))?;
        fit.run([&w, &GlobalArray::new(client, Array::zeros(dtype, shape), &sharding)?, &y])
    };
    let reversed = Mesh::line("data", mesh.devices().iter().rev().copied())?;
    let (other, rows) = (runtime(8).unwrap(), &["data"][..]);
    refused(with(&client, DType::I32, &[64, 2], &mesh, rows), "argument 1 (x) must be f32 [64, 2]");
    refused(with(&client, DType::F32, &[128, 1], &mesh, rows), "but is f32 [128, 1]");
    refused(with(&client, DType::F32, &[64, 2], &mesh, &[]), "but is f32 [64, 2] as P(None)");
    refused(with(&client, DType::F32, &[64, 2], &reversed, rows), "in another order");
    refused(with(&other, DType::F32, &[64, 2], &mesh, rows), "another client");
    refused(fit.run([&w, &x]), "takes 3 arguments, not 2");
    refused(zeros(0, &[3]), "argument 0 (w): f32 [3] is given for f32 [2]");
    refused(zeros(3, &[2]), "3 arguments have no 3");

    let next = fit.run([&w, &x, &y])?;
    refused(fit.run([&w, &x, &y]), "argument 0 (w) was donated");
    refused(w.to_host(), "donated");
    assert_eq!(fit.run([&next[0], &x, &y])?[1].to_host()?, Array::scalar(0f32));
    Ok(())
}

#[test]
fn a_program_file_is_read_as_users_save_it_or_refused_by_name() -> Result<()> {
    let Some(client) = runtime(8) else { return Ok(()) };
    let folder = tempfile::tempdir().unwrap();
    let (path, mesh) = (folder.path().join("step.mlir"), line(&client));
    refused(Program::open(&client, &path, &mesh), "step.mlir: No such file");
    let open = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        Program::open(&client, &path, &mesh)
    };
    open(format!("\u{feff}\n{}\n\n", FIT.replace('\n', "\r\n")).as_bytes())?;
    refused(open(b"ML\xefR\rStableHLO"), "step.mlir: neither a serialized export nor");
    refused(open(b""), "step.mlir: not StableHLO text");
    refused(open(FIT.replace("stablehlo.subtract", "stablehlo.nothing").as_bytes()), "nothing");
    let four = Mesh::line("data", client.devices().into_iter().take(4))?;
    refused(Program::compile(&client, FIT, &four), "for 8 devices, but the mesh has 4");
    Ok(())
}

#[test]
fn aligned_pieces_are_the_hosts_own_memory_which_a_donation_leaves_alone() -> Result<()> {
    let Some(client) = cpu(4) else { return Ok(()) };
    let text = "func.func @main(%x: tensor<64x256xi32> {tf.aliasing_output = 0 : i32}) \
        -> tensor<64x256xi32> {\n%0 = stablehlo.add %x, %x : tensor<64x256xi32>\n\
        return %0 : tensor<64x256xi32>\n}";
    let first = |axes: &[&str]| {
        let placement = Placement::new(&client, &line(&client), axes.iter().copied())?;
        placement.start_global(&filled_rows())?.next().unwrap()
    };
    let batch = first(&["data"])?;
    let start = batch.host().array("x")?.bytes().as_ptr().addr();
    for shard in batch.array("x")?.shards() {
        assert_eq!(shard.buffer().address()?, start + shard.slice()[0].start * 1024);
    }
    let replicated = first(&[])?;
    let doubled = Program::compile(&client, text, &line(&client))?.run([replicated.array("x")?])?;
    let expected = batch.host().array("x")?.values::<i32>()?.iter().map(|n| 2 * n);
    assert!(expected.eq(doubled[0].to_host()?.values::<i32>()?.iter().copied()));
    assert_eq!(**replicated.host(), **batch.host());
    Ok(())
}

#[test]
fn under_load_no_buffer_is_refilled_while_a_device_reads_it_and_nothing_deadlocks() -> Result<()> {
    const STEPS: u64 = 200;
    let Some(client) = builder().map(|builder| builder.in_flight(16).build().unwrap()) else {
        return Ok(());
    };
    let program = late_sums(&client)?;
    let turns = program.argument(0, Array::scalar(3000))?;
    let placement = Placement::new(&client, &line(&client), ["data"])?;
    let (mut runs, mut buffers) = (Vec::new(), HashSet::new());
    // Each batch is dropped long before the devices get to it, and no result is read until the end.
    for batch in placement.start_global(&filled_rows().steps(STEPS))? {
        let batch = batch?;
        buffers.insert(batch.host().array("x")?.bytes().as_ptr());
        let sums: Vec<i32> = batch.host().ids().iter().map(|id| 256 * id.index as i32).collect();
        runs.push((program.run([&turns, batch.array("x")?])?, sums));
    }
    for (results, sums) in runs {
        assert_eq!(results[0].to_host()?.values::<i32>()?, sums);
        assert_eq!(results[1].to_host()?, Array::scalar(sums.iter().sum::<i32>()));
    }
    assert!(buffers.len() < STEPS as usize / 2, "the buffers were not recycled");
    Ok(())
}

#[test]
fn the_devices_let_go_of_a_batch_when_their_runs_have_ended() -> Result<()> {
    let Some(client) = runtime(1) else { return Ok(()) };
    let mut placement = Placement::new(&client, &line(&client), ["data"])?;
    let batch = Arc::new(filled_rows().start(placement.world(64)?)?.next().unwrap()?);
    let program = late_sums(&client)?;
    let turns = program.argument(0, Array::scalar(10_000))?;
    program.run([&turns, placement.place(Arc::clone(&batch))?.array("x")?])?;
    drop((program, turns, placement, client));
    assert_eq!(Arc::strong_count(&batch), 1);
    Ok(())
}

#[test]
fn the_barrier_and_the_bound_wait_for_the_runs_before_them() -> Result<()> {
    let Some(client) = cpu(2) else { return Ok(()) };
    let program = late_sums(&client)?;
    let turns = program.argument(0, Array::scalar(3_000_000))?;
    let x = program.argument(1, Array::zeros(DType::I32, &[64, 256]))?;
    let run = || program.run([&turns, &x]).map(|mut results| results.remove(0));

    let first = run()?;
    let wait = client.enqueue()?;
    assert!(!first.is_ready()?, "the run or the barrier waited for the devices");
    std::thread::spawn(wait).join().unwrap()?;
    assert!(first.is_ready()?);

    let (oldest, _, newest) = (run()?, run()?, run()?);
    assert!(oldest.is_ready()? && !newest.is_ready()?);
    client.wait()?;
    assert!(newest.is_ready()?);
    Ok(())
}

#[test]
fn a_serialized_export_of_a_newer_jax_runs_on_a_field_that_becomes_bf16() -> Result<()> {
    let Some(client) = cpu(4) else { return Ok(()) };
    let (mesh, data) = (line(&client), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data"));
    let program = Program::open(&client, format!("{data}/collectives.jaxexport"), &mesh)?;
    let row = |n: u8, _: &mut _| Example::new().with("x", Array::list(&[f32::from(n); 2]));
    let batches = Pipeline::new(Memory::new((0..16).collect())).map(row).batch_arrays(16).eval();
    let placement = Placement::new(&client, &mesh, ["data"])?.convert("x", "bf16");
    let batch = placement.start_global(&batches)?.next().unwrap()?;
    let results =
        program.run([batch.array("x")?, &program.argument(1, Array::list(&[0u32, 7]))?])?;
    // Twice the sum of the devices' pieces: of the even rows, and of the odd ones.
    assert_eq!(results[0].to_host()?.values::<f32>()?, [112.0, 112.0, 128.0, 128.0].repeat(8));
    let noise = results[1].to_host()?;
    assert!(noise.values::<f32>()?.iter().any(|&it| it > 0.5 && it < 5.0));

    let refusal = |name| Program::open(&client, format!("{data}/{name}.jaxexport"), &mesh);
    refused(refusal("too_new"), "the plugin reads StableHLO 1.13.3");
    refused(refusal("qr"), "the step calls lapack_sgeqrf_ffi, which is in jaxlib");
    Ok(())
}

#[test]
fn an_i64_field_serves_an_i32_argument_if_its_values_fit() -> Result<()> {
    let Some(client) = runtime(1) else { return Ok(()) };
    let (program, mesh) = (late_sums(&client)?, line(&client));
    let turns = program.argument(0, Array::scalar(1i64))?;
    let total = |value: i64| {
        let rows = Sharding::new(&mesh, PartitionSpec::new().split(["data"]))?;
        let x = GlobalArray::new(&client, Array::new(&[value; 64 * 256], &[64, 256])?, &rows)?;
        program.run([&turns, &x])?[1].to_host()
    };
    assert_eq!(total(-3)?, Array::scalar(-3i32 * 64 * 256));
    refused(total(1 << 40), "argument 1: 1099511627776 does not fit in i32");
    Ok(())
}
