//! The audit as one HTML page, with no script and nothing to fetch.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use feedline_core::Result;
use feedline_core::audit::{Finding, Verdict};
use feedline_storage::file;

use crate::log::Log;
use crate::picture::{Drawing, Picture};
use crate::replay::View;

/// Bright on black. Where ranks meet in a pixel their colours add up, toward white.
const COLORS: [u32; 8] =
    [0x3d9bff, 0xff9a1f, 0x3ddc6b, 0xff4fa3, 0xffe83d, 0xa06bff, 0x2fe6e0, 0xff4a3d];
/// The heatmap's left, top, width and height in its drawing.
const PLOT: [f64; 4] = [92.0, 8.0, 744.0, 380.0];
const MAX_BARS: u32 = 16;

impl Log {
    /// Writes `verdict`, a heatmap and how often samples were seen as one self-contained page.
    pub fn report(&self, verdict: &Verdict, path: impl AsRef<Path>) -> Result<()> {
        let first = self.timeline.spans.iter().map(|span| span.start).min().unwrap_or(0);
        let drawing = Drawing::new().size(372, 380)?.storage_rows(true).skip(first);
        let picture = self.draw_in(&drawing, View::Trained, |rank| {
            let [_, color @ ..] = COLORS[rank as usize % COLORS.len()].to_be_bytes();
            color
        })?;
        let png = BASE64_STANDARD.encode(picture.png(&picture.heatmap.pixels_by_hue())?);
        let page = fmt::from_fn(|f| {
            f.write_str(include_str!("report.html"))?;
            self.verdict(f, verdict)?;
            heatmap(f, &picture, first, &png)?;
            self.legend(f)?;
            times_seen(f, &verdict.times_seen)
        });
        file::write(path.as_ref(), |out| write!(out, "{page}"))
    }

    fn verdict(&self, f: &mut Formatter<'_>, verdict: &Verdict) -> fmt::Result {
        let tone = verdict.findings.first().map_or("sound", |finding| finding.kind.level());
        writeln!(f, "<h1 class={tone}>{}</h1>", verdict.headline())?;
        let (score, summary) = (verdict.shuffle_score, verdict.summary());
        writeln!(f, "<p>Shuffle score <b>{score:.2}</b>. {summary}.</p>")?;
        writeln!(f, "<p class=soft>Loader {}</p>", escaped(self.loader()))?;
        for Finding { kind, seen, cause, cure, examples, .. } in &verdict.findings {
            writeln!(f, "<section class={0}><h3>{0}: {kind}</h3><dl>", kind.level())?;
            writeln!(f, "<dt>Seen<dd>{}", escaped(seen))?;
            if !examples.is_empty() {
                f.write_str("<dt>Keys<dd>")?;
                examples.iter().try_for_each(|key| writeln!(f, "<code>{}</code>", escaped(key)))?;
            }
            writeln!(
                f,
                "<dt>Cause<dd>{}<dt>Cure<dd>{}</dl></section>",
                escaped(cause),
                escaped(cure)
            )?;
        }
        let mut notes = self.warnings().iter().chain(&verdict.notes);
        notes.try_for_each(|note| writeln!(f, "<p class=soft>{}</p>", escaped(note)))
    }

    fn legend(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = &self.timeline.facts.rank_names;
        f.write_str("<p class=legend>")?;
        for (place, color) in COLORS.iter().enumerate().take(names.len()) {
            let ranks: Vec<&str> =
                names[place..].iter().step_by(COLORS.len()).map(String::as_str).collect();
            let more = if ranks.len() > 3 { ", ..." } else { "" };
            let ranks = escaped(ranks[..ranks.len().min(3)].join(", "));
            writeln!(f, "<span><i style=background:#{color:06x}></i>rank {ranks}{more}</span>")?;
        }
        f.write_str("</p>\n")
    }
}

fn heatmap(f: &mut Formatter<'_>, picture: &Picture, first_step: u64, png: &str) -> fmt::Result {
    let [left, top, width, height] = PLOT;
    let (bottom, across, down) = (top + height, picture.width(), picture.height());
    let (steps, samples) = (picture.steps_per_pixel(), picture.samples_per_pixel());
    writeln!(
        f,
        "<h2>Which samples came when</h2>\n<p class=soft>A sound run is even noise. Lines are \
         storage order, a repeating pattern is a repeated order, and pale pixels hold several \
         ranks. A pixel is {steps} &times; {samples} (steps &times; samples).</p>\n\
         <svg viewBox='0 0 860 436' role=img aria-label='Samples against steps'>\n\
         <image x={left} y={top} width={width} height={height} preserveAspectRatio=none \
         href='data:image/png;base64,{png}' />"
    )?;
    for (step, share) in ticks(first_step, across.saturating_mul(steps)) {
        let (x, y) = (left + share * width, bottom + 20.0);
        writeln!(
            f,
            "<path d='M{x:.1} {bottom}v5' /><text x={x:.1} y={y} text-anchor=middle>{step}</text>"
        )?;
    }
    for (sample, share) in ticks(0, down * samples) {
        let (x, y) = (left - 9.0, top + share * height);
        writeln!(
            f,
            "<path d='M{left} {y:.1}h-5' /><text x={x} y={y:.1} dy=4 text-anchor=end>{sample}</text>"
        )?;
    }
    let (x, y) = (left + width / 2.0, top + height / 2.0);
    writeln!(
        f,
        "<text x={x} y=430 text-anchor=middle>step</text>\n<text text-anchor=middle \
         transform='translate(12 {y}) rotate(-90)'>samples seen, in storage order</text>\n</svg>"
    )
}

/// Round numbers on an axis of `length` from `first`, each with its share of the way along.
fn ticks(first: u64, length: u64) -> impl Iterator<Item = (u64, f64)> {
    let unit = 10u64.pow((length / 7).max(1).ilog10());
    let gap = [1, 2, 5]
        .map(|times| times * unit)
        .into_iter()
        .find(|gap| length / gap <= 7)
        .unwrap_or(10 * unit);
    let numbers = (first.div_ceil(gap)..=u64::MAX).map_while(move |count| count.checked_mul(gap));
    numbers
        .take_while(move |at| at - first < length)
        .map(move |at| (at, (at - first) as f64 / length as f64))
}

fn times_seen(f: &mut Formatter<'_>, counts: &BTreeMap<u32, u64>) -> fmt::Result {
    let most = counts.keys().next_back().copied().unwrap_or(0);
    let width = if counts.len() > MAX_BARS as usize { most.div_ceil(MAX_BARS) } else { 1 };
    // Unseen samples keep a bar of their own.
    let mut bars = BTreeMap::<u32, u64>::new();
    for (times, samples) in counts {
        *bars.entry(times.div_ceil(width)).or_default() += samples;
    }
    let longest = bars.values().copied().fold(1, u64::max) as f64;
    f.write_str("<h2>How often samples were seen</h2>\n<table><tr><th>times<th>samples<th>\n")?;
    for (bar, samples) in bars {
        let (last, percent) = (bar.saturating_mul(width), 100.0 * samples as f64 / longest);
        let from = if width > 1 && bar > 0 {
            format!("{}&ndash;", last - width + 1)
        } else {
            String::new()
        };
        writeln!(f, "<tr><td>{from}{last}<td>{samples}<td><div style=width:{percent:.1}%></div>")?;
    }
    f.write_str("</table>\n</html>\n")
}

/// A user's text, escaped for HTML.
fn escaped(text: impl Display) -> String {
    text.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
