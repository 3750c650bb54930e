use std::collections::HashMap;
use std::sync::LazyLock;

use feedline_core::{Fingerprint, Result, SampleRng};
use feedline_loader::{Array, DType, Example};
use feedline_ops::{Ops, decode};
use serde_json::Value as Json;

pub(crate) fn rng(seed: u64) -> SampleRng {
    SampleRng::keyed(Fingerprint::new().word(seed))
}

pub(crate) fn run(pp: &str, mut example: Example, seed: u64) -> Result<Example> {
    Ops::default().compile(pp)?.apply(&mut example, &mut rng(seed)).map(|()| example)
}

pub(crate) fn names(example: &Example) -> Vec<&str> {
    example.iter().map(|field| field.0).collect()
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.expect_err(words).to_string();
    assert!(error.contains(words), "`{error}` does not say `{words}`");
}

pub(crate) fn cases(group: &str) -> Vec<Json> {
    let all: Json = serde_json::from_str(include_str!("../vectors/cases.json")).unwrap();
    let cases = all[group].as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

/// The recorded array that `name` refers to.
pub(crate) fn recorded(name: &Json) -> Array {
    static ARRAYS: LazyLock<HashMap<String, Array>> = LazyLock::new(|| {
        decode::npz(include_bytes!("../vectors/arrays.npz")).unwrap().into_iter().collect()
    });
    ARRAYS[name.as_str().unwrap()].clone()
}

fn example(fields: &Json) -> Example {
    let fields = fields.as_object().unwrap().iter();
    fields.fold(Example::new(), |example, (name, array)| example.with(name, recorded(array)))
}

pub(crate) fn numbers(array: &Array) -> Vec<f64> {
    match array.dtype() {
        DType::U8 => array.bytes().iter().map(|&it| it.into()).collect(),
        DType::U16 => array.values::<u16>().unwrap().iter().map(|&it| it.into()).collect(),
        DType::I32 => array.values::<i32>().unwrap().iter().map(|&it| it.into()).collect(),
        DType::I64 => array.values::<i64>().unwrap().iter().map(|&it| it as f64).collect(),
        _ => array.values::<f32>().unwrap().iter().map(|&it| it.into()).collect(),
    }
}

/// The largest and the mean difference, which are infinite if the types or shapes differ.
pub(crate) fn difference(ours: &Array, theirs: &Array) -> [f64; 2] {
    if (ours.dtype(), ours.shape()) != (theirs.dtype(), theirs.shape()) {
        return [f64::INFINITY; 2];
    }
    let all: Vec<_> =
        numbers(ours).iter().zip(numbers(theirs)).map(|(a, b)| (a - b).abs()).collect();
    let mean = all.iter().sum::<f64>() / all.len().max(1) as f64;
    [all.into_iter().fold(0.0, f64::max), mean]
}

/// Runs a group of recorded cases. `limits` gives a case's largest and mean difference.
pub(crate) fn compare(group: &str, limits: impl Fn(&Json) -> [f64; 2]) {
    let mut failures = Vec::new();
    for case in cases(group) {
        let (pp, theirs) = (case["pp"].as_str().unwrap(), example(&case["output"]));
        let ours = run(pp, example(&case["input"]), 0).unwrap_or_else(|it| panic!("{case}: {it}"));
        assert_eq!(names(&ours), names(&theirs), "{case}");
        for name in names(&ours) {
            let [most, mean] = difference(ours.array(name).unwrap(), theirs.array(name).unwrap());
            if !(most <= limits(&case)[0] && mean <= limits(&case)[1]) {
                failures.push(format!("{case}: {name} is up to {most} off, {mean:.3} on average"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
