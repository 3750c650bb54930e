//! The causes of the findings, and their cures in each loader's own terms.

use alloc::string::String;

use super::Writer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    SameStream,
    SharedRank,
    NotSplit,
    EpochOnSomeRanks,
    OneSeed,
    OneRanksState,
    SeedPerRank,
    Replacement,
    UnsplitWorkers,
    WrapsAround,
    NoSetEpoch,
    NoShuffle,
    StorageOrder,
    NoState,
    SkippedTooFew,
    OtherOrder,
    SplitTwice,
    Limited,
    SkipStaysOn,
    RestDropped,
    Varying,
    SameTail,
    SameSubset,
    NeverListed,
    CrowdedOut,
    UnevenShares,
    SmallBuffer,
    SameBlocks,
}

impl Cause {
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::SameStream => {
                "Ranks read the same stream: the data is not split between them, or each process believes it is rank 0."
            }
            Self::SharedRank => {
                "Some processes have the same rank, as when the rank within a host is taken for the rank in the job."
            }
            Self::NotSplit => {
                "The data is not split between the ranks: each shuffles all of it in its own way."
            }
            Self::EpochOnSomeRanks => {
                "The ranks agree at first, and then shuffle differently: set_epoch is called on only some, or a resume restored the seed on only some."
            }
            Self::StorageOrder => {
                "The data comes in about its storage order in every epoch: there is no shuffle, or a small one with a fixed seed. That is right only for evaluation."
            }
            Self::Varying => {
                "The epochs differ in length: a curriculum or a filter changes the data between them, or several resumes each skipped some."
            }
            Self::SameTail => {
                "Every epoch has the same order, so drop_last leaves out the same samples."
            }
            Self::OneSeed => "Every rank draws with the same seed, so all draw the same samples.",
            Self::OneRanksState => {
                "A resume gave every rank the loader state that one of them had saved."
            }
            Self::SeedPerRank => {
                "Each rank shuffles the samples or the shards with a seed of its own before it takes its share, so the shares overlap. Or the data is not split between the ranks, or shards are drawn with replacement."
            }
            Self::Replacement => {
                "Samples or shards are drawn with replacement, workers that do not split the data each shuffle all of it, or a shuffle buffer across the epochs holds most of the data. Or different samples have the same key."
            }
            Self::UnsplitWorkers => {
                "The workers of an iterable dataset do not split it, so each yields the whole of the rank's share."
            }
            Self::NoSetEpoch => {
                "The shuffle has the same seed in both epochs: set_epoch is not called, a resume counts the epochs from 0 again, or there is no shuffle."
            }
            Self::WrapsAround => {
                "Some ranks or workers have less data than the others, and start it again to fill the epoch."
            }
            Self::NoShuffle => "The shuffle is `none`.",
            Self::NoState => {
                "The run was resumed without the loader's state, so the data started again."
            }
            Self::SkippedTooFew => {
                "A resume skipped fewer batches than had been trained on, as when optimizer steps are taken for batches under gradient accumulation. Or a shard was read twice in a row."
            }
            Self::OtherOrder => {
                "A resume skipped batches in another order than the epoch had begun in, because the epoch's number or the shuffle's generator was not restored."
            }
            Self::SplitTwice => {
                "The data is split between the ranks twice, as when a framework shards a loader that is sharded already. Or a limit on steps happens to cut each epoch to that share."
            }
            Self::Limited => {
                "Each epoch is cut off: by a limit on its steps, by a second split between workers, or by drop_last in many workers. Or the logs are of only some ranks."
            }
            Self::SkipStaysOn => {
                "The batches that a resume skipped are skipped in each later epoch too."
            }
            Self::RestDropped => {
                "A resume dropped the rest of the epoch, skipped more batches than had been trained on, or lost what a shuffle buffer held."
            }
            Self::SameSubset => {
                "Every epoch takes the same part of the data: it starts again in the same order and is cut off at the same place, or the rest is never listed, is filtered out, or never reaches a rank."
            }
            Self::NeverListed => {
                "Some shards are never listed or never reach a rank or a worker, or a filter drops samples."
            }
            Self::CrowdedOut => "Repeated samples take their place.",
            Self::UnevenShares => {
                "The ranks' shares differ in size, as when shards do not divide evenly among them; or the job was killed or is still running."
            }
            Self::SmallBuffer => {
                "The data is read in storage order or through a small shuffle buffer or window. That is harmless only if it was shuffled when it was written."
            }
            Self::SameBlocks => {
                "Every epoch reads in the same order or the same blocks, and only a small buffer stirs it."
            }
        }
    }

    pub(super) fn cure(self, writer: Writer) -> String {
        let own = match writer {
            Writer::Feedline => self.for_feedline(),
            Writer::Energon => self.for_energon(),
            Writer::Stream => self.for_stream(),
            Writer::Sampler => None,
        };
        let flag = match self {
            _ if matches!(writer, Writer::Feedline) => "",
            Self::SameStream | Self::SharedRank | Self::UnsplitWorkers => {
                " If each sample is meant to come several times in a row, give `--intended copies`."
            }
            Self::SeedPerRank | Self::NotSplit | Self::Replacement | Self::WrapsAround => {
                " If samples are meant to be drawn with replacement, give `--intended replacement`."
            }
            _ => "",
        };
        String::from(own.unwrap_or(self.for_sampler())) + flag
    }

    /// Also the cure for any other loader that has none of its own.
    fn for_sampler(self) -> &'static str {
        match self {
            Self::SharedRank => {
                "Give the sampler `dist.get_rank()` and `dist.get_world_size()`, and not `LOCAL_RANK`."
            }
            Self::EpochOnSomeRanks => {
                "Call `set_epoch(epoch)` on every rank, outside any `if rank == 0`."
            }
            Self::StorageOrder => {
                "Pass `shuffle=True` to the DataLoader or its sampler, and call `set_epoch(epoch)` on a sampler or a stream before each epoch."
            }
            Self::Varying => "If that is not meant, compare `len(loader)` in each epoch.",
            Self::SameStream | Self::NotSplit => {
                "Pass `sampler=DistributedSampler(dataset)` to the DataLoader, after `init_process_group`. Split an iterable dataset by rank."
            }
            Self::OneSeed => {
                "Give each rank's sampler its own generator: `generator=torch.Generator().manual_seed(seed + rank)`."
            }
            Self::OneRanksState => {
                "Save each rank's `loader.state_dict()` under its own name, and load it on that rank."
            }
            Self::SeedPerRank => {
                "Give `DistributedSampler(dataset, seed=...)`, or the shuffle of the shards, the same seed on every rank. Add the rank only to the seeds of augmentation and dropout."
            }
            Self::Replacement => {
                "Sample with `replacement=False`, and slice an iterable dataset by `torch.utils.data.get_worker_info()`."
            }
            Self::UnsplitWorkers => {
                "In `__iter__`, keep `samples[info.id::info.num_workers]`, with `info = torch.utils.data.get_worker_info()`."
            }
            Self::NoSetEpoch | Self::NoShuffle => {
                "Call `sampler.set_epoch(epoch)`, or `dataset.set_epoch(epoch)` for a stream, before each epoch, with the epoch's true number after a resume."
            }
            Self::NoState => {
                "Save the loader's `state_dict()` with the model, and call `load_state_dict` on a resume; in place of a plain DataLoader, use torchdata's `StatefulDataLoader`. Set the epoch before the iterator is made."
            }
            Self::SkippedTooFew => {
                "Skip `optimizer_steps * accumulation_steps % len(loader)` batches, or restore a `StatefulDataLoader`."
            }
            Self::OtherOrder => {
                "Call `set_epoch(epoch)` with the saved epoch before the iterator is made, on the loader that is then iterated. Seed the shuffle from the epoch, not from the global generator."
            }
            Self::SplitTwice => {
                "Split once: drop your own split by rank, or do not pass the loader to `accelerator.prepare`. Otherwise look for `with_epoch` or `limit_train_batches`."
            }
            Self::Limited => {
                "Compare `len(loader)`, `limit_train_batches` and any `break` with the dataset's size over the global batch."
            }
            Self::SkipStaysOn => {
                "Use the loader from `skip_first_batches`, or the saved offset, only for the epoch that was interrupted."
            }
            Self::RestDropped => {
                "Save the epoch and the batches done in it. Resume in that same epoch, and skip exactly those."
            }
            Self::SameSubset => {
                "Shuffle anew before the cut (`set_epoch(epoch)`), or keep one iterator across the epochs. Check that all the data is listed."
            }
            Self::NeverListed => {
                "Compare the list of shards with the dataset, and check that it divides among all ranks and workers."
            }
            Self::WrapsAround => {
                "Give all ranks and workers equally many samples, or end the epoch with the shortest."
            }
            Self::CrowdedOut | Self::SameTail => "Cure the finding above.",
            Self::UnevenShares => {
                "Give every rank the same number of steps: split by sample, or wrap the loop in `torch.distributed.algorithms.Join`."
            }
            Self::SmallBuffer => {
                "Shuffle the indices of all samples, as `DistributedSampler` does. For a stream, enlarge the buffer and read many shards at once."
            }
            Self::SameBlocks => "Shuffle the shards anew in each epoch, and enlarge the buffer.",
        }
    }

    fn for_stream(self) -> Option<&'static str> {
        Some(match self {
            Self::SameStream | Self::NotSplit => {
                "Split by rank: `nodesplitter=wds.split_by_node` in WebDataset, or `split_dataset_by_node(dataset, rank, world_size)` in datasets."
            }
            Self::SeedPerRank => {
                "Split the shards between the ranks before shuffling them, or shuffle them with one seed on all ranks. In WebDataset, set `resampled=False` and `nodesplitter=wds.split_by_node`."
            }
            Self::Replacement => {
                "In WebDataset, set `resampled=False` and `workersplitter=wds.split_by_worker`."
            }
            Self::UnsplitWorkers => {
                "Split by worker: `wds.split_by_worker` in WebDataset, or a slice by `torch.utils.data.get_worker_info()`."
            }
            Self::StorageOrder => {
                "Shuffle the shards and the samples, with a seed that changes with the epoch: `shardshuffle=` and `.shuffle(n)` in WebDataset, or `.shuffle()` and `set_epoch(epoch)` in datasets."
            }
            Self::NoSetEpoch => {
                "Add the epoch to the shuffle's seed: `dataset.set_epoch(epoch)` in datasets. In WebDataset, use `.shuffle(n)` with no fixed `seed`."
            }
            Self::Limited => {
                "Compare `with_epoch(n)`, `take(n)` or the limit on steps with the dataset's size. `with_epoch` counts for each worker."
            }
            Self::UnevenShares => {
                "Make the number of shards a multiple of ranks times workers, with equal sizes."
            }
            Self::SmallBuffer => {
                "Enlarge `n` in `.shuffle(n)`, and shuffle the shards too (`shardshuffle=` in WebDataset)."
            }
            _ => return None,
        })
    }

    fn for_energon(self) -> Option<&'static str> {
        Some(match self {
            Self::SameStream | Self::SharedRank | Self::NotSplit | Self::SeedPerRank => {
                "Pass `WorkerConfig(rank=dist.get_rank(), world_size=dist.get_world_size(), ...)`, or call `WorkerConfig.default_worker_config()` after `init_process_group`."
            }
            Self::OneRanksState
            | Self::NoState
            | Self::SkippedTooFew
            | Self::OtherOrder
            | Self::RestDropped => {
                "Use `get_savable_loader`, save `loader.save_state_rank()` on every rank, and give each rank its own in `loader.restore_state_rank(state)`."
            }
            Self::Replacement | Self::UnsplitWorkers => {
                "Set `shuffle_over_epochs_multiplier=1`, and list each shard once in the split."
            }
            Self::NoSetEpoch | Self::StorageOrder | Self::SmallBuffer | Self::SameBlocks => {
                "In `get_train_dataset`, raise `shuffle_buffer_size` and lower `max_samples_per_sequence`."
            }
            _ => return None,
        })
    }

    fn for_feedline(self) -> Option<&'static str> {
        Some(match self {
            Self::SameStream
            | Self::SharedRank
            | Self::NotSplit
            | Self::SeedPerRank
            | Self::OneRanksState => {
                "Give each process its own `--rank` of the same `--ranks`, or leave both to the launcher."
            }
            Self::NoState | Self::SkippedTooFew | Self::OtherOrder => {
                "Resume with `--resume`, or `load_state_dict`, from the checkpoint that was saved with the model."
            }
            Self::NoSetEpoch
            | Self::NoShuffle
            | Self::StorageOrder
            | Self::SmallBuffer
            | Self::SameBlocks => {
                "Use `--shuffle full`, or `window` for data that is remote or compressed."
            }
            Self::UnevenShares => {
                "Give every rank the same `--steps` or `--epochs`. If the job was stopped, resume it and audit all its logs together."
            }
            _ => return None,
        })
    }
}
