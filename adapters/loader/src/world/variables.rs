//! What each launcher's environment variables say. Nothing else is asked: no file, and no service.
//!
//! The first that is set counts, so torchrun wins within a Slurm step.
//!
//! | Launcher | Rank | World size |
//! | --- | --- | --- |
//! | torchrun | `RANK` | `WORLD_SIZE` |
//! | Horovod | `HOROVOD_RANK` | `HOROVOD_SIZE` |
//! | Open MPI | `OMPI_COMM_WORLD_RANK` | `OMPI_COMM_WORLD_SIZE` |
//! | MVAPICH | `MV2_COMM_WORLD_RANK` | `MV2_COMM_WORLD_SIZE` |
//! | MPICH | `PMI_RANK` | `PMI_SIZE` |
//! | LSF's jsrun | `JSM_NAMESPACE_RANK` | `JSM_NAMESPACE_SIZE` |
//! | Flux | `FLUX_TASK_RANK` | `FLUX_JOB_SIZE` |
//! | Slurm | `SLURM_PROCID` | `SLURM_STEP_NUM_TASKS` |
//! | TPU hosts | `TPU_WORKER_ID`, and `MEGASCALE_SLICE_ID` | `TPU_WORKER_HOSTNAMES`, and `MEGASCALE_NUM_SLICES` |
//! | SageMaker | `SM_CURRENT_HOST` | `SM_HOSTS` |
//! | TensorFlow, Vertex AI | The task in `TF_CONFIG` or `CLUSTER_SPEC` | Its chief and workers |
//! | AWS Batch | `AWS_BATCH_JOB_NODE_INDEX` | `AWS_BATCH_JOB_NUM_NODES` |
//! | SkyPilot | `SKYPILOT_NODE_RANK` | `SKYPILOT_NUM_NODES` |
//! | Cloud Run | `CLOUD_RUN_TASK_INDEX` | `CLOUD_RUN_TASK_COUNT` |
//! | A script's own | `NODE_RANK` | `NNODES` |

use feedline_core::{Error, Result};
use serde_json::Value;

use self::Launcher::{Cluster, Hosts, Index, Processes, SageMaker, Tpu};

