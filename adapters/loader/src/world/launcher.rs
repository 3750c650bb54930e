//! Choosing the rank when launchers are nested, and refusing those that cannot be.
//!
//! | Error | Examples |
//! | --- | --- |
//! | A rank with no world size | Kubernetes' `JOB_COMPLETION_INDEX`, `PMIX_RANK`, `JAX_PROCESS_ID` or a `LOCAL_RANK` above 0, alone. A plain `sbatch` script's `SLURM_PROCID=0` is one process. |
//! | An inner launcher that does not span the outer one | `torchrun --standalone` in each of several Slurm tasks |
//! | Several processes a host, under a launcher that counts hosts | `LOCAL_RANK=1` with only SageMaker's variables |

use feedline_core::{Error, Result};

use super::World;
use super::variables::{LAUNCHERS, Launcher, Place, Variables};

impl World {
    /// The rank that a launcher's environment variables give, or with none rank 0 of 1.
    ///
    /// It knows torchrun, MPI, Slurm, TPU pods, SageMaker and others. It fails if a launcher does
    /// not say how many ranks there are, or if two contradict each other.
    pub fn from_env() -> Result<Self> {
        detect(Variables(&|name| std::env::var(name).ok()))
    }
}

/// The world of the innermost launcher that gives both a rank and the number of ranks.
fn detect(variables: Variables<'_>) -> Result<World> {
    choose(variables).map_err(|error| {
        error.cure(
            "set RANK and WORLD_SIZE for the whole job, or give the rank yourself: --rank and --ranks, or World::new",
        )
    })
}

fn choose(variables: Variables<'_>) -> Result<World> {
    let (mut launchers, mut inner) = (LAUNCHERS.into_iter(), Vec::new());
    let (launcher, place, ranks) = loop {
        let Some(launcher) = launchers.next() else {
            inner.extend(local_place(variables));
            return inner.first().map_or(Ok(World::single()), |place| Err(uncounted(place)));
        };
        match variables.place(launcher)? {
            Some(place @ Place { ranks: Some(ranks), .. }) => break (launcher, place, ranks),
            place => inner.extend(place),
        }
    };
    // With no count of its own, an inner launcher must be this one under another name.
    if let Some(other) = inner.iter().find(|other| other.rank != place.rank) {
        return Err(contradiction(&place, other));
    }
    if let Some(local) = local_place(variables) {
        let counts_hosts = !matches!(launcher, Launcher::Processes(..));
        if counts_hosts || local.rank >= ranks {
            return Err(contradiction(&place, &local));
        }
    }
    // An outer launcher whose own variables make no sense says nothing against the inner one.
    for outer in launchers.filter_map(|outer| variables.place(outer).ok().flatten()) {
        if !can_nest(variables, launcher, (place.rank, ranks), &outer) {
            return Err(contradiction(&place, &outer));
        }
    }
    let mut world = World::new(place.rank, ranks);
    world.variables = Some(place.variables);
    Ok(world)
}

/// The process's rank on its host, if that shows that the host has others. -1 stands for none.
fn local_place(variables: Variables<'_>) -> Option<Place> {
    let number = |name| variables.number(name).ok().flatten();
    let rank = number("LOCAL_RANK")?;
    let has_others = rank > 0 || number("LOCAL_WORLD_SIZE") > Some(1);
    has_others.then(|| Place { rank, ranks: None, variables: "LOCAL_RANK".into() })
}

/// Whether one world of `inner` can span all of the outer launcher's processes. If each of those
/// had a world to itself, they would all take the same rows.
fn can_nest(
    variables: Variables<'_>,
    inner: Launcher,
    (rank, ranks): (usize, usize),
    outer: &Place,
) -> bool {
    let Some(outer_ranks) = outer.ranks else { return outer.rank < ranks };
    if outer_ranks == 1 || (outer.rank, outer_ranks) == (rank, ranks) {
        return true;
    }
    if !matches!(inner, Launcher::Processes("RANK", _)) {
        return ranks > outer_ranks;
    }
    // torchrun may number its hosts in any order, and says how many they are.
    let number = |name| variables.number(name).ok().flatten();
    let even_hosts = || ranks.checked_div(number("LOCAL_WORLD_SIZE")?);
    match number("GROUP_WORLD_SIZE").or_else(even_hosts) {
        Some(hosts) => hosts >= outer_ranks,
        None => ranks > outer_ranks && ranks.is_multiple_of(outer_ranks),
    }
}

