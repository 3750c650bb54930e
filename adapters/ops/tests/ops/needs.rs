use std::fs::File;

use feedline_core::SampleRng;
use feedline_formats::{Sample, WebDataset};
use feedline_loader::{Array, Example, Pipeline, Value, World};
use feedline_ops::{Ops, decode};

use crate::common::{assert_fails, names, run};

#[test]
fn a_field_is_needed_if_an_op_reads_it_or_it_reaches_the_end() {
    let opaque = |_: &mut Example, _: &mut SampleRng| Ok(());
    let ops = Ops::default().with("opaque", move |_| Ok(opaque));
    for (pp, wanted) in [
        ("", "_id a a/x ab b"),
        ("keep('a')", "_id a a/x"),
        ("flatten|keep('a/x')", "_id a/x"),
        ("drop('a', '_id')", "ab b"),
        ("copy('a', 'b')|keep('b')", "_id a a/x"),
        ("onehot(3, 'b', 'ab')", "_id a a/x b"),
        ("setdefault('b', 1)|keep('ab')", "_id ab b"),
        ("concat(['ab', 'b'], 'c')|keep('c')", "_id ab b"),
        ("opaque|keep('b')", "_id a a/x ab b"),
        ("keep('b')|opaque", "_id b"),
    ] {
        let compiled = ops.compile(pp).unwrap();
        let needed: Vec<_> =
            ["_id", "a", "a/x", "ab", "b"].into_iter().filter(|it| compiled.needs(it)).collect();
        assert_eq!(needed.join(" "), wanted, "{pp}");
    }
}

fn sample(members: &[(&str, &str)]) -> Sample {
    let folder = tempfile::tempdir().unwrap();
    let mut shard = tar::Builder::new(File::create(folder.path().join("a.tar")).unwrap());
    for (name, content) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(content.len() as u64);
        shard.append_data(&mut header, format!("0.{name}"), content.as_bytes()).unwrap();
    }
    shard.finish().unwrap();
    let batches = Pipeline::new(WebDataset::open(folder.path()).unwrap()).batch(1);
    batches.start(World::single()).unwrap().next().unwrap().unwrap()[0].clone()
}

fn fields_for(sample: &Sample, pp: &str) -> Example {
    decode::fields_for(sample, &Ops::default().compile(pp).unwrap()).unwrap()
}

#[test]
fn the_only_picture_is_also_image_and_cls_also_label() {
    let one = sample(&[("jpg", "abc"), ("cls", "7"), ("txt", "a cat")]);
    let picture = Value::from(Array::list(b"abc"));
    assert_eq!(names(&fields_for(&one, "")), ["cls", "image", "jpg", "label", "txt"]);
    let wanted = Example::new().with("image", picture.clone()).with("label", 7i64);
    assert_eq!(fields_for(&one, "keep('image', 'label')"), wanted);
    assert_eq!(decode::named(&one, "image", false).unwrap(), picture);
    assert!(decode::has(&one, "image") && decode::has(&one, "label"));
    assert_fails(run("keep('imag')", fields_for(&one, "keep('imag')"), 0), "did you mean image?");

    let two = sample(&[("jpg", "abc"), ("mask.png", "def")]);
    assert_eq!(names(&fields_for(&two, "")), ["jpg", "mask"]);
    assert!(!decode::has(&two, "image") && !decode::has(&two, "label"));

    let own = sample(&[("jpg", "abc"), ("image.txt", "own"), ("cls", "7"), ("label.cls", "8")]);
    let wanted = Example::new().with("image", "own").with("label", 8i64);
    assert_eq!(fields_for(&own, "keep('image', 'label')"), wanted);
    assert_eq!(names(&decode::fields(&sample(&[("cls", "7")])).unwrap()), ["cls"]);
}

#[test]
fn a_field_that_is_not_needed_is_not_decoded() {
    let sample = sample(&[("json", "{ broken"), ("x.npz", "broken"), ("txt", "fine")]);
    assert_eq!(names(&fields_for(&sample, "keep('txt')")), ["txt"]);
    assert_eq!(names(&fields_for(&sample, "drop('json', 'x')|keep('txt')")), ["txt"]);
    for pp in ["keep('json')", "keep('x.ids')", "drop('json')"] {
        assert!(decode::fields_for(&sample, &Ops::default().compile(pp).unwrap()).is_err(), "{pp}");
    }
}
