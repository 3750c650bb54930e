//! A process has one global `tracing` subscriber, so these tests have a process of their own.

use feedline_monitor::{Capture, ChromeTrace, Profiler, trace_layer};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

#[test]
fn a_programs_own_subscriber_needs_the_layer_and_a_full_trace_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let capture = Capture::new(folder.path(), 0);
    tracing_subscriber::registry().with(LevelFilter::OFF).init();
    let mut trace = ChromeTrace::new();
    assert!(trace.start(&capture).unwrap_err().to_string().contains("trace_layer()"));

    let _own = tracing_subscriber::registry().with(trace_layer()).set_default();
    let span = || tracing::info_span!("mine");
    assert!(span().is_disabled());
    trace.start(&capture).unwrap();
    (0..250_000).for_each(|_| span().in_scope(|| ()));
    let text = std::fs::read_to_string(trace.stop(&capture).unwrap()).unwrap();
    assert_eq!(text.matches("\"mine\"").count(), 200_000);
    assert!(text.contains("the trace is full"));
    assert!(span().is_disabled());
}
