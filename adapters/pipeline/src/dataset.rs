//! One source's examples by number, for a loader that has an order of its own.

use std::fmt;
use std::sync::Arc;

use feedline_core::{Error, Result, SampleId, SampleRng};
use feedline_formats::FileSet;
use feedline_loader::{Example, Request, Source};

use crate::decoder::Decoder;
use crate::open::{Options, open_cache, open_files};
use crate::spec::value::Spec;

/// A source's decoded examples, after its ops. [`Config::dataset`](crate::Config::dataset) opens one.
///
/// Each example is a read of its own. In a large set that is compressed or stored in groups of
/// rows, that decodes all before it in its group.
pub struct Dataset {
    files: Arc<FileSet>,
    decoder: Decoder,
    samples: u64,
    seed: u64,
}

impl Dataset {
    pub(crate) fn open(spec: &Spec, options: &Options) -> Result<Self> {
        spec.check()?;
        if options.map.is_some() || options.examples.is_some() {
            return Err(Error::new("a dataset takes no map, and no examples of a program's own")
                .cure("apply the map to what `get` returns"));
        }
        let source = match &spec.sources[..] {
            [source] if source.require.is_empty() && spec.packed().is_empty() => source,
            _ => {
                return Err(Error::new(
                    "a dataset is one source, with no `require` and no packing",
                ));
            }
        };
        let options = &Options { decode: true, ..options.clone() };
        let (files, pp) = open_files(spec, source, options, open_cache(spec)?)?;
        let decoder = Decoder::new(spec, source, &files, pp.as_ref(), options.wishes());
        Ok(Self { samples: files.info().samples(), files, decoder, seed: spec.seed })
    }

    /// The number of examples.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// Example number `index`, as a loader gives it in `epoch`.
    pub fn get(&self, index: u64, epoch: u64) -> Result<Example> {
        if index >= self.samples {
            return Err(Error::new(format!("there is no sample {index} among {}", self.samples)));
        }
        let mut samples = Vec::new();
        self.files.read(&mut Request::new(&[index]), &mut samples)?;
        let rng = &mut SampleRng::new(self.seed, SampleId { source: 0, epoch, index }, 0);
        self.decoder.run(&samples[0], rng).map(|record| record.fields).map_err(|error| {
            let mut key = String::new();
            self.files.key(index, &samples[0], &mut key);
            error.context(format!("sample {key}"))
        })
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset").field("samples", &self.samples).finish_non_exhaustive()
    }
}
