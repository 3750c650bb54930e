//! Steps made by the lanes, of which each ordering thread runs a group.

use std::sync::Arc;

use antidote::Mutex;
use feedline_core::{Remainder, Result};

use super::collate::{Collator, Draft, Engine};
use super::lanes::Lanes;
use crate::Lease;

/// One group's rows of a step, and how many of them hold a sample.
type Part<T, B> = Result<(Draft<T, B>, usize)>;

pub(super) fn engine<T: Send + 'static, B: Default + Send + 'static>(
    lanes: Lanes<T>,
    collator: Arc<Collator<T, B>>,
) -> Engine<B> {
    let runtime = Arc::clone(&lanes.sources.runtime);
    let groups = lanes.split(runtime.ordering.len());
    let groups: Vec<_> = groups.map(|group| Arc::new(Mutex::new(Some(group)))).collect();
    Box::new(move |step, reply| {
        let parts = Arc::new(Mutex::new(Vec::from_iter(groups.iter().map(|_| None))));
        for (at, (group, queue)) in groups.iter().zip(&runtime.ordering).enumerate() {
            let (collator, group) = (Arc::clone(&collator), Arc::clone(group));
            let (parts, reply) = (Arc::clone(&parts), reply.clone());
            queue.spawn(move || {
                // A group is put back only after a step that succeeds.
                let Some(mut lanes) = group.lock().take() else { return };
                let runtime = Arc::clone(&lanes.sources.runtime);
                let buffers = if at == 0 { collator.recycler.take() } else { Lease::default() };
                let mut draft = Draft::new(&runtime.plan, step, buffers);
                let part = lanes.make(step, &mut draft).map(|filled| (draft, filled));
                *group.lock() = part.is_ok().then_some(lanes);

                let mut parts = parts.lock();
                parts[at] = Some(part);
                if parts.iter().all(Option::is_some) {
                    let parts = std::mem::take(&mut *parts).into_iter().flatten();
                    let finish = move || collator.deliver(&reply, collator.join(step, parts));
                    runtime.workers.spawn_first(finish);
                }
            });
        }
    })
}

impl<T: Send + 'static, B: Default> Collator<T, B> {
    /// Collates the groups' rows, or marks the step as past the end of a packed run by epochs.
    fn join(&self, step: u64, mut parts: impl Iterator<Item = Part<T, B>>) -> Result<Draft<T, B>> {
        let (mut draft, mut filled) = parts.next().expect("there is an ordering thread")?;
        for part in parts {
            let (next, next_filled) = part?;
            draft.append(next);
            filled += next_filled;
        }
        let plan = &self.sources.runtime.plan;
        if plan.settings.packs_epochs() {
            if filled == 0 && plan.timeline.turns(step).start == 0 && plan.epochs() != Some(0) {
                return Err(plan.sources[0].config.drops_all());
            }
            let drops_rest = plan.settings.remainder == Remainder::Drop;
            draft.tally.is_past_end =
                filled < if drops_rest { plan.timeline.batch(step) } else { 1 };
        }
        if draft.tally.is_past_end { Ok(draft) } else { self.collate(step, draft) }
    }
}
