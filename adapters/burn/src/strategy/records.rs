//! A learner's records. burn exposes its optimizer and scheduler only to a checkpointer.

use std::sync::mpsc::{Receiver, Sender, channel};

use burn::train::checkpoint::{
    AsyncCheckpointer, Checkpoint, Checkpointer, CheckpointerError, KeepLastNCheckpoints,
};
use burn::train::metric::store::EventStoreClient;
use burn::train::{Learner, LearnerModel, LearningCheckpointer};
use feedline_core::{Error, Result};

use crate::snapshot::{Records, settle};

/// A checkpointer that sends each record to a channel.
struct Relay<R>(Sender<R>);

impl<R: Checkpoint> Checkpointer<R> for Relay<R> {
    fn save(&self, _epoch: usize, record: R) -> Result<(), CheckpointerError> {
        self.0.send(record).map_err(|error| CheckpointerError::Unknown(error.to_string()))
    }

    fn delete(&self, _epoch: usize) -> Result<(), CheckpointerError> {
        Ok(())
    }

    fn restore(&self, _epoch: usize) -> Result<R, CheckpointerError> {
        Err(CheckpointerError::Unknown("a relay stores nothing".into()))
    }
}

fn relay<R: Checkpoint>() -> (AsyncCheckpointer<R>, Receiver<R>) {
    let (sender, receiver) = channel();
    (AsyncCheckpointer::new(Relay(sender)), receiver)
}

pub(super) fn of<M: LearnerModel>(
    learner: &Learner<M>,
    store: &EventStoreClient,
) -> Result<Records> {
    settle(&learner.model());
    let (model, optimizer, scheduler) = (relay(), relay(), relay());
    let always = Box::new(KeepLastNCheckpoints::new(1));
    LearningCheckpointer::new(model.0, optimizer.0, scheduler.0, always)
        .checkpoint(learner, 1, store);
    let received = || Ok((model.1.recv()?, optimizer.1.recv()?, scheduler.1.recv()?));
    received().map_err(|error: std::sync::mpsc::RecvError| Error::at("taking a snapshot", error))
}
