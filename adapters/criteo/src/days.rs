//! The order of days whose names were sorted as text, which puts `day_10` before `day_2`.

use std::cmp::Ordering;

/// Sorts `days` by the numbers in their names, if they are in the order that a shell or a glob
/// gives. Any other order was chosen by the user, and stays.
#[doc(hidden)]
pub fn sort_days<T>(days: &mut [T], name: impl Fn(&T) -> String) {
    if days.windows(2).all(|pair| in_text_order(&name(&pair[0]), &name(&pair[1]))) {
        days.sort_by(|a, b| by_number(&name(a), &name(b)));
    }
}

/// Whether a file's name has a day's number, as `day_7_dense.npy` does.
pub(crate) fn is_day(name: &str) -> bool {
    let numbered = |rest: &str| rest.trim_start_matches(['_', '-']).starts_with(char::is_numeric);
    name.to_lowercase().split("day").skip(1).any(numbered)
}

/// The runs of digits in `name`, and the text between them.
fn pieces(name: &str) -> impl Iterator<Item = &[u8]> {
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
}

fn in_text_order(a: &str, b: &str) -> bool {
    // Whether `day_1` or `day_10` comes first depends on what follows, and on the locale.
    let first_difference = pieces(a).zip(pieces(b)).find(|(a, b)| a != b);
    first_difference.is_none_or(|(a, b)| a < b || a.starts_with(b))
}

/// Compares runs of digits as numbers, and the rest as text.
fn by_number(a: &str, b: &str) -> Ordering {
    fn key(piece: &[u8]) -> (usize, &[u8]) {
        match piece[0].is_ascii_digit() {
            true => {
                let digits = &piece[piece.iter().take_while(|&&digit| digit == b'0').count()..];
                (digits.len(), digits)
            }
            false => (usize::MAX, piece),
        }
    }
    pieces(a).map(key).cmp(pieces(b).map(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_were_sorted_as_text_are_moved() {
        for (given, wanted) in [
            ("day_0 day_1 day_10 day_2 day_9", "day_0 day_1 day_2 day_9 day_10"),
            ("day_0.gz day_10.gz day_1.gz day_2.gz", "day_0.gz day_1.gz day_2.gz day_10.gz"),
            ("d10/log d9/log", "d9/log d10/log"),
            ("day_09 day_10", "day_09 day_10"),
            ("day_9 day_10 day_2", "day_9 day_10 day_2"),
            ("day_2 day_1 day_0", "day_2 day_1 day_0"),
            ("train.txt test.txt", "train.txt test.txt"),
        ] {
            let mut days: Vec<&str> = given.split(' ').collect();
            sort_days(&mut days, |name| name.to_string());
            assert_eq!(days.join(" "), wanted);
        }
    }
}
