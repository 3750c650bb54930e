//! A program's own code in a pipeline that a [`Spec`](crate::Spec) describes: its examples, and a map.

use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result, SampleRng};
use feedline_loader::{Example, Info, Pipeline, Request, Source};
use feedline_ops::Pp;

use crate::record::Record;
use crate::spec::value::SourceSpec;

type Load = dyn Fn(u64, &mut SampleRng) -> Result<Example> + Send + Sync;

/// Examples that a function gives by number.
#[derive(Clone)]
pub(crate) struct OwnExamples {
    pub(crate) count: u64,
    pub(crate) load: Arc<Load>,
}

impl Source for OwnExamples {
    type Sample = u64;

    fn info(&self) -> Info {
        Info::new(self.count, Fingerprint::new())
    }

    // Loading is left to a stage, so that `skip_errors` covers it.
    fn read(&self, request: &mut Request<'_>, out: &mut Vec<u64>) -> Result<()> {
        out.extend(request.indices());
        Ok(())
    }
}

impl OwnExamples {
    /// The decoded records, with the same random numbers as files of these examples would have.
    pub(crate) fn records(
        &self,
        source: &SourceSpec,
        pp: Option<Arc<Pp>>,
    ) -> Result<Pipeline<Record>> {
        let SourceSpec { name, paths, weight, pp: ops, pack, shuffle, block, .. } = source.clone();
        if *source
            != (SourceSpec {
                name,
                weight,
                pp: ops,
                pack,
                shuffle,
                block,
                ..SourceSpec::new(paths)
            })
        {
            return Err(Error::new(
                "the data is not files, so keys such as format, split and chunk do not apply",
            ));
        }
        let load = Arc::clone(&self.load);
        Ok(Pipeline::new(self.clone()).try_map_as("decode", move |index, rng| {
            let mut fields = load(index, &mut rng.clone())?;
            pp.iter().try_for_each(|pp| pp.apply(&mut fields, rng))?;
            Ok::<_, Error>(Record { fields, ..Record::default() })
        }))
    }
}

type Map = dyn Fn(Example, &mut SampleRng) -> Result<Option<Example>> + Send + Sync;

/// A stage after the ops.
#[derive(Clone)]
pub(crate) struct OwnMap {
    pub(crate) map: Arc<Map>,
    /// Whether `map` may give `None`.
    pub(crate) filters: bool,
}

impl OwnMap {
    pub(crate) fn after(&self, records: Pipeline<Record>) -> Pipeline<Record> {
        let map = Arc::clone(&self.map);
        let apply = move |Record { stored, fields, crc32 }, rng: &mut SampleRng| {
            Ok(map(fields, rng)?.map(|fields| Record { stored, fields, crc32 }))
        };
        match self.filters {
            true => records.try_filter_map(apply),
            false => records
                .try_map(move |record, rng| apply(record, rng).map(Option::unwrap_or_default)),
        }
    }
}
