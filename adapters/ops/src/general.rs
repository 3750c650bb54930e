//! The ops that take any kind of field.

use feedline_core::{Error, Result, SampleRng};
use feedline_loader::Example;

use crate::call::Call;
use crate::op::Op;

/// `keep("image", "labels")`: only these fields stay, and those that start with an underscore.
pub(crate) fn keep(call: &Call) -> Result<impl Op + use<>> {
    let names = call.texts()?;
    Ok(move |example: &mut Example, _: &mut SampleRng| {
        let others = example.iter().map(|field| field.0.to_owned());
        if names.iter().all(|name| example.get(name).is_none()) {
            let has = others.collect::<Vec<_>>().join(", ");
            return Err(Error::new(format!("the sample has none of {names:?}, only {has}")));
        }
        let others: Vec<_> =
            others.filter(|it| !it.starts_with('_') && !names.contains(it)).collect();
        others.iter().for_each(|name| _ = example.remove(name));
        Ok(())
    })
}

/// `drop("note")`: these fields go, if they are there.
pub(crate) fn drop(call: &Call) -> Result<impl Op + use<>> {
    let names = call.texts()?;
    Ok(move |example: &mut Example, _: &mut SampleRng| {
        names.iter().for_each(|name| _ = example.remove(name));
        Ok(())
    })
}
