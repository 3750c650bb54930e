//! Notices samples that are probably several, because their files have a dot in their names.

/// More fields with one ending than any sample is likely to have.
const MANY_FIELDS: usize = 16;

/// A warning if `fields` look like `01.txt` and `02.txt`, which `22.01.txt` and `22.02.txt` give.
pub(crate) fn warning<'a>(
    key: &str,
    fields: impl Iterator<Item = &'a str> + Clone,
) -> Option<String> {
    let dotted = fields.filter(|field| field.contains('.'));
    dotted.clone().nth(1)?;
    let split = |field: &'a str| {
        let (stem, ending) = field.strip_suffix(".gz").unwrap_or(field).rsplit_once('.')?;
        Some((ending, stem, field))
    };
    let mut dotted: Vec<_> = dotted.filter_map(split).collect();
    dotted.sort_unstable();
    let is_numbered = |stem: &str| {
        stem.split(['.', '_', '-']).any(|part| part.starts_with(|it: char| it.is_ascii_digit()))
    };
    let merged = dotted.chunk_by(|a, b| a.0 == b.0).find(|alike| {
        alike.len() > MANY_FIELDS || (alike.len() > 1 && alike.iter().all(|it| is_numbered(it.1)))
    })?;
    Some(format!(
        "{key}.{} and {key}.{} are fields of one sample, because a key ends at the first dot of a file's name; if they are separate samples, rename them with no dot in the key",
        merged[0].2, merged[1].2
    ))
}
