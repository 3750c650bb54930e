//! The decoder of `npy` fields: an array is the end of its file, in some order.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(array) = feedline_formats::npy::read(bytes) {
        let mut stored = bytes[bytes.len() - array.bytes().len()..].to_vec();
        let mut decoded = array.bytes().to_vec();
        stored.sort_unstable();
        decoded.sort_unstable();
        assert_eq!(stored, decoded);
    }
});
