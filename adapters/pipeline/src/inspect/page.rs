//! An inspection as one HTML page, with no script and nothing to fetch.

use std::fmt::{self, Formatter};

use super::cell::Cell;
use super::fields::Field;
use super::histogram::Histogram;
use super::picture::Thumbnail;
use super::source::{SampleView, SourceView};
use super::words::{cut, escape_controls, number};

const MAX_CHARACTERS: usize = 2000;
/// A text of up to this length stands beside its name.
const INLINE_CHARACTERS: usize = 24;
/// An image with no longer side is enlarged without smoothing.
const SMALL_SIDE: usize = 128;

pub(super) fn write(
    f: &mut Formatter<'_>,
    sources: &[SourceView],
    unused: &[String],
) -> fmt::Result {
    f.write_str(include_str!("page.html"))?;
    sources.iter().try_for_each(|view| source(f, view))?;
    for name in unused {
        writeln!(f, "<p class=soft>{} has weight 0, and is not opened.</p>", escaped(name))?;
    }
    f.write_str("</html>\n")
}

/// A user's text, for an element's content. It never goes into an attribute.
fn escaped(text: &str) -> String {
    let text = escape_controls(&cut(text, MAX_CHARACTERS), &['\n', '\t']);
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn source(f: &mut Formatter<'_>, view: &SourceView) -> fmt::Result {
    writeln!(f, "<section><h1>{}</h1>\n<dl class=facts>", escaped(&view.title))?;
    for (name, fact) in &view.facts {
        writeln!(f, "<div class={name}><dt>{name}<dd>{}</div>", escaped(fact))?;
    }
    f.write_str("</dl>\n")?;
    if view.failures > 0 {
        writeln!(f, "<p class=error>Samples that failed: {}.</p>", number(view.failures))?;
    }
    f.write_str("<h2>Splits</h2>\n<table>\n")?;
    for (name, size) in &view.splits {
        writeln!(f, "<tr><th>{}<td>{}", escaped(name), escaped(size))?;
    }
    f.write_str("</table>\n")?;
    view.notes.iter().try_for_each(|note| writeln!(f, "<p class=soft>{}</p>", escaped(note)))?;
    if !view.fields.is_empty() {
        writeln!(f, "<h2>Fields <small>in {}</small></h2>\n<table class=fields>", view.looked_at)?;
        view.fields.iter().try_for_each(|it| field(f, it))?;
        f.write_str("</table>\n")?;
    }
    if view.fields.iter().any(|field| !field.histograms.is_empty()) {
        writeln!(f, "<h2>Lengths <small>in {}</small></h2>\n<div class=grid>", view.looked_at)?;
        for field in &view.fields {
            field.histograms.iter().try_for_each(|it| histogram(f, &field.name, it))?;
        }
        f.write_str("</div>\n")?;
    }
    if !view.shown.is_empty() {
        let has_prose = (view.shown.iter().flat_map(|it| &it.cells))
            .any(|(_, cell)| cell.thumbnail.is_none() && cell.start.len() > 200);
        writeln!(
            f,
            "<h2>Samples</h2>\n<div class='grid {}'>",
            if has_prose { "wide" } else { "narrow" }
        )?;
        view.shown.iter().try_for_each(|it| sample(f, it))?;
        f.write_str("</div>\n")?;
    }
    f.write_str("</section>\n")
}

fn field(f: &mut Formatter<'_>, field: &Field) -> fmt::Result {
    for (at, form) in field.forms.iter().enumerate() {
        let name = if at == 0 { escaped(&field.name) } else { String::new() };
        let (shape, remarks) = (escaped(&form.shape), escaped(&form.remarks.join("; ")));
        writeln!(f, "<tr><th>{name}<td><code>{shape}</code><td class=soft>{remarks}")?;
    }
    Ok(())
}

fn histogram(f: &mut Formatter<'_>, name: &str, histogram: &Histogram) -> fmt::Result {
    let ([least, median, greatest], bars) = (histogram.summary().map(number), histogram.bars());
    writeln!(
        f,
        "<figure><h3>{} <small>{}</small></h3>\n\
         <p class=soft>{least} to {greatest}, median {median}</p>\n<table class=bars>",
        escaped(name),
        histogram.measure
    )?;
    let longest = bars.iter().map(|bar| bar.1).fold(1, usize::max) as f64;
    for (range, count) in bars {
        let [first, last] = [*range.start(), *range.end()].map(number);
        let range = if first == last { first.to_string() } else { format!("{first}&ndash;{last}") };
        let percent = 100.0 * count as f64 / longest;
        writeln!(f, "<tr><th>{range}<td><div style=width:{percent:.1}%></div><td>{count}")?;
    }
    f.write_str("</table></figure>\n")
}

fn sample(f: &mut Formatter<'_>, view: &SampleView) -> fmt::Result {
    let class = if view.error.is_some() { " class=failed" } else { "" };
    writeln!(f, "<article{class}><h3>{}</h3>", escaped(&view.key))?;
    if let Some(error) = &view.error {
        writeln!(f, "<p class=error>{}</p>", escaped(error))?;
    }
    let (pictures, others): (Vec<_>, Vec<_>) =
        view.cells.iter().partition(|(_, cell)| cell.thumbnail.is_some());
    pictures.into_iter().chain(others).try_for_each(|(name, it)| cell(f, name, it))?;
    f.write_str("</article>\n")
}

fn cell(f: &mut Formatter<'_>, name: &str, cell: &Cell) -> fmt::Result {
    let (name, start) = (escaped(name), escaped(&cell.start));
    let Some(label) = cell.label() else {
        return writeln!(f, "<p><b>{name}</b> <code>{start}</code></p>");
    };
    if cell.is_text() && (1..=INLINE_CHARACTERS).contains(&cell.shape[0]) && !start.contains('\n') {
        return writeln!(f, "<p><b>{name}</b> <bdi class=text>{start}</bdi></p>");
    }
    writeln!(f, "<p><b>{name}</b> <small>{label}</small></p>")?;
    match &cell.thumbnail {
        Some(thumbnail) => picture(f, thumbnail),
        None if start.is_empty() => Ok(()),
        None if cell.is_text() => writeln!(f, "<div class=text dir=auto>{start}</div>"),
        None => writeln!(f, "<div class=numbers>{start}</div>"),
    }
}

fn picture(f: &mut Formatter<'_>, thumbnail: &Thumbnail) -> fmt::Result {
    let ([height, width, _], png) = (thumbnail.shape, thumbnail.encoded().unwrap_or_default());
    let class = if height.max(width) <= SMALL_SIDE { " class=small" } else { "" };
    writeln!(
        f,
        "<img{class} width={width} height={height} alt='The image' src='data:image/png;base64,{png}'>"
    )?;
    match thumbnail.scaled_from {
        Some([black, white]) => {
            writeln!(
                f,
                "<p><small>Scaled for display: {black} is black, {white} is white.</small></p>"
            )
        }
        None => Ok(()),
    }
}
