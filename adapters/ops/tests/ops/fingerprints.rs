//! Which ops count in a fingerprint.

use feedline_core::{Result, SampleRng};
use feedline_loader::Example;
use feedline_ops::Ops;

fn fingerprint(pp: &str) -> u64 {
    let ops =
        Ops::default().with("any", |_| Ok(|_: &mut Example, _: &mut SampleRng| Result::Ok(())));
    ops.compile(pp).unwrap().fingerprint_of(&["tokens"])
}

const BASE: &str = "choice(2, key='a')|concat(['a', 'b'], outkey='tokens', axis=0)";

#[test]
fn spelling_and_ops_on_other_fields_do_not_count() {
    for pp in [
        r#" choice( 2,key="a" ) || concat(("a","b"), axis=0, outkey="tokens",)"#,
        &format!("lower|drop('note')|flatten|{BASE}|copy('tokens', 'c')|keep('tokens', 'c')"),
        &format!("{BASE}|drop('a')|reshape([1, -1], key='b')"),
    ] {
        assert_eq!(fingerprint(pp), fingerprint(BASE), "{pp}");
    }
    assert_eq!(fingerprint("lower|keep('tokens')"), 0);
}

#[test]
fn every_op_that_can_change_a_field_counts() {
    let mut seen = vec![fingerprint(BASE)];
    for pp in [
        BASE.replace('2', "3"),
        BASE.replace("'a', 'b'", "'b', 'a'"),
        // An earlier op of the same name changes its random numbers.
        format!("choice(key='other')|{BASE}"),
        format!("setdefault('b', [1])|{BASE}"),
        format!("setdefault('b', [1.0])|{BASE}"),
        format!("copy('c', 'b/inner')|{BASE}"),
        format!("keep('a')|{BASE}"),
        format!("drop('b')|{BASE}"),
        format!("{BASE}|copy('c', 'Tokens')"),
        format!("{BASE}|any"),
        format!("lower|{BASE}|any"),
    ] {
        assert!(!seen.contains(&fingerprint(&pp)), "{pp}");
        seen.push(fingerprint(&pp));
    }
}

#[test]
fn a_fingerprint_never_changes() {
    let pp = "setdefault('b', [-1.5, 2])|pad_to_shape([None, 4], key='b')|\
        choice(1, 'b', True)|copy('b', outkey='tokens')";
    assert_eq!(fingerprint(pp), 17_160_447_781_930_606_942);
}

#[test]
fn ops_that_read_no_file_are_not_pinned() {
    assert_eq!(Ops::default().compile(BASE).unwrap().pinned(), None);
}

#[cfg(feature = "image")]
#[test]
fn fused_ops_keep_their_names() {
    let pp = Ops::default().compile("decode|inception_crop(8)|flip_lr").unwrap();
    assert_eq!(pp.names().collect::<Vec<_>>(), ["decode", "inception_crop", "flip_lr"]);
}
