//! A mapped file that shrinks gives an error: never a signal, and never zeros for data.

use feedline_storage::file::Map;

#[test]
fn any_truncation_is_an_error() {
    for len in [0, 4096, 50_000, 99_000] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), [vec![7; 99_001], vec![0; 999]].concat()).unwrap();
        let Some(map) = Map::new(file.as_file(), file.path(), 100_000) else {
            return eprintln!("SKIPPED: files in the temporary folder are not mapped here");
        };
        let sum = || map.read(|bytes| bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>());
        assert_eq!(sum().unwrap(), 7 * 99_001);
        file.as_file().set_len(len).unwrap();
        assert!(sum().unwrap_err().to_string().contains("truncated"));
    }
}

#[test]
fn a_set_that_does_not_fit_in_memory_is_not_mapped() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), b"data").unwrap();
    assert!(Map::new(file.as_file(), file.path(), u64::MAX).is_none());
}
