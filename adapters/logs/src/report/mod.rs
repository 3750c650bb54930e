//! The audit as one HTML page, with no script and nothing to fetch.

mod chart;

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use feedline_core::Result;
use feedline_core::audit::{Axis, Finding, Verdict};
use feedline_storage::file;

use self::chart::{Plot, escaped};
use crate::log::Log;
use crate::picture::{Drawing, Picture};
use crate::replay::View;

/// Bright on black. Where ranks meet in a pixel their colours add up, toward white.
const COLORS: [u32; 8] =
    [0x3d9bff, 0xff9a1f, 0x3ddc6b, 0xff4fa3, 0xffe83d, 0xa06bff, 0x2fe6e0, 0xff4a3d];
const MAX_BARS: u32 = 16;

impl Log {
    /// Writes `verdict` as one self-contained page, with a picture of each finding, a heatmap, and
    /// how often samples were seen.
    pub fn report(&self, verdict: &Verdict, path: impl AsRef<Path>) -> Result<()> {
        let first = self.timeline.spans.iter().map(|span| span.start).min().unwrap_or(0);
        let drawing = Drawing::new().size(300, 220)?.storage_rows(true).skip(first);
        let picture = self.draw_in(&drawing, View::Trained, |rank| {
            let [_, color @ ..] = COLORS[rank as usize % COLORS.len()].to_be_bytes();
            color
        })?;
        let png = BASE64_STANDARD.encode(picture.png(&picture.heatmap.pixels_by_hue())?);
        let page = fmt::from_fn(|f| {
            f.write_str(include_str!("head.html"))?;
            self.verdict(f, verdict)?;
            f.write_str("<h2>The whole run</h2>\n<div class=figures>\n")?;
            verdict.overview.iter().try_for_each(|figure| chart::draw(f, figure))?;
            heatmap(f, &picture, first, &png)?;
            self.legend(f)?;
            f.write_str("<figcaption>A good shuffle is even noise. Lines are storage order, and a repeating pattern is a repeated order.</figcaption></figure>\n</div>\n")?;
            times_seen(f, &verdict.times_seen)
        });
        file::write(path.as_ref(), |out| write!(out, "{page}"))
    }

    fn verdict(&self, f: &mut Formatter<'_>, verdict: &Verdict) -> fmt::Result {
        let tone = verdict.findings.first().map_or("sound", |finding| finding.kind.level());
        writeln!(f, "<h1 class={tone}>{}</h1>", verdict.headline())?;
        let (score, summary) = (verdict.shuffle_score, verdict.summary());
        writeln!(f, "<p>Shuffle score <b>{score:.2}</b>. {summary}.</p>")?;
        writeln!(f, "<p class=soft>The logs of loader {}</p>", escaped(self.loader()))?;
        for Finding { kind, seen, cause, cure, examples, figures, .. } in &verdict.findings {
            writeln!(
                f,
                "<section class={0}><h3>{0}: {kind}</h3>\n<div class=figures>",
                kind.level()
            )?;
            figures.iter().try_for_each(|figure| chart::draw(f, figure))?;
            f.write_str("<dl>")?;
            writeln!(f, "<dt>Seen<dd>{}", escaped(seen))?;
            if !examples.is_empty() {
                f.write_str("<dt>Keys<dd>")?;
                examples.iter().try_for_each(|key| writeln!(f, "<code>{}</code>", escaped(key)))?;
            }
            writeln!(
                f,
                "<dt>Cause<dd>{}<dt>Cure<dd>{}</dl></div></section>",
                with_code(cause),
                with_code(cure)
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
    let last_step =
        first_step.saturating_add(picture.width().saturating_mul(picture.steps_per_pixel()));
    let samples = picture.height().saturating_mul(picture.samples_per_pixel());
    let x = Axis { label: "step".into(), range: [first_step, last_step] };
    let y = Axis { label: "samples seen, in storage order".into(), range: [0, samples] };
    let plot = Plot::open(f, "Which samples came when", &x, &y)?;
    plot.image(f, png)?;
    plot.x_ticks(f)?;
    plot.y_ticks(f)?;
    f.write_str("</svg>\n")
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

/// The audit's own text, with what it has in backticks as code.
fn with_code(text: &str) -> String {
    let part = |(place, part): (usize, &str)| match place % 2 {
        0 => escaped(part),
        _ => format!("<code>{}</code>", escaped(part)),
    };
    text.split('`').enumerate().map(part).collect()
}
