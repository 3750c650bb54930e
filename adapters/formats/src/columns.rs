//! Which fields a pipeline needs.

use std::fmt;
use std::sync::Arc;

type Test = dyn Fn(&str) -> bool + Send + Sync;

/// The fields that are wanted, so that a format can leave the others unread. The default is all.
#[derive(Clone, Default)]
pub struct Columns {
    wants: Option<Arc<Test>>,
    within: Option<Arc<Test>>,
}

impl Columns {
    /// The fields for whose names `wants` is true. A nested field's name is its path, as in `meta/url`.
    pub fn matching(wants: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { wants: Some(Arc::new(wants)), within: None }
    }

    /// Says which structs may hold a wanted field, so that the others need not be taken apart.
    #[must_use]
    pub fn within(self, may_hold: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { within: Some(Arc::new(may_hold)), ..self }
    }

    /// Whether the field `name` is wanted.
    #[inline]
    pub fn wants(&self, name: &str) -> bool {
        self.wants.as_ref().is_none_or(|wants| wants(name))
    }

    /// Whether a field within `name` may be wanted. Each must still be asked for.
    #[inline]
    pub fn wants_within(&self, name: &str) -> bool {
        self.within.as_ref().is_none_or(|may_hold| may_hold(name))
    }
}

impl fmt::Debug for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.wants.is_some() { "Columns(some)" } else { "Columns(all)" })
    }
}
