//! A filter or a map, after another node.

use std::sync::Arc;

use feedline_core::{Error, Result, SampleId};

use super::chunk::{Chunk, Context, Deferred, Node, Outcome, Read, Rejection};
use crate::panics::catch_panic;
use crate::source::ReadState;

/// `apply` is given the seed and the sample's id, and returns `None` to filter the sample out.
pub(crate) struct StageNode<T, F> {
    pub(crate) before: Arc<dyn Node<T>>,
    pub(crate) name: &'static str,
    pub(crate) apply: Arc<F>,
}

impl<T: Send + 'static, U, F> Node<U> for StageNode<T, F>
where
    F: Fn(T, u64, SampleId) -> Result<Option<U>> + Send + Sync + 'static,
{
    fn read(&self, read: Read<'_>, state: &mut ReadState) -> Vec<Deferred<U>> {
        let add_stage = |Deferred { len, run }| {
            let (name, apply) = (self.name, Arc::clone(&self.apply));
            let run = move |context: &Context| {
                let chunk = run(context);
                context.counters.time(name, || run_stage(context, chunk, &*apply))
            };
            Deferred { len, run: Box::new(run) }
        };
        self.before.read(read, state).into_iter().map(add_stage).collect()
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        self.before.find(key)
    }

    fn will_read(&self, indices: &[u64]) {
        self.before.will_read(indices);
    }
}

fn run_stage<T, U>(
    context: &Context,
    Chunk { ids, asked, keys, outcomes }: Chunk<T>,
    apply: impl Fn(T, u64, SampleId) -> Result<Option<U>>,
) -> Chunk<U> {
    let one = |(at, outcome): (usize, Outcome<T>)| {
        let sample = outcome?;
        let named = |error: Error| error.context(format!("sample {}", keys.get(at)));
        let fatal = |error| Rejection::Fatal(named(error));
        context.cancel.still_wanted().map_err(fatal)?;
        let applied = catch_panic(|| apply(sample, context.seed, ids[at])).map_err(fatal)?;
        applied.map_err(|error| Rejection::Failed(named(error)))?.ok_or(Rejection::Filtered)
    };
    let outcomes = outcomes.into_iter().enumerate().map(one).collect();
    Chunk { ids, asked, keys, outcomes }
}
