//! One source of a run, with its order.

use feedline_core::{Error, Layout, Order, Result, Shuffle};

use crate::batches::Settings;
use crate::pipeline::Spec;

/// Samples are read and mapped about this many bytes at a time, which stay in a core's cache.
const CHUNK_BYTES: u64 = 256 << 10;
const MOST_CHUNK: u64 = 256;

/// A source with its order.
pub(crate) struct Planned {
    pub(crate) spec: Spec,
    pub(crate) order: Order,
    /// Whether its lanes would read whole epochs ahead, unless they are held back.
    pub(crate) small: bool,
}

impl Planned {
    pub(super) fn new(spec: Spec, seed: u64, layout: Layout, settings: &Settings) -> Result<Self> {
        let info = &spec.info;
        let shuffle = match settings.eval || spec.stream {
            true => Shuffle::None,
            false => spec.shuffle.unwrap_or(info.default_shuffle()),
        };
        if shuffle == Shuffle::Full && info.is_sequential() {
            let message = "a full shuffle needs data that can seek, and this is compressed";
            return Err(Error::new(format!("{}: {message}", spec.title()))
                .cure("use the window shuffle, or decompress the files"));
        }
        // A host with no examples of its own still takes the steps, all padding.
        if info.samples() == 0 && settings.host_samples.is_none() {
            return Err(Error::new(format!("{} has no samples", spec.title())));
        }
        let samples = info.samples().max(1);
        let mut order = Order::builder(samples, layout).seed(seed).source(spec.number);
        order = order.shuffle(shuffle).bytes(info.bytes());
        if let Some(block) = spec.block {
            order = order.block(block);
        }
        if info.is_sequential() && shuffle == Shuffle::Window {
            order = match info.parts() {
                [] => order.whole_files([samples]),
                parts => order.whole_files(parts.iter().map(|part| part.1)),
            };
        }
        Ok(Self { order: order.build()?, spec, small: false })
    }

    /// The samples in a chunk.
    pub(crate) fn chunk(&self) -> usize {
        (CHUNK_BYTES / self.mean_bytes()).clamp(1, MOST_CHUNK) as usize
    }

    /// The size of a window, or of a chunk where there are no windows.
    pub(crate) fn window_bytes(&self) -> u64 {
        match self.order.shuffle() {
            Shuffle::Window => self.order.window_samples().saturating_mul(self.mean_bytes()),
            _ => CHUNK_BYTES,
        }
    }

    fn mean_bytes(&self) -> u64 {
        (self.spec.info.bytes() / self.order.samples()).max(1)
    }

    /// How many samples in a row may be dropped before the source counts as keeping nothing.
    pub(crate) fn patience(&self) -> u64 {
        self.order.samples().saturating_mul(32).min(1_000_000)
    }
}

impl Spec {
    pub(crate) fn title(&self) -> String {
        self.name.as_ref().map_or("the source".into(), |name| format!("source {name}"))
    }

    pub(crate) fn selects(&self) -> bool {
        self.filters || self.skip_errors
    }
}
