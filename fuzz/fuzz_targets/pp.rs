//! The parser of `pp` never panics, limits nesting, and returns no more than its input holds.

#![no_main]

use feedline_ops::{Call, Literal};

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

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let pp = String::from_utf8_lossy(bytes);
    let mut parsed = 0;
    for call in Call::parse_all(&pp).unwrap_or_default() {
        parsed += call.name.len();
        for literal in call.arguments.iter().chain(call.keywords.iter().map(|(_, value)| value)) {
            assert!(depth(literal) <= MAX_NESTING);
            parsed += size(literal);
        }
    }
    assert!(parsed <= pp.len());

    // A fuzzer seldom nests this deep, so the input is also tried inside too many brackets.
    let (open, close) = ("[".repeat(MAX_NESTING + 1), "]".repeat(MAX_NESTING + 1));
    assert!(Call::parse_all(&format!("f({open}{pp}{close})")).is_err());
});
