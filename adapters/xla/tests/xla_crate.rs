//! The tests of placement again, through the `xla` crate's CPU client. Run them with
//! `XLA_FLAGS=--xla_force_host_platform_device_count=8`.

#[path = "xla/placement.rs"]
mod placement;

use feedline_loader::World;
use feedline_xla::{Mesh, Placement, Runtime};
use xla::{ElementType, PjRtClient, XlaBuilder};

fn runtime(devices: usize) -> Option<PjRtClient> {
    let client = PjRtClient::cpu().unwrap();
    assert!(client.device_count() >= devices, "XLA_FLAGS must ask for 8 devices");
    Some(client)
}

#[test]
fn a_replicated_program_of_that_crate_sums_a_batch_across_the_devices() -> xla::Result<()> {
    let client = runtime(8).unwrap();
    let scalar =
        |builder: &XlaBuilder, number| builder.parameter(number, ElementType::S32, &[], "x");
    let (adder, builder) = (XlaBuilder::new("add"), XlaBuilder::new("sum"));
    let add = scalar(&adder, 0)?.add_(&scalar(&adder, 1)?)?.build()?;
    let rows = builder.parameter(0, ElementType::S32, &[2], "rows")?;
    let sum = rows.reduce_sum(&[0], false)?.all_reduce(&add)?.build()?;
    let sum = client.compile_replicated(&sum, 8)?;

    let mesh = Mesh::line("data", Runtime::devices(&client)).unwrap();
    let batches = placement::numbers(16);
    let mut loader =
        Placement::new(&client, &mesh, ["data"]).unwrap().start_global(&batches).unwrap();
    let batch = loader.next().unwrap().unwrap();
    let shards = batch.array("number").unwrap().shards();
    let sums =
        sum.execute_replicated_b(&shards.map(|one| vec![one.buffer()]).collect::<Vec<_>>())?;

    let whole = batches.start(World::single()).unwrap().next().unwrap().unwrap();
    let expected: i32 = whole.array("number").unwrap().values::<i32>().unwrap().iter().sum();
    assert_eq!(sums.len(), 8);
    for replica in sums {
        assert_eq!(replica[0].to_literal_sync()?.get_first_element::<i32>()?, expected);
    }
    Ok(())
}
