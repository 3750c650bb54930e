//! `tokenize`, beside ids that `scripts/write_test_tokenizers.py` recorded from Python.

use std::fs;

use feedline_core::Result;
use feedline_loader::{Array, Example, Value};
use feedline_ops::{Ops, Pp};
use serde_json::{Value as Json, json};
use tempfile::NamedTempFile;

use crate::common::{assert_fails, names, run};

const KINDS: [&str; 4] = ["bpe", "wordpiece", "unigram", "unsplit"];

fn path(kind: &str) -> String {
    format!("{}/tests/tokenizers/{kind}.json", env!("CARGO_MANIFEST_DIR"))
}

fn call(kind: &str, arguments: &str) -> String {
    format!("tokenize('{}', {arguments})", path(kind))
}

fn read(kind: &str) -> Json {
    serde_json::from_slice(&fs::read(path(kind)).unwrap()).unwrap()
}

fn ids(pp: &str, text: impl Into<Value>) -> Result<Vec<i32>> {
    let example = run(pp, Example::new().with("text", text), 0)?;
    Ok(example.array("tokens")?.values()?.to_vec())
}

/// The op of a file with these contents, and the file.
fn with_contents(contents: impl AsRef<[u8]>) -> (Result<Pp>, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    (Ops::default().compile(&format!("tokenize('{}')", file.path().display())), file)
}

#[test]
fn ids_are_those_of_python_with_no_truncation_padding_or_dropout() {
    let expected = read("expected");
    for kind in KINDS {
        for (number, text) in expected["texts"].as_array().unwrap().iter().enumerate() {
            let ours = ids(&call(kind, ""), text.as_str().unwrap()).unwrap();
            assert_eq!(json!(ours), expected["ids"][kind][number], "{kind}: {text}");
        }
    }
}

#[test]
fn only_the_given_bos_and_eos_are_added() {
    let plain = ids(&call("bpe", "bos=None"), "the rows").unwrap();
    let ids = |arguments, text: &str| ids(&call("bpe", arguments), text).unwrap();
    assert_eq!(ids("bos=1, eos=0", "the rows"), [&[1], &plain[..], &[0]].concat());
    assert_eq!(ids("eos=2", "the rows"), [&plain[..], &[2]].concat());
    assert_eq!(ids("bos=1", ""), [1]);
}

#[test]
fn a_long_text_has_the_ids_of_one_call_of_the_crate() {
    let texts: Vec<String> = serde_json::from_value(read("expected")["texts"].take()).unwrap();
    let varied = texts.join(" ").repeat(4000);
    // Special tokens are quick to encode, so they make a text that is counted before it is stored.
    let longest = format!("the rows<mask>{}", " ".repeat(1000)).repeat(17_000);
    for (kind, text) in KINDS.map(|kind| (kind, &varied)).into_iter().chain([("bpe", &longest)]) {
        let mut json = read(kind);
        (json["truncation"], json["model"]["dropout"]) = (Json::Null, Json::Null);
        tk_convert::canonicalize_value(&mut json).unwrap();
        let (mut whole, options) = (vec![1.into()], tokenizers::EncodeOptions::no_specials());
        let tokenizer = tokenizers::from_json(&json.to_string()).unwrap();
        tokenizer.encode_into(text, &options, &mut whole).unwrap();
        let whole = whole.iter().map(|token| token.id() as i32).chain([2]);
        assert!(whole.eq(ids(&call(kind, "bos=1, eos=2"), text.as_str()).unwrap()), "{kind}");
    }
}

#[test]
fn a_long_text_with_no_place_to_cut_is_refused() {
    assert_fails(ids(&call("bpe", ""), "a".repeat(5 << 20)), "field text: the text has 5242880");
}

#[test]
fn the_text_is_any_field_of_text_or_utf8_bytes() {
    let wanted = Array::list(&ids(&call("bpe", ""), "größe").unwrap());
    for (arguments, input, output) in [
        ("", "txt", "tokens"),
        ("key='body'", "body", "tokens"),
        ("inkey='body', outkey='ids'", "body", "ids"),
    ] {
        let example = Example::new().with(input, Array::list("größe".as_bytes()));
        let example = run(&call("bpe", arguments), example, 0).unwrap();
        assert_eq!((names(&example).len(), example.array(output).unwrap()), (2, &wanted));
    }
    let both = Example::new().with("text", "größe").with("txt", "other");
    assert_eq!(run(&call("bpe", ""), both, 0).unwrap().array("tokens").unwrap(), &wanted);
}