/// From the innermost launcher outwards.
pub(super) const LAUNCHERS: [Launcher; 27] = [
    Processes("RANK", "WORLD_SIZE"),
    Processes("HOROVOD_RANK", "HOROVOD_SIZE"),
    Index("JAX_PROCESS_ID"),
    Index("PADDLE_TRAINER_ID"),
    Processes("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    Processes("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    Processes("PMI_RANK", "PMI_SIZE"),
    Processes("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
    Index("PMI_ID"),
    Index("PMIX_RANK"),
    Index("PALS_RANKID"),
    Index("ALPS_APP_PE"),
    Processes("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    Processes("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    Tpu,
    SageMaker,
    Cluster("TF_CONFIG"),
    Cluster("CLUSTER_SPEC"),
    Hosts("AWS_BATCH_JOB_NODE_INDEX", "AWS_BATCH_JOB_NUM_NODES"),
    Hosts("SKYPILOT_NODE_RANK", "SKYPILOT_NUM_NODES"),
    Hosts("CLOUD_RUN_TASK_INDEX", "CLOUD_RUN_TASK_COUNT"),
    Index("CLOUD_TPU_TASK_ID"),
    Index("BATCH_TASK_INDEX"),
    Index("LWS_WORKER_INDEX"),
    Index("PET_NODE_RANK"),
    Index("JOB_COMPLETION_INDEX"),
    Hosts("NODE_RANK", "NNODES"),
];

/// The kinds of task that train, in the order of their ranks: TensorFlow's, then Vertex AI's.
const TRAINERS: [&str; 5] = ["chief", "master", "worker", "workerpool0", "workerpool1"];

#[derive(Clone, Copy)]
pub(super) enum Launcher {
    /// The variables of a process's rank, and of the number of processes.
    Processes(&'static str, &'static str),
    /// The same for a launcher that starts one command on each host.
    Hosts(&'static str, &'static str),
    /// A rank, from a launcher that has no variable for their number.
    Index(&'static str),
    Tpu,
    SageMaker,
    /// JSON that lists the hosts of each kind of task, and names this task.
    Cluster(&'static str),
}

/// What one launcher says of this process.
pub(super) struct Place {
    pub(super) rank: usize,
    pub(super) ranks: Option<usize>,
    /// The names of the variables that say so.
    pub(super) variables: String,
}

/// Looks up an environment variable.
#[derive(Clone, Copy)]
pub(super) struct Variables<'a>(pub(super) &'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    pub(super) fn text(self, name: &str) -> Option<String> {
        self.0(name)
    }

    pub(super) fn number(self, name: &str) -> Result<Option<usize>> {
        let parse = |text: String| {
            text.trim().parse().map_err(|_| Error::new(format!("{name} is {text:?}, not a number")))
        };
        self.text(name).map(parse).transpose()
    }

    fn json(self, name: &str) -> Result<Option<Value>> {
        let parse = |text: String| {
            serde_json::from_str(&text)
                .map_err(|error| Error::at(format!("{name} is not JSON"), error))
        };
        self.text(name).filter(|text| !text.trim().is_empty()).map(parse).transpose()
    }

    /// What `launcher` says, if its variables are set.
    pub(super) fn place(self, launcher: Launcher) -> Result<Option<Place>> {
        match launcher {
            // An sbatch script that does not call srun is one process.
            Processes(rank @ "SLURM_PROCID", ranks)
                if self.number(rank)? == Some(0) && self.text(ranks).is_none() =>
            {
                Ok(None)
            }
            // Scripts set the number of hosts for their own use, and SkyPilot does during a setup.
            Hosts(rank, _) if self.text(rank).is_none() => Ok(None),
            Hosts(rank @ "NODE_RANK", ranks)
                if self.number(rank)? == Some(0) && self.text(ranks).is_none() =>
            {
                Ok(None)
            }
            Processes(rank, ranks) | Hosts(rank, ranks) => {
                pair((rank, self.number(rank)?), (ranks, self.number(ranks)?))
            }
            Index(rank) => pair((rank, self.number(rank)?), ("", None)),
            Tpu => self.tpu(),
            SageMaker => self.sagemaker(),
            Cluster(name) => self.cluster(name),
        }
    }

    fn tpu(self) -> Result<Option<Place>> {
        let (id, hosts) = ("TPU_WORKER_ID", "TPU_WORKER_HOSTNAMES");
        let count = |list: String| list.split(',').filter(|host| !host.trim().is_empty()).count();
        let worker = pair((id, self.number(id)?), (hosts, self.text(hosts).map(count)))?;
        let (id, slices) = ("MEGASCALE_SLICE_ID", "MEGASCALE_NUM_SLICES");
        let Some(slice) = pair((id, self.number(id)?), (slices, self.number(slices)?))? else {
            return Ok(worker);
        };
        let Some(Place { rank, ranks: Some(hosts), variables }) = worker else {
            return Ok(worker.or(Some(Place { ranks: None, ..slice })));
        };
        Ok(Some(Place {
            rank: slice.rank.saturating_mul(hosts).saturating_add(rank),
            ranks: slice.ranks.and_then(|slices| slices.checked_mul(hosts)),
            variables: format!("{variables}, with {}", slice.variables),
        }))
    }

    fn sagemaker(self) -> Result<Option<Place>> {
        let Some(hosts) = self.json("SM_HOSTS")? else { return Ok(None) };
        let (hosts, own) =
            (hosts.as_array().map_or(&[][..], Vec::as_slice), self.text("SM_CURRENT_HOST"));
        let rank = own.and_then(|own| hosts.iter().position(|host| *host == own));
        let rank =
            rank.ok_or_else(|| Error::new("SM_HOSTS is not a list with SM_CURRENT_HOST in it"))?;
        pair(("SM_CURRENT_HOST", Some(rank)), ("SM_HOSTS", Some(hosts.len())))
    }

    fn cluster(self, name: &str) -> Result<Option<Place>> {
        let Some(spec) = self.json(name)? else { return Ok(None) };
        let hosts = |kind: &&str| spec["cluster"][*kind].as_array().map_or(0, Vec::len);
        let ranks: usize = TRAINERS.iter().map(hosts).sum();
        if ranks == 0 {
            return Ok(None);
        }
        let task = &spec["task"];
        let kind = TRAINERS.iter().position(|kind| task["type"] == *kind);
        match kind.zip(task["index"].as_u64()) {
            Some((kind, index)) if index < hosts(&TRAINERS[kind]) as u64 => {
                let rank = TRAINERS[..kind].iter().map(hosts).sum::<usize>() + index as usize;
                Ok(Some(Place { rank, ranks: Some(ranks), variables: name.into() }))
            }
            _ => Err(Error::new(format!(
                "the task in {name} is {task}, which is not a worker of its cluster"
            ))),
        }
    }
}

fn pair(
    (rank_name, rank): (&str, Option<usize>),
    (ranks_name, ranks): (&str, Option<usize>),
) -> Result<Option<Place>> {
    let problem = match (rank, ranks) {
        (None, None) => return Ok(None),
        (None, Some(_)) => format!("{ranks_name} is set, but {rank_name} is not"),
        (Some(rank), Some(ranks)) if rank >= ranks => {
            format!("{rank_name} is {rank}, but {ranks_name} gives {ranks} ranks, numbered from 0")
        }
        (Some(rank), _) => {
            let variables = match ranks {
                Some(_) => format!("{rank_name} and {ranks_name}"),
                None => rank_name.into(),
            };
            return Ok(Some(Place { rank, ranks, variables }));
        }
    };
    Err(Error::new(problem))
}
