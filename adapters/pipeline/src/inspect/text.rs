//! An inspection for a terminal.

use std::fmt::{self, Formatter};

use super::cell::{Cell, Kind};
use super::source::{SampleView, SourceView};
use super::words::{cut, escape_controls, harmless_lines};

const MAX_VALUE: usize = 72;
const MAX_NAME: usize = 60;
const MAX_LINE: usize = 600;

pub(super) fn write(
    f: &mut Formatter<'_>,
    sources: &[SourceView],
    unused: &[String],
) -> fmt::Result {
    for source in sources {
        writeln!(f, "{}", line(&source.title))?;
        table(f, "  ", source.facts.iter().map(|(name, fact)| [(*name).into(), fact.clone()]))?;
        writeln!(f, "\nSplits")?;
        table(
            f,
            "  ",
            source.splits.iter().map(|(name, size)| [cut(name, MAX_NAME), size.clone()]),
        )?;
        if !source.fields.is_empty() {
            writeln!(f, "\nFields, in {}", source.looked_at)?;
        }
        let rows = source.fields.iter().flat_map(|field| {
            let names =
                std::iter::once(cut(&field.name, MAX_NAME)).chain(std::iter::repeat(String::new()));
            names
                .zip(&field.forms)
                .map(|(name, it)| [name, it.shape.clone(), it.remarks.join("; ")])
        });
        table(f, "  ", rows)?;
        if !source.shown.is_empty() {
            writeln!(f, "\nSamples")?;
        }
        source.shown.iter().try_for_each(|view| sample(f, view))?;
        writeln!(f)?;
        source.notes.iter().try_for_each(|note| writeln!(f, "{}", line(note)))?;
        if !source.notes.is_empty() {
            writeln!(f)?;
        }
    }
    unused
        .iter()
        .try_for_each(|name| writeln!(f, "{} has weight 0, and is not opened.", line(name)))
}

fn line(text: &str) -> String {
    escape_controls(&cut(text, MAX_LINE), &[])
}

/// Writes rows whose columns line up.
fn table<const N: usize>(
    f: &mut Formatter<'_>,
    indent: &str,
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<[String; N]> = rows.map(|row| row.map(|text| line(&text))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    for row in &rows {
        let padded = row.iter().zip(widths).map(|(text, width)| format!("{text:width$}"));
        writeln!(f, "{indent}{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

fn sample(f: &mut Formatter<'_>, view: &SampleView) -> fmt::Result {
    writeln!(f, "  {}", line(&view.key))?;
    if let Some(error) = &view.error {
        writeln!(
            f,
            "    error: {}",
            harmless_lines(&cut(error, MAX_LINE)).replace('\n', "\n    ")
        )?;
    }
    table(f, "    ", view.cells.iter().map(|(name, cell)| [cut(name, MAX_NAME), value(cell)]))
}

fn value(cell: &Cell) -> String {
    let (label, start) = (cell.label(), cut(&cell.start, MAX_VALUE));
    let is_cut = start != cell.start;
    match label {
        Some(label) if cell.is_text() => {
            let quote = if cell.kind == Kind::Text { "\"" } else { "b\"" };
            let text = start.replace('\\', "\\\\").replace('"', "\\\"");
            format!("{quote}{text}\"{}", if is_cut { format!(" ({label})") } else { String::new() })
        }
        // The list ends after a whole number.
        Some(label) if is_cut => {
            format!("{label} {}, …]", start.rsplit_once(',').map_or("[", |it| it.0))
        }
        Some(label) => format!("{label} {start}"),
        None => start,
    }
}
