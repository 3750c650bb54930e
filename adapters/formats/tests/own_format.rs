//! A format from outside the crate, whose ranges cannot be trusted.

mod common;

use std::ops::Range;

use common::{contents, gzip, write};
use feedline_core::Result;
use feedline_formats::{Fields, Format, Scanner, Shards};

/// One record with one field, wherever it is told that they are.
#[derive(Debug)]
struct Claims(Range<u64>, Range<usize>);

impl Format for Claims {
    fn name(&self) -> &str {
        "claims"
    }

    fn endings(&self) -> &[&str] {
        &[".rec"]
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        file.stream()?;
        file.record(self.0.clone());
        Ok(())
    }

    fn fields(&self, _: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        fields.add("txt", self.1.clone());
        Ok(())
    }
}

#[test]
fn a_range_outside_the_file_or_the_record_is_an_error_that_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    for bytes in [b"0123456789".to_vec(), gzip(b"0123456789")] {
        write(&folder.path().join("a.rec"), bytes);
        let open = |record, field| Shards::new([&folder]).format(Claims(record, field)).open();
        assert_eq!(contents(open(4..10, 1..6).unwrap()).unwrap(), ["a.rec/0 txt=56789"]);
        for record in [4..11, 0..1 << 42, 5..u64::MAX] {
            let error = open(record, 0..1).unwrap_err().to_string();
            assert!(error.contains("a.rec: a record reaches past the end"), "{error}");
        }
        let error = contents(open(4..10, 1..7).unwrap()).unwrap_err().to_string();
        assert!(error.contains("a.rec") && error.contains("txt is at 1..7"), "{error}");
    }
}
