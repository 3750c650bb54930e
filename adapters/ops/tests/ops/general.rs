use std::collections::BTreeMap;

use feedline_loader::{Array, DType, Example, Value};

use crate::common::{assert_fails, compare, names, run};

#[test]
fn results_are_those_of_tensorflow() {
    compare("others", |_| [1e-6, 1e-6]);
}

#[test]
fn values_that_do_not_fit_are_errors() {
    let example = (Example::new().with("labels", Array::list(&[1, 5i64])))
        .with("Minus", -1i64)
        .with("half", 0.5f32)
        .with("image", Array::zeros(DType::U8, &[2, 2, 2]))
        .with("text", "a")
        .with("none", feedline_loader::Value::Null);
    for (pp, words) in [
        ("onehot(5, 'none')", "it is null"),
        ("strfmt('{none}')", "field none: it is null"),
        ("choice(key='none')", "field none: it is null"),
        ("concat(['none', 'labels'], 'both')", "field none: it is null"),
        ("lower(key='none')", "require = [\"none\"]"),
        ("onehot(5)", "onehot: field labels: the label 5 is not one of 5 classes"),
        ("onehot(5, 'Minus')", "the label -1"),
        ("onehot(5, 'minus')", "did you mean Minus?"),
        ("onehot(5, 'half')", "0.5 is not a whole number"),
        ("onehot(5, 'image')", "not a list of labels"),
        ("onehot(5, 'text')", "it is text"),
        ("pad_to_shape([99, 2, 2])|onehot(16000000, 'image', multi=False)", "limit of 1 GiB"),
        ("pad_to_shape([1], key='labels')", "[2] cannot be padded to [1]"),
        ("pad_to_shape([3, None])", "cannot be padded to [3, None]"),
        ("pad_to_shape([3, 3, 3], -1)", "-1 is not a value of the type u8"),
        ("reshape([3, -1])", "cannot become [3, -1]"),
        ("squeeze_last_dim", "does not end in 1"),
        ("concat(['image', 'labels'])", "do not join"),
        ("concat(['image'], axis=3)", "no axis 3"),
        ("vgg_value_range", "does not have 3 channels"),
        ("choice(key='text')", "not a list"),
        ("choice(3, key='labels')", "fewer_ok"),
        ("keep('a', 'b')", "no field a or b"),
        ("copy('imag', 'b')", "did you mean image?"),
    ] {
        assert_fails(run(pp, example.clone(), 0), words);
    }
}

#[test]
fn a_name_covers_the_fields_nested_in_it() {
    let example = ["_id", "a/b", "a/c", "ab", "captions/id", "captions/text"]
        .iter()
        .fold(Example::new(), |example, name| example.with(name, *name));
    for (pp, left) in [
        ("flatten|keep('a')", &["_id", "a/b", "a/c"][..]),
        ("drop('a', 'captions')", &["_id", "ab"]),
        ("copy('a', 'Z')|keep('Z')", &["Z/b", "Z/c", "_id"]),
        ("coco_captions|keep('captions')", &["_id", "captions"]),
    ] {
        assert_eq!(names(&run(pp, example.clone(), 0).unwrap()), left, "{pp}");
    }
}

#[test]
fn texts_are_filled_in_and_lowered_and_have_defaults() {
    let example = Example::new().with("Name", "ÉCLAIR").with("n", 3u8).with("list", "[]");
    let pp = "strfmt('{{{n}}} x {Name}!')|lower|setdefault('list', 'x')|setdefault('n', 9)\
              |setdefault('new', [1, 2.5])|drop('Name')";
    let wanted = (Example::new().with("text", "{3} x Éclair!").with("n", 3u8))
        .with("list", r#"["x"]"#)
        .with("new", Array::list(&[1.0, 2.5f32]));
    assert_eq!(run(pp, example, 0).unwrap(), wanted);
}

#[test]
fn choice_takes_the_same_entries_of_each_list_uniformly_and_in_order() {
    let example =
        Example::new().with("t", r#"["0","1","2","3"]"#).with("n", Array::list(&[0, 1, 2, 3u8]));
    for (count, outcomes) in [("'single'", 4), ("2", 6), ("[3, 3]", 4), ("9, fewer_ok=True", 1)] {
        let pp = format!("choice({count}, inkey=['t', 'n'], outkey=['{{key}}2', 'm'])");
        let mut seen = BTreeMap::<Vec<u8>, usize>::new();
        for seed in 0..1200 {
            let chosen = run(&pp, example.clone(), seed).unwrap();
            let numbers = chosen.array("m").unwrap();
            let texts: Vec<_> = numbers.bytes().iter().map(u8::to_string).collect();
            let text = match numbers.shape() {
                [] => texts.concat(),
                _ => serde_json::to_string(&texts).unwrap(),
            };
            assert_eq!(chosen.get("t2"), Some(&Value::Text(text)));
            assert!(numbers.bytes().is_sorted_by(|a, b| a < b));
            *seen.entry(numbers.bytes().into()).or_default() += 1;
        }
        assert_eq!(seen.len(), outcomes, "{pp}");
        assert!(seen.values().all(|times| times.abs_diff(1200 / outcomes) < 55), "{pp}: {seen:?}");
    }
    let length = |seed| run("choice([1, 3], 'n')", example.clone(), seed).unwrap();
    let lengths: Vec<_> = (0..60).map(|seed| length(seed).array("n").unwrap().shape()[0]).collect();
    assert_eq!((lengths.iter().min(), lengths.iter().max()), (Some(&1), Some(&3)));
}

#[test]
fn a_template_has_every_digit_of_a_64_bit_integer() {
    let example =
        Example::new().with("a", (1u64 << 53) + 1).with("b", u64::MAX).with("c", i64::MIN + 1);
    let wanted = "9007199254740993 18446744073709551615 -9223372036854775807";
    let filled = run("strfmt('{a} {b} {c}')|keep('text')", example, 0).unwrap();
    assert_eq!(filled, Example::new().with("text", wanted));
}

#[test]
fn a_default_keeps_all_its_digits_in_the_lists_type() {
    let example = || Example::new().with("ids", Array::zeros(DType::U64, &[0]));
    let large = (1u64 << 53) + 1;
    let filled = run(&format!("setdefault('ids', {large})"), example(), 0).unwrap();
    assert_eq!(filled.get("ids"), Some(&Array::list(&[large]).into()));
    assert_fails(run("setdefault('ids', -1)", example(), 0), "-1 is not a value of the type u64");
}
