//! The three forms that click logs are stored in, each as a table.

use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result};
use feedline_formats::{Table, TableColumn};
use feedline_storage::{Blob, Location, Reader};

use crate::day::{Day, check_lengths};
use crate::layout::{CATEGORIES, DENSE, ROW_BYTES};
use crate::math::Modulus;
use crate::npy::{Header, Number};

/// The ends of the names of torchrec's three files, and the width of each.
const TORCHREC: [(&str, usize); 3] =
    [("_dense.npy", DENSE), ("_sparse.npy", CATEGORIES), ("_labels.npy", 1)];
/// How many rows of a file, evenly spaced, go into its fingerprint.
const SAMPLED: u64 = 16;

/// The numbers are part of a dataset's fingerprint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Binary = 0,
    Days = 1,
    Torchrec = 2,
}

impl Form {
    pub(crate) fn of(name: &str) -> Self {
        match name.rsplit('.').next().map(str::to_ascii_lowercase).as_deref() {
            Some("npz") => Self::Days,
            Some("npy") => Self::Torchrec,
            _ => Self::Binary,
        }
    }
}

/// `modulus` is only for categories that would not fit in 32 bits otherwise.
pub(crate) fn table(blob: &Arc<Blob>, modulus: Option<Modulus>) -> Result<Table> {
    let whole_rows = TableColumn {
        name: "row".into(),
        blob: Arc::clone(blob),
        start: 0,
        width: ROW_BYTES as usize,
    };
    let name = blob.location().file_name().to_ascii_lowercase();
    match Form::of(&name) {
        Form::Binary if name.ends_with(".bin") => binary(whole_rows),
        Form::Binary => binary(whole_rows).map_err(|error| {
            error.cure("raw days must first go through `feedline criteo prepare`")
        }),
        Form::Torchrec => torchrec(blob),
        Form::Days => {
            let day = Day::open(blob)?;
            let table = Table::new(day.rows(), vec![whole_rows], day.fingerprint().finish());
            Ok(table
                .unpacked_by(move |still_wanted| Ok(Box::new(day.stream(modulus, &still_wanted)?))))
        }
    }
}

fn binary(column: TableColumn) -> Result<Table> {
    let size = column.blob.size()?;
    let (rows, over) = (size / ROW_BYTES, size % ROW_BYTES);
    if over != 0 {
        let cause = format_args!("is not whole rows of 160 bytes: {rows} rows and {over} bytes");
        return Err(Error::new(cause)
            .cure("it is an unfinished copy, or not a Criteo file of 40 int32 a row"));
    }
    let mut hash = Fingerprint::new();
    for (row, bytes) in sampled(&column, rows)? {
        // The file has no header, so the labels are all that tells it from other bytes.
        let label = bytes.first_chunk().map_or(0, |word| i32::from_le_bytes(*word));
        if !matches!(label, 0 | 1) {
            return Err(Error::new(format_args!("row {row} has the label {label}, not 0 or 1"))
                .cure("a Criteo .bin file is rows of 40 little-endian int32, with no header"));
        }
        hash = hash.bytes(&bytes);
    }
    Ok(Table::new(rows, vec![column], hash.finish()))
}

/// The day whose dense features are in `dense`. Each column is named for its type of number.
fn torchrec(dense: &Arc<Blob>) -> Result<Table> {
    let (mut columns, mut lengths, mut hash) = (Vec::new(), [("", 0); 3], Fingerprint::new());
    for (at, (end, width)) in TORCHREC.into_iter().enumerate() {
        let location = torchrec_sibling(&dense.location(), end)?;
        let blob = if at == 0 { Arc::clone(dense) } else { Arc::new(Blob::new(&location)) };
        let reader = Reader::new(Arc::clone(&blob), Arc::new(|| Ok(())))?;
        let header =
            Header::read(reader, blob.size()?).map_err(|error| error.context(&location))?;
        let rows = header.rows(width).map_err(|error| error.context(&location))?;
        if at == 0 && header.number != Number::F32 {
            return Err(Error::new("is not float32, as torchrec's logarithms are"));
        }
        let (name, width) = (header.number.name().into(), width * header.number.size());
        let column = columns.push_mut(TableColumn { name, blob, start: header.len, width });
        hash = sampled(column, rows)?.iter().fold(hash, |hash, (_, bytes)| hash.bytes(bytes));
        lengths[at] = (&end[1..], rows);
    }
    check_lengths(lengths)?;
    Ok(Table::new(lengths[0].1, columns, hash.finish()))
}

/// Some rows from the first to the last, each with its number.
fn sampled(column: &TableColumn, rows: u64) -> Result<Vec<(u64, Vec<u8>)>> {
    let count = rows.min(SAMPLED);
    let numbers = (0..count).map(|at| (rows - 1) * at / (count - 1).max(1));
    let start = |row: u64| column.start + row * column.width as u64;
    let bytes = column.blob.read(numbers.clone().map(|row| start(row)..start(row + 1)))?;
    Ok(numbers.zip(bytes.chunks(column.width).map(Vec::from)).collect())
}

/// The file of dense features of the torchrec day that `file` is one file of.
pub(crate) fn torchrec_dense(file: &Location) -> Result<Location> {
    torchrec_sibling(file, TORCHREC[0].0)
}

fn torchrec_sibling(file: &Location, end: &str) -> Result<Location> {
    let name = file.file_name();
    match TORCHREC.iter().find_map(|(end, _)| name.strip_suffix(end)).zip(file.parent()) {
        Some((day, folder)) => Ok(folder.join(&format!("{day}{end}"))),
        None => Err(Error::new("is not named as torchrec names a day's files")
            .context(file)
            .cure("the names end in _dense.npy, _sparse.npy and _labels.npy")),
    }
}
