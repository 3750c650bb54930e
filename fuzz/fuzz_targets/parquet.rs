//! The rows of a Parquet file are read or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("feedline-fuzz-{}.parquet", std::process::id()));
    feedline_formats::fuzzing::groups(feedline_formats::Parquet, bytes, &path);
    let _ = std::fs::remove_file(path);
});
