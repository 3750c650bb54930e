//! Gives a lane's state machine its samples: from its feeds, or read again at a resume.

use std::sync::Arc;

use feedline_core::lane::{PackLong, Supply, Waiting};
use feedline_core::{Error, Result, SampleId};

use super::feed::{Drawn, Feed, unpack};
use super::{Documents, Shared, Tally};
use crate::plan::Plan;

/// A lane's document. In a finite run a dropped sample keeps its row, with no value.
pub(super) type Document<T> = Drawn<Option<T>>;

pub(super) fn waiting<T>(document: &Document<T>) -> Waiting {
    Waiting { id: document.asked, offset: document.offset }
}

/// Each source's cursor, when a packed evaluation has drawn `drawn` samples of them in turn.
pub(super) fn cursors_in_turn(plan: &Plan, mut drawn: u64) -> impl Iterator<Item = u64> {
    plan.sources.iter().map(move |source| {
        let cursor = drawn.min(source.order.samples());
        drawn -= cursor;
        cursor
    })
}

/// One lane's feeds, lent to its state machine.
pub(super) struct Feeds<'a, T, B> {
    shared: &'a Arc<Shared<T, B>>,
    feeds: &'a mut [Feed<T>],
    tally: &'a mut Tally,
    lane: usize,
    /// The samples of a packed evaluation, whose lane takes all sources as one.
    end: Option<u64>,
    dropped_in_a_row: u64,
}

impl<'a, T, B> Feeds<'a, T, B> {
    pub(super) fn new(
        shared: &'a Arc<Shared<T, B>>,
        lane: usize,
        feeds: &'a mut [Feed<T>],
        tally: &'a mut Tally,
    ) -> Self {
        let plan = &shared.runtime.plan;
        let end = plan.settings.packs_eval().then(|| plan.samples());
        Self { shared, feeds, tally, lane, end, dropped_in_a_row: 0 }
    }

    fn documents(&self) -> &Documents<T> {
        self.shared.recipe.documents.as_ref().expect("a recipe with a packer has documents")
    }

    fn keeps_nothing(&self, slot: usize) -> Error {
        let title = self.shared.runtime.plan.sources[slot].spec.title();
        let (lane, count) = (self.lane, self.dropped_in_a_row);
        let error = Error::new(format!(
            "{title} keeps nothing: lane {lane} dropped {count} samples in a row"
        ));
        match self.tally.skipped.last() {
            Some((_, last)) => error.cure(format!("the last error was in {last}")),
            None => error.cure("check its filters, and that its samples have the fields required"),
        }
    }
}

impl<T: Send + 'static, B: Default + Send + 'static> Supply for Feeds<'_, T, B> {
    type Document = Document<T>;

    fn draw(&mut self, mut slot: usize, cursor: u64) -> Result<Option<Document<T>>> {
        let plan = &self.shared.runtime.plan;
        if self.end.is_some() {
            slot = cursors_in_turn(plan, cursor + 1).filter(|&cursor| cursor > 0).count() - 1;
        }
        let source = &plan.sources[slot];
        let drawn = self.feeds[slot].pop(self.shared)?;
        let id = drawn.id;
        let mut document = drawn.try_map(|outcome| self.tally.admit(&source.spec, id, outcome))?;
        if self.end.is_some() {
            let masked = document.value.take_if(|value| (self.documents().is_masked)(value));
            self.tally.filtered += u64::from(masked.is_some());
            return Ok(document.value.is_some().then_some(document));
        }
        if document.value.is_some() || !plan.stateful {
            self.dropped_in_a_row = 0;
            return Ok(Some(document));
        }
        self.dropped_in_a_row += 1;
        if self.dropped_in_a_row < source.patience() {
            Ok(None)
        } else {
            Err(self.keeps_nothing(slot))
        }
    }

    fn length(&self, document: &Document<T>, key: usize) -> usize {
        document.value.as_ref().map_or(0, |value| (self.documents().length)(value, key))
    }

    fn split(&mut self, document: &mut Document<T>, length: usize) -> Document<T> {
        let Drawn { id, asked, offset, .. } = *document;
        let value = document.value.as_mut().map(|value| (self.documents().split)(value, length));
        self.tally.split += u64::from(offset == 0);
        document.offset += length as u64;
        Drawn { id, asked, key: document.key.clone(), offset, value }
    }

    fn epoch(&self, document: &Document<T>) -> Option<(u32, u64)> {
        let (plan, SampleId { source, epoch, .. }) = (&self.shared.runtime.plan, document.id);
        plan.sources[plan.slot(source)].small.then_some((source, epoch))
    }

    fn ends_before(&self, cursor: u64) -> bool {
        self.end.is_some_and(|end| cursor >= end)
    }
}

/// Reads a packer's waiting documents again, in storage order for the sake of sequential sources.
pub(super) fn reload<T: Send + 'static, B: Default + Send + 'static>(
    shared: &Shared<T, B>,
    waiting: &[Waiting],
) -> Result<Vec<Document<T>>> {
    let plan = &shared.runtime.plan;
    let exists = |id: SampleId| {
        let source = plan.sources.get(plan.slot(id.source));
        source.is_some_and(|one| one.spec.number == id.source && id.index < one.order.samples())
    };
    // What version 1 had waiting may be gone, where it misread the data or long ones are now dropped.
    let drops_long = plan.packer.as_ref().is_some_and(|packer| packer.long() == PackLong::Drop);
    let misread = plan.sources.iter().any(|source| source.spec.info.misread().is_some());
    let may_be_gone = plan.resumes_version_1() && (drops_long || misread);

    let mut order: Vec<usize> = (0..waiting.len()).filter(|&at| exists(waiting[at].id)).collect();
    if order.len() < waiting.len() && !may_be_gone {
        return Err(Error::new("the state names a waiting document that the data does not have"));
    }
    order.sort_by_key(|&at| waiting[at].id);
    let ids: Vec<SampleId> = order.iter().map(|&at| waiting[at].id).collect();
    let drawn = shared.load(&ids)?.into_iter().flat_map(|chunk| unpack(chunk, plan.settings.keys));

    let mut documents = Vec::new();
    for (at, drawn) in order.into_iter().zip(drawn) {
        let (id, offset) = (drawn.id, waiting[at].offset);
        let spec = &plan.sources[plan.slot(id.source)].spec;
        let changed = |how: &str| {
            let (index, title) = (id.index, spec.title());
            Error::new(format!(
                "sample {index} of {title} was waiting to be packed, but is now {how}"
            ))
            .cure("resume with the filters and maps that the checkpoint was saved with")
        };
        let mut document = drawn.try_map(|outcome| Tally::default().admit(spec, id, outcome))?;
        let Some(value) = &mut document.value else {
            if may_be_gone {
                continue;
            }
            return Err(changed("dropped"));
        };
        if let Some(Documents { length, split, .. }) = &shared.recipe.documents
            && offset > 0
        {
            let keys = 0..plan.packer.as_ref().map_or(0, |packer| packer.lengths().len());
            if keys.into_iter().any(|key| length(value, key) as u64 <= offset) {
                return Err(changed("shorter"));
            }
            split(value, offset as usize);
            document.offset = offset;
        }
        documents.push((at, document));
    }
    documents.sort_by_key(|(at, _)| *at);
    Ok(documents.into_iter().map(|(_, document)| document).collect())
}
