//! Refuses the records of another kind of optimizer or scheduler, or of another float type.
//!
//! burn names no kind, and loads another's record by dropping what does not fit. So they are told
//! apart by the fields of their state.

use std::collections::{BTreeMap, BTreeSet};

use burn::module::{Module, ModuleVisitor, Param};
use burn::optim::GradientsParams;
use burn::tensor::{Bytes, DType, Tensor};
use burn_pack::Reader;
use feedline_core::{Error, Result};

type Fields = BTreeSet<String>;

/// The fields that an optimizer keeps for each parameter that it has stepped, by its path.
pub(super) struct OptimizerFields(BTreeMap<String, Fields>);

impl OptimizerFields {
    pub(super) fn of(record: Bytes) -> Result<Self> {
        let record = Reader::from_bytes(record).map_err(Error::other)?;
        let mut all = BTreeMap::<String, Fields>::new();
        // A name is `ID.FIELD`, and the metadata has the path of each parameter's id.
        for name in record.scalars().keys().map(String::as_str).chain(record.tensor_names()) {
            if let Some((id, field)) = name.split_once('.')
                && let Some(path) = record.metadata().get(id)
            {
                let fields = all.entry(path.clone()).or_default();
                fields.extend((field != "__rank").then(|| field.to_owned()));
            }
        }
        Ok(Self(all))
    }

    /// Gradients for these parameters of `model`. An optimizer has no state before its first step,
    /// so a copy must take one to show its fields.
    pub(super) fn trial_gradients(&self, model: &impl Module) -> GradientsParams {
        let mut ones = Ones { wanted: self, path: Vec::new(), gradients: GradientsParams::new() };
        model.visit(&mut ones);
        ones.gradients
    }

    /// Refuses an optimizer whose record, after that step, has other fields.
    pub(super) fn check(&self, record: Bytes) -> Result<()> {
        let (now, none) = (Self::of(record)?, Fields::new());
        self.0.iter().try_for_each(|(path, saved)| {
            compare("optimizer", &format!(" for {path}"), saved, now.0.get(path).unwrap_or(&none))
        })
    }
}

/// Refuses a scheduler whose record has other fields than the saved one.
pub(super) fn check_scheduler(saved: Bytes, now: Bytes) -> Result<()> {
    let fields = |record| -> Result<Fields> {
        let record = Reader::from_bytes(record).map_err(Error::other)?;
        // Each name starts with the number of its group of parameters, and most have only one.
        let field =
            |name: &String| name.strip_prefix("0.").map_or(format!("group {name}"), Into::into);
        Ok(record.scalars().keys().map(field).collect())
    };
    compare("scheduler", "", &fields(saved)?, &fields(now)?)
}

/// A record gives its own type to the model that loads it, which its inputs would then not have.
pub(super) fn check_float_types(saved: &impl Module, now: &impl Module) -> Result<()> {
    struct Types(Vec<DType>);

    impl ModuleVisitor for Types {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0.push(param.val().dtype());
        }
    }
    let (mut theirs, mut ours) = (Types(Vec::new()), Types(Vec::new()));
    saved.visit(&mut theirs);
    now.visit(&mut ours);
    let Some((saved, now)) = theirs.0.iter().zip(&ours.0).find(|(saved, now)| saved != now) else {
        return Ok(());
    };
    let (saved, now) = (saved.name(), now.name());
    Err(Error::new(format!("the snapshot has weights of {saved}, where this model has {now}")).cure(
        "resume with that type, or start a new run from `snapshot.model()?.cast_to_module_dtype()` and `Snapshot::position`",
    ))
}

fn compare(part: &str, place: &str, saved: &Fields, now: &Fields) -> Result<()> {
    if saved == now {
        return Ok(());
    }
    let [saved, now] = [saved, now].map(|fields| match fields.is_empty() {
        true => "no state".into(),
        false => fields.iter().map(String::as_str).collect::<Vec<_>>().join(", "),
    });
    Err(Error::new(format!(
        "the snapshot is of another {part}, which keeps {saved}{place}, where this one keeps {now}"
    ))
    .cure(format!(
        "resume with that {part}, or start a new one from `Snapshot::model` and `Snapshot::position`"
    )))
}

struct Ones<'a> {
    wanted: &'a OptimizerFields,
    path: Vec<String>,
    gradients: GradientsParams,
}

impl ModuleVisitor for Ones<'_> {
    fn enter_module(&mut self, name: &str, _container_type: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _name: &str, _container_type: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if self.wanted.0.contains_key(&self.path.join(".")) {
            self.gradients.register(param.id, param.val().without_autodiff().ones_like());
        }
    }
}
