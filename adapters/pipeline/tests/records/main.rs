//! The record formats, on files that `scripts/write_test_records.py` wrote with their own writers.

mod chunks;
mod common;
mod jsonl;
mod mds;
mod megatron;
mod tfds;
mod tfrecord;
mod tokens;
