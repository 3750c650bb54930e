//! The options that tell a plugin of its process's place in a job. They differ by its kind.

use std::path::Path;

use feedline_loader::World;

use super::OptionValue;

/// Each launcher's variables for a process's number on its host, and for how many are there.
const LOCAL_PLACES: [(&str, &str); 4] = [
    ("LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
];

/// A plugin names its platform only once it has a client, so its file's name must tell.
pub(super) fn options(
    plugin: &Path,
    world: Option<&World>,
    variable: impl Fn(&str) -> Option<String>,
) -> Vec<(&'static str, OptionValue)> {
    let name = plugin.file_name().unwrap_or_default().to_string_lossy();
    let mut options = Vec::new();
    // libtpu finds its slice's hosts by itself.
    if let Some(world) = world.filter(|_| !name.contains("tpu")) {
        options.push(("node_id", (world.rank() as i64).into()));
        options.push(("num_nodes", (world.ranks() as i64).into()));
    }
    if ["cuda", "rocm", "gpu"].iter().any(|kind| name.contains(kind)) {
        options.extend(own_gpus(variable).map(|gpus| ("visible_devices", gpus.into())));
    }
    options
}

/// This process's GPU, if others on its host would claim that one too.
fn own_gpus(variable: impl Fn(&str) -> Option<String>) -> Option<Vec<i64>> {
    // Slurm writes 8 tasks on each of 4 nodes as `8(x4)`.
    let number = |name| variable(name)?.split(['(', ',']).next()?.trim().parse::<i64>().ok();
    let place = |(rank, ranks)| Some((number(rank)?, number(ranks).unwrap_or(1)));
    let (rank, ranks) = LOCAL_PLACES.into_iter().find_map(place)?;
    let ranks = ranks.max(rank + 1);
    // With fewer visible than there are processes, the launcher has dealt them out.
    let is_dealt =
        variable("CUDA_VISIBLE_DEVICES").is_some_and(|it| (it.split(',').count() as i64) < ranks);
    (ranks > 1 && !is_dealt).then(|| vec![rank])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(plugin: &str, variables: &str) -> Vec<(&'static str, OptionValue)> {
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.into())
        };
        options(plugin.as_ref(), Some(&World::new(5, 8)), variable)
    }

    #[test]
    fn a_process_that_shares_its_host_takes_one_gpu() {
        for (variables, gpu) in [
            (
                "LOCAL_RANK=0 LOCAL_WORLD_SIZE=4 SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1(x2)",
                Some(0),
            ),
            ("OMPI_COMM_WORLD_LOCAL_RANK=1 CUDA_VISIBLE_DEVICES=4,5,6,7", Some(1)),
            ("SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=4(x2)", Some(0)),
            ("SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4(x2) CUDA_VISIBLE_DEVICES=1", None),
            ("SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1(x8)", None),
            ("", None),
        ] {
            let wanted = gpu.map(|gpu| ("visible_devices", vec![gpu].into()));
            assert_eq!(
                of("a/xla_cuda_plugin.so", variables).get(2),
                wanted.as_ref(),
                "{variables}"
            );
        }
    }

    #[test]
    fn libtpu_is_told_nothing_and_the_cpu_has_no_gpus() {
        assert_eq!(of("libtpu.so", "LOCAL_RANK=1"), []);
        let node = [("node_id", 5.into()), ("num_nodes", 8.into())];
        assert_eq!(of("tpu/xla_cpu_pjrt.so", "LOCAL_RANK=1"), node);
    }
}
