//! Ops by name.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result};

#[cfg(feature = "image")]
use crate::builtin::pictures;
#[cfg(feature = "tokenize")]
use crate::builtin::tokenize;
use crate::builtin::{absent, arrays, choice, fields, text};
use crate::call::Call;
use crate::fingerprint::Signature;
use crate::op::Op;
use crate::pp::{Pp, Step};
use crate::spelling::suggest;

type Factory = Arc<dyn Fn(&Call) -> Result<Box<dyn Op>> + Send + Sync>;

/// The ops that `pp` can name. The default has the built-in ones.
#[derive(Clone)]
pub struct Ops(BTreeMap<String, Factory>);

impl Default for Ops {
    fn default() -> Self {
        let ops = Self(BTreeMap::new())
            .with("choice", choice::choice)
            .with("clip_value_range", arrays::clip_value_range)
            .with("coco_captions", fields::coco_captions)
            .with("concat", arrays::concat)
            .with("copy", fields::copy)
            .with("drop", fields::drop)
            .with("flatten", fields::flatten)
            .with("keep", fields::keep)
            .with("lower", text::lower)
            .with("onehot", arrays::onehot)
            .with("pad_to_shape", arrays::pad_to_shape)
            .with("reshape", arrays::reshape)
            .with("setdefault", fields::setdefault)
            .with("squeeze_last_dim", arrays::squeeze_last_dim)
            .with("strfmt", text::strfmt)
            .with("value_range", arrays::value_range)
            .with("vgg_value_range", arrays::vgg_value_range);
        #[cfg(feature = "image")]
        let ops = ops
            .with("central_crop", pictures::central_crop)
            .with("decode", pictures::decode)
            .with("decode_jpeg_and_inception_crop", pictures::decode_jpeg_and_inception_crop)
            .with("flip_lr", pictures::flip_lr)
            .with("grayscale_to_rgb", pictures::grayscale_to_rgb)
            .with("inception_crop", pictures::inception_crop)
            .with("randaug", pictures::randaug)
            .with("random_crop", pictures::random_crop)
            .with("resize", pictures::resize)
            .with("resize_long", pictures::resize_long)
            .with("resize_small", pictures::resize_small);
        #[cfg(feature = "tokenize")]
        let ops = ops.with("tokenize", tokenize::tokenize);
        ops
    }
}

impl Ops {
    /// Adds or replaces the op `name`. `make` checks its arguments, before any sample is read.
    #[must_use]
    pub fn with<O: Op>(
        mut self,
        name: &str,
        make: impl Fn(&Call) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(name.into(), Arc::new(move |call| Ok(Box::new(make(call)?))));
        self
    }

    /// Makes the ops of `pp`.
    pub fn compile(&self, pp: &str) -> Result<Pp> {
        self.build(pp).map_err(|error| error.context("pp"))
    }

    fn build(&self, pp: &str) -> Result<Pp> {
        let calls = Call::parse_all(pp)?;
        let (mut steps, mut signatures) = (Vec::new(), Vec::new());
        for (at, call) in calls.iter().enumerate() {
            let make = self.0.get(&call.name).ok_or_else(|| self.unknown(&call.name))?;
            let earlier = calls[..at].iter().filter(|other| other.name == call.name).count();
            let key = Fingerprint::new().bytes(call.name.as_bytes()).word(earlier as u64);
            let op = make(call).map_err(|error| error.context(&call.name))?;
            signatures.push(Signature::new(call, key, &*op));
            steps.push(Step { name: call.name.clone(), key, op });
            #[cfg(feature = "image")]
            pictures::fuse_last(&mut steps);
        }
        Ok(Pp::new(steps, signatures))
    }

    fn unknown(&self, name: &str) -> Error {
        absent::refusal(name).unwrap_or_else(|| {
            let names: Vec<_> = self.0.keys().map(String::as_str).collect();
            Error::new(format!("there is no op {name}")).cure(suggest(name, "ops", &names))
        })
    }
}

impl fmt::Debug for Ops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.keys().map(String::as_str).collect::<Vec<_>>().join(", "))
    }
}
