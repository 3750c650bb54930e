//! The parts that simulated loaders are made of.

use feedline_core::{Fingerprint, SampleRng};

/// One rank's batches, step by step, each with the loop's epoch. An empty one is not logged.
pub(crate) type Batches = Vec<(usize, Vec<u32>)>;
/// Every rank's batches.
pub(crate) type Run = Vec<Batches>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) seed: u64,
    pub(crate) samples: usize,
    pub(crate) ranks: usize,
    pub(crate) batch: usize,
    pub(crate) epochs: usize,
}

impl Setup {
    /// 1 to 32 ranks, 1 to 7 epochs of at least 12 steps, and 500 to 13,000 samples.
    pub(crate) fn random(seed: u64, least_ranks: usize, least_epochs: usize) -> Self {
        let mut rng = SampleRng::keyed(Fingerprint::new().word(seed));
        let mut pick = |choices: &[usize]| choices[rng.below(choices.len() as u64) as usize];
        let ranks = pick(&[1, 2, 2, 3, 4, 4, 6, 8, 16, 32]).max(least_ranks);
        let batch = pick(&[1, 4, 8, 16, 32]);
        let epochs = pick(&[1, 2, 3, 3, 4, 7]).max(least_epochs);
        let global = ranks * batch;
        let steps = pick(&[12, 20, 31, 50, 64, 150]).min(12_000 / global).max(12);
        let samples = (steps * global).max(500).max(60 * ranks) + rng.below(global as u64) as usize;
        Self { seed, samples, ranks, batch, epochs }
    }

    pub(crate) fn rng(&self, a: usize, b: usize) -> SampleRng {
        SampleRng::keyed(Fingerprint::new().word(self.seed).word(a as u64).word(b as u64))
    }

    /// A number in `range`, the same for each `topic`.
    pub(crate) fn pick(&self, topic: usize, range: std::ops::RangeInclusive<usize>) -> usize {
        let choices = (range.end() - range.start() + 1) as u64;
        range.start() + self.rng(usize::MAX, topic).below(choices) as usize
    }

    pub(crate) fn shuffled<T>(&self, mut items: Vec<T>, a: usize, b: usize) -> Vec<T> {
        let mut rng = self.rng(a, b);
        (1..items.len()).for_each(|at| items.swap(at, rng.below(at as u64 + 1) as usize));
        items
    }

    pub(crate) fn all(&self) -> Vec<u32> {
        (0..self.samples as u32).collect()
    }

    /// PyTorch's DistributedSampler: padded with its first samples, and dealt out in turn.
    pub(crate) fn deal(&self, order: &[u32], rank: usize) -> Vec<u32> {
        let padded = order.iter().cycle().take(order.len().next_multiple_of(self.ranks));
        padded.skip(rank).step_by(self.ranks).copied().collect()
    }

    pub(crate) fn sampler(&self, rank: usize, epoch: usize) -> Vec<u32> {
        self.deal(&self.shuffled(self.all(), epoch, 0), rank)
    }

    pub(crate) fn batched(&self, epoch: usize, samples: &[u32]) -> Batches {
        samples.chunks(self.batch).map(|batch| (epoch, batch.to_vec())).collect()
    }

    /// An endless stream, of which the loop takes an epoch's steps at a time.
    pub(crate) fn streamed(&self, samples: &[u32]) -> Batches {
        let batches = samples.chunks(self.batch).enumerate();
        batches.map(|(step, batch)| (step / self.steps(), batch.to_vec())).collect()
    }

    pub(crate) fn each_rank(&self, batches: impl Fn(usize) -> Batches) -> Run {
        (0..self.ranks).map(batches).collect()
    }

    pub(crate) fn each_epoch(&self, order: impl Fn(usize, usize) -> Vec<u32>) -> Run {
        self.each_rank(|rank| {
            (0..self.epochs).flat_map(|epoch| self.batched(epoch, &order(rank, epoch))).collect()
        })
    }