#[test]
fn a_field_that_is_no_text_is_refused_by_name() {
    let (pp, cure) = (call("bpe", ""), "give the source require = [\"text\"]");
    assert_fails(ids(&pp, Value::Null), "tokenize: field text: it is null");
    assert_fails(ids(&pp, Value::Null), cure);
    assert_fails(run(&pp, Example::new(), 0), "the sample has no field text");
    assert_fails(run(&pp, Example::new(), 0), cure);
    assert_fails(ids(&pp, Array::list(&[0xffu8])), "field text: not UTF-8 text");
    assert_fails(ids(&pp, 3i64), "field text: it holds numbers");
}

#[test]
fn only_the_text_is_needed() {
    let pp = Ops::default().compile(&(call("bpe", "key='body'") + "|keep('tokens')")).unwrap();
    assert_eq!(["body", "text", "tokens"].map(|name| pp.needs(name)), [true, false, false]);
}

#[test]
fn bad_arguments_are_refused() {
    for (pp, words) in [
        ("tokenize(max_len=16, eos='sticky')", "big_vision's argument max_len is absent"),
        ("tokenize(16, 'sticky')", "big_vision's argument max_len is absent"),
        ("tokenize(model='c4_en')", "give a Hugging Face tokenizer"),
        ("tokenize('t.json', eos='sticky')", "eos: expected a token's id, not \"sticky\""),
        ("tokenize('t.json', bos=-1)", "bos: expected a token's id, not -1"),
        ("tokenize('t.json', eos=2147483648)", "expected a token's id"),
        ("tokenize('t.json', key='a', inkey='b')", "key and inkey both"),
        ("tokenize(eos=0)", "it names no tokenizer"),
        ("tokenize('absent.json')", "tokenize: absent.json: "),
    ] {
        assert_fails(Ops::default().compile(pp), words);
    }
}

#[test]
fn a_damaged_file_is_refused_with_its_name_and_the_cause() {
    let changed = |pointer, value| {
        let mut json = read("bpe");
        *json.pointer_mut(pointer).unwrap() = value;
        json.to_string().into_bytes()
    };
    for (contents, cause) in [
        (fs::read(path("bpe")).unwrap()[..999].to_vec(), "EOF while parsing"),
        (b"\n\x0e\n\x05<unk>\x15\xff".to_vec(), "not UTF-8 text"),
        (br#"{"model_max_length": 1024}"#.to_vec(), "it has no \"model\""),
        (changed("/model/vocab/a", json!(u32::MAX)), "\"a\" has the id 4294967295"),
        (changed("/model/merges/0/0", json!("no such token")), "no such token"),
        (changed("/pre_tokenizer/type", json!("Novel")), "Novel"),
        (
            changed(
                "/normalizer",
                json!({"type": "Precompiled", "precompiled_charsmap": "AAAAAAAA"}),
            ),
            "if it is damaged",
        ),
    ] {
        let (pp, file) = with_contents(contents);
        let error = pp.unwrap_err().to_string();
        assert!(error.contains(file.path().to_str().unwrap()) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_byte_order_mark_is_passed_over() {
    with_contents(format!("\u{feff}{:#}", read("bpe"))).0.unwrap();
}

#[test]
fn fingerprints_have_the_contents_and_arguments_but_not_the_path() {
    let hashes = |pp: Pp| (pp.pinned().unwrap(), pp.fingerprint_of(&["tokens"]));
    let of = |pp: &str| hashes(Ops::default().compile(pp).unwrap());
    let plain = of(&call("bpe", ""));
    assert_eq!(plain, (3_745_095_635_189_771_958, 3_745_095_635_189_771_958));
    assert_eq!(hashes(with_contents(fs::read(path("bpe")).unwrap()).0.unwrap()), plain);
    assert_eq!(of(&call("bpe", "inkey='text', eos=None, outkey='tokens'")), plain);

    let mut seen = vec![plain];
    let others = ["eos=0", "eos=1", "bos=0", "key='a'", "outkey='a'"].map(|it| call("bpe", it));
    for pp in others.iter().chain([&call("unigram", "")]) {
        let new = of(pp);
        assert!(seen.iter().all(|old| old.0 != new.0 && old.1 != new.1), "{pp}");
        seen.push(new);
    }
    let lowered = of(&format!("lower|{}", call("bpe", "")));
    assert!(lowered.0 == plain.0 && lowered.1 != plain.1);
}
