//! [`Resumable`] as one of burn's training strategies.

use std::cell::Cell;
use std::sync::Arc;

use burn::train::{
    Learner, LearnerModel, LearningResult, SupervisedLearningStrategy,
    SupervisedTrainingEventProcessor, TrainLoader, TrainingComponents, TrainingStrategy,
    ValidLoader,
};
use feedline_core::Error;

use super::{Resumable, fit};

impl<M: LearnerModel> From<Resumable<M>> for TrainingStrategy<M> {
    fn from(settings: Resumable<M>) -> Self {
        let resumed = settings.resume.as_ref().zip(settings.feed.epochs().ok());
        let finished =
            resumed.map(|(snapshot, epochs)| epochs.of(snapshot.step().max(1) - 1) as usize);
        Self::Custom(Arc::new(Announced { finished, once: Once(Cell::new(Some(settings))) }))
    }
}

/// burn calls a strategy by reference, but this one uses up its settings.
struct Once<M: LearnerModel>(Cell<Option<Resumable<M>>>);

impl<M: LearnerModel> SupervisedLearningStrategy<M> for Once<M> {
    fn fit(
        &self,
        mut parts: TrainingComponents<M>,
        mut learner: Learner<M>,
        train: TrainLoader<M>,
        valid: ValidLoader<M>,
        starting_epoch: usize,
    ) -> (M, SupervisedTrainingEventProcessor<M>) {
        let result = match self.0.take() {
            None => Err(fit::failure(Error::new("a `Resumable` serves one training only"))),
            Some(settings) if !std::ptr::addr_eq(&*settings.feed, &*train) => Err(fit::failure(
                Error::new("the training and its `Resumable` were given different loaders"),
            )),
            Some(settings) => fit::run(settings, &mut parts, &mut learner, &valid, starting_epoch),
        };
        parts.interrupter.fail_on_error(result);
        (learner.model(), parts.event_processor)
    }
}

/// Tells burn's renderer and loggers how many epochs had finished before the snapshot.
struct Announced<M: LearnerModel> {
    finished: Option<usize>,
    once: Once<M>,
}

impl<M: LearnerModel> SupervisedLearningStrategy<M> for Announced<M> {
    fn train(
        &self,
        learner: Learner<M>,
        train: TrainLoader<M>,
        valid: ValidLoader<M>,
        mut parts: TrainingComponents<M>,
    ) -> LearningResult<M> {
        parts.checkpoint = self.finished.or(parts.checkpoint);
        self.once.train(learner, train, valid, parts)
    }

    fn fit(
        &self,
        parts: TrainingComponents<M>,
        learner: Learner<M>,
        train: TrainLoader<M>,
        valid: ValidLoader<M>,
        starting_epoch: usize,
    ) -> (M, SupervisedTrainingEventProcessor<M>) {
        self.once.fit(parts, learner, train, valid, starting_epoch)
    }
}
