use feedline_ops::{Call, Keys, Ops};

use crate::common::assert_fails;

fn assert_refused(cases: &[(&str, &str)]) {
    for (pp, words) in cases {
        assert_fails(Ops::default().compile(pp), words);
    }
}

#[test]
fn a_bad_call_is_refused_when_it_is_compiled() {
    assert_refused(&[
        ("onehto(3)", "did you mean onehot?"),
        ("kepe('a')", "did you mean keep?"),
        ("xyzzy", "the ops are: "),
        ("onehot(3, key_reslt='a')", "did you mean key_result?"),
        ("value_range(inky='a')", "did you mean inkey?"),
        ("onehot", "pp: onehot: its argument depth is missing"),
        ("onehot(3, depth=4)", "depth is given twice"),
        ("copy('a', 'b', 'c')", "too many arguments"),
        ("squeeze_last_dim('a')", "no argument without a name"),
        ("onehot('3')", "depth: expected a whole number from 0, not \"3\""),
        ("onehot(3, multi=1)", "multi: expected True or False, not 1"),
        ("onehot(0)", "0 is not from 1 to"),
        ("onehot(1000000000000)", "is not from 1 to 16777216"),
        ("pad_to_shape([100000, 100000])", "over the limit"),
        ("pad_to_shape([3], where='befor')", "did you mean before?"),
        ("reshape([-1, -1])", "except for one -1"),
        ("value_range(in_min=255)", "in_min and in_max are equal"),
        ("value_range(in_min=[])", "do not go together"),
        ("value_range(1e300)", "fits 32 bits"),
        ("vgg_value_range(std=0)", "not above 0"),
        ("vgg_value_range(mean=(1, 2))", "do not go together"),
        ("choice", "it needs key"),
        ("choice([3, 1], key='a')", "n: expected"),
        ("concat([])", "names no field"),
        ("keep()", "names no field"),
        ("strfmt('{a:3}')", "no format"),
        ("setdefault('a', None)", "not None"),
        ("bert_tokenize", "bert_tokenize is absent"),
        ("lookup('a.txt')", "big_vision's op lookup is absent"),
        (&"flatten|".repeat(9000), "the limit is 65536"),
    ]);
}

#[cfg(feature = "image")]
#[test]
fn a_bad_call_of_an_op_on_pictures_is_refused() {
    assert_refused(&[
        ("decode|resise(8)", "did you mean resize?"),
        ("resize(8, metod='area')", "did you mean method?"),
        ("resize(8, 'bicubik')", "did you mean bicubic?"),
        ("resize(1000000)", "from 1 to 16384, not 1000000"),
        ("resize((1, 2, 3))", "one value or a pair"),
        ("resize_small(8.5)", "not 8.5"),
        ("random_crop(0)", "from 1 to 16384"),
        ("decode(2)", "0, 1, 3 or 4"),
        ("decode(3, indices=True)", "one channel"),
        ("inception_crop(8, area_min=0)", "0 < area_min"),
        ("inception_crop(8, ratio_min=1)", "no argument ratio_min"),
        ("decode_jpeg_and_inception_crop(ratio_min=2)", "ratio_min <= ratio_max"),
        ("randaug(1000000)", "not from 0 to 100"),
        ("randaug(2, -1)", "not from 0 to 100"),
    ]);
}

#[cfg(not(feature = "image"))]
#[test]
fn an_op_on_pictures_names_its_feature() {
    assert_refused(&[("decode", "feature `image`"), ("randaug(2, 10)", "feature `image`")]);
}

#[test]
fn a_registered_op_has_the_same_checks_and_may_take_an_absent_name() {
    let ops = Ops::default().with("lookup", |call: &Call| {
        let (keys, args) = Keys::bind(call, "name", &["default"])?;
        let default: i64 = args.required("default")?;
        Ok(keys.map(move |_, _| Ok(default.into())))
    });
    assert_fails(ops.compile("lookup(defalt=1)"), "did you mean default?");
    assert_fails(ops.compile("lokup(1)"), "did you mean lookup?");
    let pp = ops.compile("lookup(1, outkey='label')|keep('label')").unwrap();
    assert!(pp.needs("name") && !pp.needs("label"));
}
