//! The panic hook belongs to the process, so this test has one of its own.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use feedline_loader::{catch_panic, catch_parser_panic};

#[test]
fn only_a_parsers_panic_is_kept_from_the_hook() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    std::panic::set_hook(Box::new(|_| _ = CALLS.fetch_add(1, SeqCst)));

    let error = catch_parser_panic(|| -> u8 { panic!("a short page") }).unwrap_err().to_string();
    assert_eq!(error, "it is damaged, or cannot be read: a short page");
    assert_eq!(CALLS.load(SeqCst), 0);

    assert!(catch_panic(|| -> u8 { panic!("a bug") }).is_err());
    assert_eq!(CALLS.load(SeqCst), 1);
}
