//! Packed rows of documents, as arrays.

use feedline_core::Result;

use super::tokens::Tokens;
use crate::array::{collate_examples, write_mask};
use crate::{Arrays, DType, Example, Packing, Rows};

pub(super) fn collate(
    packing: &Packing,
    rows: &mut Rows<'_, Tokens>,
    arrays: &mut Arrays,
) -> Result<()> {
    arrays.clear();
    let documents = |row: usize| &rows.samples[rows.contents.row(row)];
    for (key, (name, &length)) in packing.names.iter().zip(&packing.lengths).enumerate() {
        let (names, shape) = (Packing::columns_of(name), [rows.len(), length]);
        let [tokens, segments, positions] = arrays
            .add(names.each_ref().map(|name| (name.as_str(), DType::I32, &shape[..])))
            .map(|array| bytemuck::cast_slice_mut::<u8, i32>(array.bytes_mut()));
        let counting: Vec<i32> = (0..length as i32).collect();
        for row in 0..rows.len() {
            let mut at = row * length;
            for (segment, document) in (1..).zip(documents(row)) {
                let cells = at..at + document.tokens(key).len();
                if cells.len() > length {
                    let problem = "it is longer than a row, and hosts with examples of their own cannot split it";
                    return Err(rows.error(row, problem).cure(
                        "evaluate one set on all hosts, or choose PackLong::Truncate or PackLong::Drop",
                    ));
                }
                at = cells.end;
                tokens[cells.clone()].copy_from_slice(document.tokens(key));
                if let Some((own_segments, own_positions)) = document.finished() {
                    segments[cells.clone()].copy_from_slice(own_segments);
                    positions[cells].copy_from_slice(own_positions);
                    continue;
                }
                segments[cells.clone()].fill(segment);
                positions[cells.clone()].copy_from_slice(&counting[..cells.len()]);
            }
            for cells in [&mut *tokens, segments, positions] {
                cells[at..(row + 1) * length].fill(0);
            }
        }
    }
    if rows.masked {
        collate_carried(rows, arrays)?;
        let counts = |row| documents(row).first().is_some_and(|one| !one.is_masked());
        write_mask(arrays, (0..rows.len()).map(counts));
    }
    *rows.truncated += rows.samples.iter().filter(|document| document.truncated).count() as u64;
    Ok(())
}

/// Adds the columns of fields such as `_id`. A packed row has a list of its documents' values.
fn collate_carried(rows: &Rows<'_, Tokens>, arrays: &mut Arrays) -> Result<()> {
    let template = rows.template().map(|document| &document.carried);
    if !rows.packed {
        let examples = rows.iter().map(|row| row.map(|document| &document.carried));
        return collate_examples(rows, examples, template, arrays);
    }
    let list = |row: usize| {
        let documents = &rows.samples[rows.contents.row(row)];
        let carried: Vec<&Example> = documents.iter().map(|document| &document.carried).collect();
        let list = (!carried.is_empty()).then(|| Example::stack(&carried));
        list.transpose().map_err(|error| rows.error(row, error))
    };
    let lists = (0..rows.len()).map(list).collect::<Result<Vec<_>>>()?;
    let template = template.map(|example| Example::stack(&[example])).transpose()?;
    let template = lists.iter().flatten().next().or(template.as_ref());
    collate_examples(rows, lists.iter().map(Option::as_ref), template, arrays)
}
