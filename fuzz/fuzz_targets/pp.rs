//! The parser of `pp` never panics, limits nesting, and returns no more than its input holds.
//! Its ops never panic, and use only the fields that they declare. What follows the input's first
//! zero byte is an image file for them to decode.

#![no_main]

use feedline_core::{Fingerprint, SampleRng};
use feedline_loader::{Array, DType, Example};
use feedline_ops::{Call, Literal, Ops};

/// The parser's limit.
const MAX_NESTING: usize = 32;

fn depth(literal: &Literal) -> usize {
    match literal {
        Literal::List(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A lower bound on the bytes that it takes to write `literal`.
fn size(literal: &Literal) -> usize {
    match literal {
        Literal::List(items) => 2 + items.iter().map(size).sum::<usize>(),
        Literal::Text(text) => 2 + text.len(),
        _ => 1,
    }
}

/// Whether no number in `literal` asks for a large array.
fn is_small(literal: &Literal) -> bool {
    match literal {
        Literal::List(items) => items.len() <= 4 && items.iter().all(is_small),
        Literal::Int(number) => *number <= 40,
        _ => true,
    }
}

fn apply(pp: &str, file: &[u8]) {
    let Ok(pp) = Ops::default().compile(pp) else { return };
    let pixels: Vec<u8> = (0..=104).collect();
    let mut all = Example::new()
        .with("image", Array::new(&pixels, &[5, 7, 3]).unwrap())
        .with("file", Array::list(file))
        .with("label", 3i64)
        .with("labels", Array::list(&[0, 2i32]))
        .with("empty", Array::zeros(DType::F32, &[0, 2]))
        .with("text", "A cat")
        .with("captions/text", r#"["a", "b"]"#);
    let needed = all.iter().filter(|field| pp.needs(field.0));
    let mut needed = needed.fold(Example::new(), |it, (name, value)| it.with(name, value.clone()));
    let run = |example| pp.apply(example, &mut SampleRng::keyed(Fingerprint::new())).is_ok();
    let is_ok = run(&mut all);
    assert_eq!(run(&mut needed), is_ok);
    assert!(!is_ok || needed == all);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (pp, file) = bytes.split_at(bytes.iter().position(|&it| it == 0).unwrap_or(bytes.len()));
    let pp = String::from_utf8_lossy(pp);
    // Ops may rightly allocate more than the fuzzer allows, so only modest ones are applied.
    let mut is_modest = pp.matches('|').count() < 6;
    let mut parsed = 0;
    for call in Call::parse_all(&pp).unwrap_or_default() {
        parsed += call.name.len();
        for literal in call.arguments.iter().chain(call.keywords.iter().map(|(_, value)| value)) {
            assert!(depth(literal) <= MAX_NESTING);
            parsed += size(literal);
            is_modest &= is_small(literal);
        }
    }
    assert!(parsed <= pp.len());
    match is_modest {
        true => apply(&pp, file.get(1..).unwrap_or_default()),
        false => _ = Ops::default().compile(&pp),
    }

    // A fuzzer seldom nests this deep, so the input is also tried inside too many brackets.
    let (open, close) = ("[".repeat(MAX_NESTING + 1), "]".repeat(MAX_NESTING + 1));
    assert!(Call::parse_all(&format!("f({open}{pp}{close})")).is_err());
});
