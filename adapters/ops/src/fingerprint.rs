//! Hashes of the ops of `pp`. Checkpoints store them, so they never change.

use std::slice;

use feedline_core::Fingerprint;

use crate::call::{Call, Literal};
use crate::op::{Access, Op, covers};

/// What identifies one op of `pp`.
pub(crate) struct Signature {
    pub(crate) name: String,
    hash: u64,
    is_pinned: bool,
    access: Access,
}

impl Signature {
    /// `key` is that of the op's random numbers: a hash of its name and of how often that came before.
    pub(crate) fn new(call: &Call, key: Fingerprint, op: &dyn Op) -> Self {
        let pinned = op.pinned();
        let hash = pinned.map_or_else(|| add_arguments(key, call), |it| key.word(it)).finish();
        Self { name: call.name.clone(), hash, is_pinned: pinned.is_some(), access: op.access() }
    }
}

fn add_arguments(hash: Fingerprint, call: &Call) -> Fingerprint {
    let mut keywords: Vec<_> = call.keywords.iter().collect();
    keywords.sort_by_key(|keyword| &keyword.0);
    let hash = add_list(hash, &call.arguments);
    keywords.iter().fold(hash, |hash, (name, value)| add(hash.bytes(name.as_bytes()), value))
}

fn add_list(hash: Fingerprint, items: &[Literal]) -> Fingerprint {
    items.iter().fold(hash.word(items.len() as u64), add)
}

fn add(hash: Fingerprint, literal: &Literal) -> Fingerprint {
    match literal {
        Literal::None => hash.word(0),
        Literal::Bool(flag) => hash.word(1).word((*flag).into()),
        Literal::Int(number) => hash.word(2).word(number.cast_unsigned()),
        Literal::Float(number) => hash.word(3).word(number.to_bits()),
        Literal::Text(text) => hash.word(4).bytes(text.as_bytes()),
        Literal::List(items) => add_list(hash.word(5), items),
    }
}

/// The hash of the pinned ops, if there are any.
pub(crate) fn pinned(ops: &[Signature]) -> Option<u64> {
    let mut pinned = ops.iter().filter(|op| op.is_pinned).peekable();
    pinned.peek()?;
    Some(pinned.fold(Fingerprint::new(), |hash, op| hash.word(op.hash)).finish())
}

/// The hash of the ops that can change `fields`. It walks from the last op to the first, and
/// follows each op that counts to the fields that it reads.
pub(crate) fn of_fields(ops: &[Signature], fields: &[&str]) -> u64 {
    let mut fields = lowercase(fields);
    let mut follows_all = false;
    let mut hash = Fingerprint::new();
    for op in ops.iter().rev() {
        if follows_all || can_change(&op.access, &fields) {
            hash = hash.word(op.hash);
            match &op.access {
                Access::Any => follows_all = true,
                Access::Fields { reads, .. } => fields.extend(lowercase(reads)),
                Access::Keep(_) | Access::Drop(_) => {}
            }
        }
    }
    hash.finish()
}

/// Packed fields are matched without regard to case.
fn lowercase(names: &[impl AsRef<str>]) -> Vec<String> {
    names.iter().map(|name| name.as_ref().to_lowercase()).collect()
}

fn can_change(access: &Access, fields: &[String]) -> bool {
    match access {
        Access::Any => true,
        Access::Fields { writes: names, .. } | Access::Drop(names) => {
            lowercase(names).iter().any(|name| {
                covers(fields, name) || fields.iter().any(|it| covers(slice::from_ref(name), it))
            })
        }
        Access::Keep(names) => !fields.iter().all(|field| covers(names, field)),
    }
}
