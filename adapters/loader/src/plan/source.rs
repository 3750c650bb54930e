//! One source of a run, with its order.

use feedline_core::lane::Packer;
use feedline_core::{Error, Layout, Order, Result, Shuffle};

use super::{Settings, SourceConfig};

/// Samples are read and mapped about this many bytes at a time, which stay in a core's cache.
const CHUNK_BYTES: u64 = 256 << 10;
const MAX_CHUNK: u64 = 256;
const SHARED_STREAM_BYTES: u64 = 64 << 20;

/// A source with its order.
pub(crate) struct PlannedSource {
    pub(crate) config: SourceConfig,
    pub(crate) order: Order,
    /// Its place among the pipeline's sources that are open.
    pub(crate) node: usize,
    pub(crate) packer: Option<Packer>,
    /// Whether its lanes would read whole epochs ahead, unless they are held back.
    pub(crate) small: bool,
}

impl PlannedSource {
    pub(super) fn new(
        config: SourceConfig,
        node: usize,
        layout: Layout,
        settings: &Settings,
    ) -> Result<Self> {
        let info = &config.info;
        let shuffle = match settings.eval || config.stream {
            true => Shuffle::None,
            false => config.shuffle.unwrap_or(info.default_shuffle()),
        };
        if shuffle == Shuffle::Full && info.sequential {
            let message = match info.groups {
                Some(_) => {
                    "a full shuffle needs data that can seek or fits in memory, and this is large, and compressed or stored in groups of rows"
                }
                None => "a full shuffle needs data that can seek, and this is compressed",
            };
            return Err(Error::new(format!("{}: {message}", config.title())).cure(
                "use the window shuffle, or store the samples uncompressed, one after the other",
            ));
        }
        // A host with no examples of its own still takes the steps, all padding.
        if info.samples() == 0 && settings.host_samples.is_none() {
            return Err(Error::new(format!("{} has no samples", config.title())));
        }
        let samples = info.samples().max(1);
        let mut order = Order::builder(samples, layout).seed(settings.seed).source(config.number);
        order = order.shuffle(shuffle).bytes(info.bytes());
        if let Some(block) = config.block {
            order = order.block(block);
        }
        if info.sequential && shuffle == Shuffle::Window {
            order = match (&info.groups, info.parts()) {
                (Some((groups, _)), _) if settings.began_in_version_1() => {
                    order.whole_files(groups.to_vec())
                }
                (Some((groups, most)), _) => order.whole_files(groups.to_vec()).max_readers(*most),
                (None, []) => order.whole_files([samples]),
                (None, parts) => order.whole_files(parts.iter().map(|part| part.1)),
            };
        }
        let packer = packer(&config, settings)?.filter(|_| !settings.eval || settings.packs_eval());
        Ok(Self { order: order.build()?, config, node, packer, small: false })
    }

    /// Its packer, if other sources may have that one too.
    pub(crate) fn shared_packer(&self) -> Option<&Packer> {
        self.packer.as_ref().filter(|_| self.config.pack_alone.is_none())
    }

    /// What a sequential source should keep for lanes that read the same stream. `lanes` is the
    /// number of those that this rank runs.
    pub(crate) fn shared_bytes(&self, lanes: usize) -> u64 {
        let (order, team) = (&self.order, self.order.team_size());
        match order.shuffle() {
            _ if !self.config.info.sequential => 0,
            Shuffle::None if lanes > 1 => SHARED_STREAM_BYTES,
            // Lanes drift apart, so some are a window ahead of the others.
            Shuffle::Window if team > 1 => (order.window_samples() * 9 / 4)
                .saturating_mul(self.mean_bytes())
                .saturating_mul(lanes.div_ceil(team) as u64)
                .max(SHARED_STREAM_BYTES),
            _ => 0,
        }
    }

    /// The samples in a chunk.
    pub(crate) fn chunk(&self) -> usize {
        (CHUNK_BYTES / self.mean_bytes()).clamp(1, MAX_CHUNK) as usize
    }

    /// A sample's mean size as stored, or 1 if the source does not say.
    pub(crate) fn mean_bytes(&self) -> u64 {
        (self.config.info.bytes() / self.order.samples()).max(1)
    }

    /// How many samples in a row may be dropped before the source counts as keeping nothing.
    pub(crate) fn max_dropped(&self) -> u64 {
        self.order.samples().saturating_mul(32).min(1_000_000)
    }
}

/// The source's packer, if it has one. All the rows of a batch must have one shape.
fn packer(config: &SourceConfig, settings: &Settings) -> Result<Option<Packer>> {
    let (title, own) = (config.title(), config.info.row_tokens());
    let unequal = |length: usize, others: String| {
        Error::new(format!("{title} has rows of {length} tokens, but {others}"))
            .cure("give all rows one length")
    };
    let Some(packing) = &settings.packing else {
        if config.pack_alone.is_some() {
            return Err(Error::new(format!("{title} is to be packed alone, but no row is packed"))
                .cure("make the batches with `batch_packed`"));
        }
        let mut rows = settings.sources.iter().filter_map(|it| Some((it, it.info.row_tokens()?)));
        return match own.zip(rows.next()) {
            Some((own, (other, length))) if own != length => {
                Err(unequal(own, format!("{} has rows of {length}", other.title())))
            }
            _ => Ok(None),
        };
    };
    let packer = packing.packer(config.pack_mode(packing).unwrap_or_default())?;
    match own {
        None => Ok(Some(packer)),
        Some(own) if packing.names == ["tokens"] && packing.lengths == [own] => Ok(None),
        Some(own) => Err(unequal(own, format!("the packed rows are {}", packing.table()))),
    }
}
