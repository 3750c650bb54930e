//! The formats and the ops that a [`Spec`](crate::Spec) can name.

use std::fmt;
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_criteo::ClickLogs;
use feedline_formats::{
    Arrow, Format, Images, JsonLines, Megatron, Parquet, Shards, Tar, TfRecord, Tfds, Tokens,
};
use feedline_ops::{Call, Op, Ops};

use crate::spec::value::SourceSpec;

type Factory = Arc<dyn Fn(&SourceSpec) -> Result<Arc<dyn Format>> + Send + Sync>;

/// Formats and ops by name. The default has the built-in ones, and any crate can add its own.
#[derive(Clone)]
#[must_use]
pub struct Registry {
    formats: Vec<Factory>,
    pub(crate) ops: Ops,
}

impl Default for Registry {
    fn default() -> Self {
        let registry = Self { formats: Vec::new(), ops: Ops::default() }
            .format(|_| Ok(Tar::default()))
            .format(|_| Ok(Parquet))
            .format(|_| Ok(Arrow))
            .format(|_| Ok(JsonLines::default()))
            .format(|_| Ok(Tfds::default()))
            .format(|_| Ok(TfRecord::default()))
            .format(|_| Ok(Megatron::default()))
            .format(|source| Tokens::new(source.dtype.as_deref()));
        #[cfg(feature = "mds")]
        let registry = registry.format(|_| Ok(feedline_formats::Mds::default()));
        registry
            .format(|source| ClickLogs::new(source.max_ind_range.unwrap_or(0)))
            .format(|_| Ok(Images::default()))
    }
}

impl Registry {
    /// Adds a format, which `make` sets up for a source. It is found by its files' endings, or by
    /// its name.
    pub fn format<F: Format>(
        mut self,
        make: impl Fn(&SourceSpec) -> Result<F> + Send + Sync + 'static,
    ) -> Self {
        self.formats.push(Arc::new(move |source| Ok(Arc::new(make(source)?))));
        self
    }

    /// Adds the op `name`, which `make` sets up from its arguments.
    pub fn op<O: Op>(
        self,
        name: &str,
        make: impl Fn(&Call) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        Self { ops: self.ops.with(name, make), ..self }
    }

    /// The files of `source`, to be opened or indexed.
    pub fn shards<'a>(&self, source: &SourceSpec) -> Result<Shards<'a>> {
        if source.dtype.is_some() && source.format.as_deref() != Some("tokens") {
            return Err(Error::new("dtype is only for the format tokens").cure(
                "for files of raw tokens, give that as `format`; otherwise leave dtype out",
            ));
        }
        let mut formats =
            self.formats.iter().map(|make| make(source)).collect::<Result<Vec<_>>>()?;
        if let Some(name) = &source.format {
            let Some(at) = formats.iter().rposition(|format| format.name() == name) else {
                let names: Vec<&str> = formats.iter().map(|format| format.name()).collect();
                return Err(Error::new(format!("there is no format {name}"))
                    .cure(format!("the formats are: {}", names.join(", "))));
            };
            formats = vec![formats.swap_remove(at)];
        } else if source.chunk.is_some() {
            // Raw tokens have the endings of click logs, whose errors would mislead.
            formats.retain(|format| format.name() != "criteo");
        }
        let is_megatron = source.format.as_deref().is_none_or(|name| name == "megatron");
        let paths = source.paths.iter().map(|path| {
            let index = is_megatron.then(|| Megatron::index_of_prefix(path)).flatten();
            index.unwrap_or_else(|| path.clone())
        });
        let mut shards = Shards::new(paths.collect::<Vec<_>>()).any_format(formats);
        let chunks = source.chunks().map_err(|(key, problem)| Error::new(problem).context(key))?;
        if let Some(chunks) = chunks {
            shards = shards.chunks(chunks);
        }
        Ok(match &source.split {
            Some(split) => shards.split(split),
            None => shards,
        })
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("ops", &self.ops).finish_non_exhaustive()
    }
}
