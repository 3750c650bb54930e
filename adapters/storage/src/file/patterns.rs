//! Brace patterns and globs.

use std::path::PathBuf;

use feedline_core::{Error, Result};

const MAX_NAMES: usize = 1 << 22;
const MAX_GROUPS: usize = 32;

/// The names of a brace pattern, in its order: `a-{08..10}.tar`, `{train,val}/x.tar`. Up to 2^22.
pub fn expand_braces(pattern: &str) -> Result<Vec<String>> {
    let too_many = || {
        Error::new(format!(
            "{pattern}: a pattern has at most {MAX_GROUPS} groups and {MAX_NAMES} names"
        ))
    };
    if pattern.matches('{').count() > MAX_GROUPS {
        return Err(too_many());
    }
    expand(pattern).ok_or_else(too_many)
}

fn expand(pattern: &str) -> Option<Vec<String>> {
    let Some((before, parts, after)) = first_group(pattern) else {
        return Some(vec![pattern.into()]);
    };
    let (mut middles, ends) = (Vec::new(), expand(after)?);
    let room = MAX_NAMES / ends.len();
    match (&parts[..], Sequence::parse(parts[0])) {
        (&[_], Some(sequence)) => {
            (sequence.steps() < room as u64).then_some(())?;
            middles.extend((0..=sequence.steps()).map(|at| sequence.item(at)));
        }
        // Braces around neither a list nor a range are part of the name.
        (&[only], None) => middles.extend(expand(only)?.iter().map(|inner| format!("{{{inner}}}"))),
        _ => {
            for part in parts {
                middles.extend(expand(part)?);
                (middles.len() <= room).then_some(())?;
            }
        }
    }
    (middles.len() <= room).then_some(())?;
    Some(
        middles
            .iter()
            .flat_map(|middle| ends.iter().map(move |end| format!("{before}{middle}{end}")))
            .collect(),
    )
}

/// The text before the first pair of braces, the parts between its commas, and the text after it.
fn first_group(pattern: &str) -> Option<(&str, Vec<&str>, &str)> {
    let open = pattern.find('{')?;
    let (mut depth, mut start, mut parts) = (0, open + 1, Vec::new());
    for (at, byte) in pattern.bytes().enumerate().skip(open + 1) {
        match (byte, depth) {
            (b',' | b'}', 0) => parts.push(&pattern[std::mem::replace(&mut start, at + 1)..at]),
            (b'{', _) => depth += 1,
            (b'}', _) => depth -= 1,
            _ => {}
        }
        if byte == b'}' && start == at + 1 {
            return Some((&pattern[..open], parts, &pattern[start..]));
        }
    }
    None
}

/// `first..last` or `first..last..step`, of numbers or of letters.
struct Sequence {
    first: u64,
    last: u64,
    step: u64,
    /// The width to which a leading zero pads the numbers. Letters have none.
    width: Option<usize>,
}

impl Sequence {
    fn parse(text: &str) -> Option<Self> {
        let (first, rest) = text.split_once("..")?;
        let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
        let step = step.parse::<i64>().ok()?.unsigned_abs().max(1);
        if let (&[first @ b'a'..=b'z'], &[last @ b'a'..=b'z'])
        | (&[first @ b'A'..=b'Z'], &[last @ b'A'..=b'Z']) = (first.as_bytes(), last.as_bytes())
        {
            return Some(Self { first: first.into(), last: last.into(), step, width: None });
        }
        let padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
        let width = Some(if padded { first.len().max(last.len()) } else { 0 });
        Some(Self { first: first.parse().ok()?, last: last.parse().ok()?, step, width })
    }

    fn steps(&self) -> u64 {
        self.first.abs_diff(self.last) / self.step
    }

    fn item(&self, at: u64) -> String {
        let Self { first, last, step, width } = *self;
        let value = if first <= last { first + at * step } else { first - at * step };
        match width {
            Some(width) => format!("{value:0width$}"),
            None => char::from(value as u8).into(),
        }
    }
}

/// The matches of the glob `name`, in name order. Having none is an error.
pub(crate) fn glob_matches(name: &str) -> Result<Vec<PathBuf>> {
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(name, options).map_err(|error| Error::at(name, error))?;
    let mut matches = matches.collect::<Result<Vec<PathBuf>, _>>().map_err(Error::other)?;
    // A folder would bring again the files that `**` finds in it.
    matches.retain(|path| !(name.contains("**") && path.is_dir()));
    if matches.is_empty() {
        return Err(Error::new(format!("{name} matches no file")));
    }
    matches.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(matches)
}

#[cfg(test)]
mod tests {
    use super::expand_braces;

    #[test]
    fn braces_expand_as_in_a_shell() {
        for (pattern, names) in [
            ("a-{08..10}.tar", "a-08.tar a-09.tar a-10.tar"),
            ("{9..11}", "9 10 11"),
            ("{2..0}", "2 1 0"),
            ("{00..11..5}", "00 05 10"),
            ("x{a..c}{E..A..3}", "xaE xaB xbE xbB xcE xcB"),
            ("{a,b}/{0..1}", "a/0 a/1 b/0 b/1"),
            ("{x{1..2},y,}z", "x1z x2z yz z"),
            ("{größe}{0..1}", "{größe}0 {größe}1"),
            ("open{1..2", "open{1..2"),
        ] {
            assert_eq!(expand_braces(pattern).unwrap().join(" "), names);
        }
    }

    #[test]
    fn a_huge_pattern_is_refused_before_it_is_made() {
        for pattern in ["{0..99999999999}", "{0..9999}{0..9999}", &"{".repeat(100_000)] {
            assert!(expand_braces(pattern).unwrap_err().to_string().contains("at most"));
        }
    }
}
