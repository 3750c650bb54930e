//! What a mistyped name may have meant.

/// The cure for `name`, which is none of `names`: the nearest of them, or else the list of all.
pub(crate) fn suggest(name: &str, plural: &str, names: &[&str]) -> String {
    let lower = name.to_lowercase();
    let scored = names.iter().map(|&other| (strsim::jaro(&lower, other), other));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.75 => format!("did you mean {nearest}?"),
        Some(_) => format!("the {plural} are: {}", names.join(", ")),
        None => format!("it takes no {plural}"),
    }
}