    /// WebDataset's shuffle buffer.
    pub(crate) fn buffered(&self, input: Vec<u32>, size: usize, a: usize, b: usize) -> Vec<u32> {
        let (mut rng, mut buffer, mut output) = (self.rng(a + 1000, b), Vec::new(), Vec::new());
        let mut input = input.into_iter();
        loop {
            buffer.extend(input.by_ref().take(size.max(1) - buffer.len()));
            if buffer.is_empty() {
                return output;
            }
            output.push(buffer.swap_remove(rng.below(buffer.len() as u64) as usize));
        }
    }

    pub(crate) fn share(&self) -> usize {
        self.samples / self.ranks
    }

    /// The steps of an epoch.
    pub(crate) fn steps(&self) -> usize {
        self.samples.div_ceil(self.ranks).div_ceil(self.batch)
    }

    pub(crate) fn own(&self, rank: usize) -> Vec<u32> {
        self.all()[rank * self.share()..][..self.share()].to_vec()
    }

    /// The same set-up, with a dataset of `each` equal shards for every rank.
    pub(crate) fn sharded(&self, each: usize) -> Self {
        Self { samples: self.share() / each * each * self.ranks, ..*self }
    }

    /// The rank's `each` shards, in the order that the seeds `a` and `b` give.
    pub(crate) fn shards(&self, each: usize, rank: usize, a: usize, b: usize) -> Vec<u32> {
        let all = self.all();
        let shards = all.chunks(self.share() / each).take(each * self.ranks).collect();
        self.shuffled(shards, a, b)[rank * each..][..each].concat()
    }

    /// The step within its epoch at which a run is resumed: from a quarter to three quarters in.
    pub(crate) fn stop(&self) -> usize {
        self.steps() * self.pick(1, 25..=70) / 100 + 1
    }

    /// A run that is stopped within `epoch`, which then goes on with the `rest` that the rank gives.
    pub(crate) fn resumed(&self, epoch: usize, rest: impl Fn(usize) -> Vec<u32>) -> Run {
        self.each_epoch(|rank, number| {
            let order = self.sampler(rank, number);
            if number == epoch {
                [&order[..self.stop() * self.batch], &rest(rank)].concat()
            } else {
                order
            }
        })
    }

    /// The rank's samples of `epoch` after `steps` batches.
    pub(crate) fn after(&self, rank: usize, epoch: usize, steps: usize) -> Vec<u32> {
        self.sampler(rank, epoch).into_iter().skip(steps * self.batch).collect()
    }

    pub(crate) fn workers(&self, order: impl Fn(usize, usize, usize) -> Vec<u32>) -> Run {
        let workers = self.pick(2, 2..=4);
        let epoch = |rank, epoch| {
            let all: Vec<_> =
                (0..workers).map(|it| self.batched(epoch, &order(rank, epoch, it))).collect();
            (0..all[0].len() * workers).map(move |turn| all[turn % workers][turn / workers].clone())
        };
        self.each_rank(|rank| (0..self.epochs).flat_map(|number| epoch(rank, number)).collect())
    }

    /// A weighted sampler, whose first tenth of the samples has half of the weight.
    pub(crate) fn weighted(&self, a: usize, b: usize) -> Vec<u32> {
        let (mut rng, samples) = (self.rng(a, b), self.samples as u64);
        let mut draw =
            |_| if rng.below(2) == 0 { rng.below(samples / 10) } else { rng.below(samples) };
        (0..self.share()).map(|it| draw(it) as u32).collect()
    }

    /// Repeated augmentation: each sample several times in a row, up to the epoch's usual length.
    pub(crate) fn copies(&self, rank: usize, epoch: usize) -> Vec<u32> {
        let order = self.shuffled(self.all(), epoch, 0).into_iter();
        let copies = order.flat_map(|key| std::iter::repeat_n(key, self.pick(3, 2..=4)));
        self.deal(&copies.take(self.samples).collect::<Vec<_>>(), rank)
    }
}
