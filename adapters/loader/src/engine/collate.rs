//! Gathering a step's rows, collating them, and handing the batch to the loader.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::SyncSender;

use feedline_core::{Result, SampleId};

use super::runtime::Runtime;
use super::sources::Sources;
use super::tally::Tally;
use crate::batch::Buffers;
use crate::panics::catch_panic;
use crate::plan::Plan;
use crate::{Arrays, Footprint, Lease, Recycler, Rows};

/// Starts to make a step. Steps are requested in order.
pub(crate) type Engine<B> = Box<dyn Fn(u64, Reply<B>) + Send>;
pub(super) type Reply<B> = SyncSender<Result<Finished<B>>>;
pub(super) type CollateFn<T, B> = Arc<dyn Fn(&mut Rows<'_, T>, &mut B) -> Result<()> + Send + Sync>;
/// Shows that a batch is [`Arrays`], which can be measured, and filled by a columnar source.
pub(super) type AsArrays<B> = fn(&mut B) -> &mut Arrays;

pub(crate) struct Finished<B: Default> {
    pub(crate) buffers: Lease<Buffers<B>>,
    /// The size of the batch, if that is known.
    pub(crate) bytes: Option<u64>,
    pub(crate) tally: Tally,
}

/// A step's rows as they are gathered.
pub(super) struct Draft<T, B: Default> {
    pub(super) buffers: Lease<Buffers<B>>,
    pub(super) samples: Vec<T>,
    pub(super) tally: Tally,
}

impl<T, B: Default> Draft<T, B> {
    pub(super) fn new(plan: &Plan, step: u64, mut buffers: Lease<Buffers<B>>) -> Self {
        buffers.contents.clear();
        buffers.contents.rows = plan.local_rows(step);
        Self { buffers, samples: Vec::new(), tally: Tally::default() }
    }

    pub(super) fn push(&mut self, id: SampleId, key: Option<&str>, sample: T) {
        let contents = &mut self.buffers.contents;
        contents.ids.push(id);
        if let Some(key) = key {
            contents.keys.push_with(|text| text.push_str(key));
        }
        self.samples.push(sample);
    }

    pub(super) fn end_row(&mut self) {
        let contents = &mut self.buffers.contents;
        contents.ends.push(contents.ids.len());
    }

    /// Adds the rows of the next lanes.
    pub(super) fn append(&mut self, next: Self) {
        self.buffers.contents.append(&next.buffers.contents);
        self.samples.extend(next.samples);
        self.tally.append(next.tally);
    }
}

pub(super) struct Collator<T, B> {
    pub(super) sources: Arc<Sources<T>>,
    pub(super) collate: CollateFn<T, B>,
    pub(super) as_arrays: Option<AsArrays<B>>,
    pub(super) recycler: Recycler<Buffers<B>>,
}

impl<T: Send + 'static, B: Default> Collator<T, B> {
    pub(super) fn draft(&self, step: u64) -> Draft<T, B> {
        Draft::new(&self.sources.runtime.plan, step, self.recycler.take())
    }

    /// Moves the samples of `draft` into its batch.
    pub(super) fn collate(&self, step: u64, mut draft: Draft<T, B>) -> Result<Draft<T, B>> {
        let Runtime { plan, context, .. } = &*self.sources.runtime;
        let needs_template = draft.samples.is_empty() && self.as_arrays.is_some();
        let Buffers { data, contents } = &mut *draft.buffers;
        if let Some(ops) = &self.sources.document_ops {
            draft.tally.count_documents(plan, ops, &contents.ids, &draft.samples);
        }
        let mut rows = Rows {
            contents,
            samples: std::mem::take(&mut draft.samples),
            template: if needs_template { self.sources.first_kept()? } else { None },
            masked: !plan.settings.is_endless(),
            packed: plan.packs(),
            truncated: &mut draft.tally.truncated,
        };
        let collate = move || (self.collate)(&mut rows, data);
        let collated = context.counters.time("collate", || catch_panic(collate)).flatten();
        collated.map_err(|error| error.context(format!("step {step}")))?;
        Ok(draft)
    }

    pub(super) fn deliver(&self, reply: &Reply<B>, collated: Result<Draft<T, B>>) {
        let plan = &self.sources.runtime.plan;
        let finished = collated.map(|Draft { mut buffers, mut tally, .. }| {
            let Buffers { data, contents } = &mut *buffers;
            let arrays = self.as_arrays.map(|arrays| &*arrays(data));
            if let (Some(arrays), None, Some(_)) =
                (arrays, &plan.settings.packing, plan.row_cells())
            {
                tally.count_rows(plan, contents, arrays);
            }
            let bytes = arrays.map(|arrays| arrays.footprint() as u64);
            Finished { buffers, bytes, tally }
        });
        let ready = self.sources.runtime.context.counters.ready.fetch_add(1, Relaxed) + 1;
        tracing::info!(counter.ready_batches = ready);
        // The loader may be gone.
        let _ = reply.send(finished);
    }
}