fn uncounted(place: &Place) -> Error {
    let Place { variables, rank, .. } = place;
    Error::new(format!(
        "this is rank {rank} by {variables}, but no variable gives the number of ranks"
    ))
}

fn contradiction(a: &Place, b: &Place) -> Error {
    let [a, b] = [a, b].map(|Place { rank, ranks, variables }| match ranks {
        Some(ranks) => format!("rank {rank} of {ranks} by {variables}"),
        None => format!("rank {rank} by {variables}"),
    });
    Error::new(format!("the launchers contradict each other: this is {a}, but {b}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn world(variables: &str) -> Result<World> {
        let pairs = || variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        detect(Variables(&|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into())))
    }

    #[test]
    fn each_launcher_gives_its_rank_and_is_named() {
        for variables in [
            "RANK=2 WORLD_SIZE=4",
            "HOROVOD_RANK=2 HOROVOD_SIZE=4",
            "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4",
            "MV2_COMM_WORLD_RANK=2 MV2_COMM_WORLD_SIZE=4",
            "PMI_RANK=2 PMI_SIZE=4",
            "JSM_NAMESPACE_RANK=2 JSM_NAMESPACE_SIZE=4",
            "FLUX_TASK_RANK=2 FLUX_JOB_SIZE=4",
            "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4",
            "TPU_WORKER_ID=2 TPU_WORKER_HOSTNAMES=a,b,c,d",
            "TPU_WORKER_ID=0 TPU_WORKER_HOSTNAMES=a,b MEGASCALE_SLICE_ID=1 MEGASCALE_NUM_SLICES=2",
            r#"SM_CURRENT_HOST=c SM_HOSTS=["a","b","c","d"]"#,
            r#"TF_CONFIG={"cluster":{"chief":["a"],"worker":["b","c","d"],"ps":["e"]},"task":{"type":"worker","index":1}}"#,
            r#"CLUSTER_SPEC={"cluster":{"workerpool0":["a"],"workerpool1":["b","c","d"]},"task":{"type":"workerpool1","index":1}}"#,
            "AWS_BATCH_JOB_NODE_INDEX=2 AWS_BATCH_JOB_NUM_NODES=4",
            "SKYPILOT_NODE_RANK=2 SKYPILOT_NUM_NODES=4",
            "CLOUD_RUN_TASK_INDEX=2 CLOUD_RUN_TASK_COUNT=4",
            "NODE_RANK=2 NNODES=4",
        ] {
            let world = world(variables).unwrap();
            assert_eq!(world, World::new(2, 4), "{variables}");
            for pair in variables.split_whitespace() {
                assert!(world.variables().unwrap().contains(pair.split_once('=').unwrap().0));
            }
        }
    }

    #[test]
    fn the_innermost_of_nested_launchers_wins() {
        for variables in [
            "RANK=2 WORLD_SIZE=4 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1",
            "RANK=2 WORLD_SIZE=4 LOCAL_RANK=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2",
            "RANK=2 WORLD_SIZE=4 GROUP_WORLD_SIZE=4 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4",
            "RANK=2 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2",
            "RANK=2 WORLD_SIZE=4 LOCAL_RANK=2 LOCAL_WORLD_SIZE=4 PMI_RANK=2 PMI_SIZE=4",
            "RANK=2 WORLD_SIZE=4 JOB_COMPLETION_INDEX=1",
            r#"RANK=2 WORLD_SIZE=4 SM_CURRENT_HOST=b SM_HOSTS=["a","b"]"#,
            "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=2",
            "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=3",
            "PMIX_RANK=2 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4",
            "PMI_RANK=2 PMI_SIZE=4 SLURM_PROCID=x",
            "TPU_WORKER_ID=2 TPU_WORKER_HOSTNAMES=a,b,c,d JOB_COMPLETION_INDEX=2",
        ] {
            assert_eq!(world(variables).unwrap(), World::new(2, 4), "{variables}");
        }
    }

    #[test]
    fn an_index_is_refused_until_another_launcher_counts_the_ranks() {
        let of_processes = ["JAX_PROCESS_ID", "PADDLE_TRAINER_ID", "PMI_ID"];
        let of_hosts =
            ["CLOUD_TPU_TASK_ID", "BATCH_TASK_INDEX", "LWS_WORKER_INDEX", "PET_NODE_RANK"];
        let slurm = "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4";
        for name in of_processes.into_iter().chain(of_hosts) {
            for rest in ["0", "1", "x", "1 RANK=0 WORLD_SIZE=1"] {
                let error = world(&format!("{name}={rest}")).expect_err(name).to_string();
                assert!(error.lines().next().unwrap().contains(name), "{error}");
            }
            for counted in ["RANK=2 WORLD_SIZE=4", slurm] {
                assert_eq!(world(&format!("{name}=2 {counted}")).unwrap(), World::new(2, 4));
            }
            // A host may run several of Slurm's tasks, but a process is only one of them.
            let differs = world(&format!("{name}=1 {slurm}"));
            assert_eq!(differs.is_ok(), of_hosts.contains(&name), "{name}");
        }
    }

    #[test]
    fn a_process_that_is_alone_takes_every_row() {
        for variables in [
            "",
            "SLURM_PROCID=0",
            "LOCAL_RANK=0 NODE_RANK=0",
            "LOCAL_RANK=-1",
            "NNODES=2",
            "TF_CONFIG={}",
            "TPU_WORKER_ID=0 TPU_WORKER_HOSTNAMES=localhost",
        ] {
            assert_eq!(world(variables).unwrap(), World::single(), "{variables}");
        }
    }

    #[test]
    fn too_little_or_a_contradiction_is_refused_by_name() {
        for variables in [
            "RANK=1",
            "WORLD_SIZE=2",
            "RANK=2 WORLD_SIZE=2",
            "RANK=x WORLD_SIZE=2",
            "SLURM_PROCID=1",
            "PMIX_RANK=0",
            "PALS_RANKID=1",
            "ALPS_APP_PE=1",
            "JOB_COMPLETION_INDEX=0",
            "LOCAL_RANK=1",
            "LOCAL_RANK=0 LOCAL_WORLD_SIZE=2",
            "NODE_RANK=1",
            "TPU_WORKER_ID=1",
            "TPU_WORKER_HOSTNAMES=a,b",
            "MEGASCALE_SLICE_ID=1 MEGASCALE_NUM_SLICES=2",
            r#"SM_HOSTS=["a","b"] SM_CURRENT_HOST=c"#,
            "TF_CONFIG={",
            r#"TF_CONFIG={"cluster":{"worker":["a"],"ps":["b"]},"task":{"type":"ps","index":0}}"#,
            "RANK=0 WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2",
            "RANK=0 WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2",
            "RANK=0 WORLD_SIZE=8 GROUP_WORLD_SIZE=1 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2",
            "RANK=0 WORLD_SIZE=1 JOB_COMPLETION_INDEX=1",
            "PMI_RANK=0 PMI_SIZE=2 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4",
            "PMIX_RANK=3 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1",
            "LOCAL_RANK=1 SKYPILOT_NODE_RANK=0 SKYPILOT_NUM_NODES=2",
        ] {
            let error = world(variables).expect_err(variables).to_string();
            let name = variables.split_once('=').unwrap().0;
            assert!(error.lines().next().unwrap().contains(name), "{variables}: {error}");
        }
    }
}
