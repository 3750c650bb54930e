//! Draws a figure as SVG, small enough that its text can be read on a phone.

use std::fmt::{self, Display, Formatter};

use feedline_core::audit::{Axis, Figure, Guide, Marks, Series};

/// The edges of the area with the data, in a drawing of 360 by 280.
const LEFT: f64 = 58.0;
const RIGHT: f64 = 346.0;
const TOP: f64 = 20.0;
const BOTTOM: f64 = 240.0;

pub(super) fn draw(f: &mut Formatter<'_>, figure: &Figure) -> fmt::Result {
    let plot = Plot::open(f, &figure.title, &figure.x, &figure.y)?;
    match &figure.marks {
        Marks::Dots(dots) => plot.dots(f, dots)?,
        Marks::Lines(lines) => plot.lines(f, lines)?,
        Marks::Bars(bars) => plot.bars(f, bars)?,
        Marks::Matrix(names, cells) => matrix(f, names, cells)?,
    }
    figure.guides.iter().try_for_each(|guide| plot.guide(f, guide))?;
    f.write_str("</svg>\n")?;
    if let Marks::Lines(lines) = &figure.marks
        && lines.len() > 1
    {
        f.write_str("<p class=legend>")?;
        for (place, line) in lines.iter().enumerate() {
            write!(f, "<span><i class=s{place}></i>{}</span>", line.name)?;
        }
    }
    writeln!(f, "<figcaption>{}</figcaption></figure>", figure.caption)
}

/// The ranges of a figure's axes.
pub(super) struct Plot {
    x: [u64; 2],
    y: [u64; 2],
}

impl Plot {
    /// Begins a figure, with its title and the labels of its axes.
    pub(super) fn open(
        f: &mut Formatter<'_>,
        title: &str,
        x: &Axis,
        y: &Axis,
    ) -> Result<Self, fmt::Error> {
        let (title, across, down) = (escaped(title), (LEFT + RIGHT) / 2.0, (TOP + BOTTOM) / 2.0);
        writeln!(
            f,
            "<figure><h4>{title}</h4>\n<svg viewBox='0 0 360 280' role=img><title>{title}</title>\n\
             <text x={across} y=275>{}</text>\
             <text transform='translate(11 {down}) rotate(-90)'>{}</text>",
            escaped(&x.label),
            escaped(&y.label)
        )?;
        Ok(Self { x: x.range, y: y.range })
    }

    fn x(&self, value: f64) -> f64 {
        LEFT + share(self.x, value) * (RIGHT - LEFT)
    }

    fn y(&self, value: f64) -> f64 {
        BOTTOM - share(self.y, value) * (BOTTOM - TOP)
    }

    pub(super) fn x_ticks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (value, label) in ticks(self.x) {
            let (x, y) = (self.x(value as f64), BOTTOM + 18.0);
            write!(f, "<path d='M{x:.1} {BOTTOM}v5' /><text x={x:.1} y={y}>{label}</text>")?;
        }
        writeln!(f, "<path d='M{LEFT} {BOTTOM}H{RIGHT}' />")
    }

    pub(super) fn y_ticks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (value, label) in ticks(self.y) {
            let (x, y) = (LEFT - 7.0, self.y(value as f64));
            write!(
                f,
                "<path d='M{LEFT} {y:.1}h-4' /><text class=end x={x} y={y:.1} dy=4>{label}</text>"
            )?;
        }
        writeln!(f, "<path d='M{LEFT} {TOP}V{BOTTOM}' />")
    }

    /// Fills the plot with a PNG in base 64, whose first row is at the bottom.
    pub(super) fn image(&self, f: &mut Formatter<'_>, png: &str) -> fmt::Result {
        writeln!(
            f,
            "<image transform='translate({LEFT} {BOTTOM}) scale(1 -1)' width={} height={} \
             preserveAspectRatio=none href='data:image/png;base64,{png}' />",
            RIGHT - LEFT,
            BOTTOM - TOP
        )
    }

    fn dots(&self, f: &mut Formatter<'_>, dots: &[[f64; 2]]) -> fmt::Result {
        f.write_str("<path class=dots d='")?;
        dots.iter().try_for_each(|&[x, y]| write!(f, "M{:.1} {:.1}h0", self.x(x), self.y(y)))?;
        f.write_str("' />\n")?;
        self.x_ticks(f).and_then(|()| self.y_ticks(f))
    }

    /// The first line is drawn last, so that it hides the others where they agree.
    fn lines(&self, f: &mut Formatter<'_>, lines: &[Series]) -> fmt::Result {
        for (place, line) in lines.iter().enumerate().rev() {
            for part in &line.parts {
                write!(f, "<polyline class=s{place} points='")?;
                part.iter()
                    .try_for_each(|&[x, y]| write!(f, "{:.1},{:.1} ", self.x(x), self.y(y)))?;
                f.write_str("' />\n")?;
            }
        }
        self.x_ticks(f).and_then(|()| self.y_ticks(f))
    }

    fn bars(&self, f: &mut Formatter<'_>, bars: &[(String, u64, bool)]) -> fmt::Result {
        let pitch = (RIGHT - LEFT) / bars.len() as f64;
        let width = (0.8 * pitch).min(48.0);
        for (place, (name, value, is_at_fault)) in bars.iter().enumerate() {
            let (middle, top) = (LEFT + (place as f64 + 0.5) * pitch, self.y(*value as f64));
            let (class, x, height) = (u8::from(*is_at_fault), middle - width / 2.0, BOTTOM - top);
            write!(
                f,
                "<rect class=s{class} x={x:.1} y={top:.1} width={width:.1} height={height:.1} />"
            )?;
            if place.is_multiple_of(bars.len().div_ceil(10)) {
                writeln!(f, "<text x={middle:.1} y={}>{}</text>", BOTTOM + 18.0, short(name))?;
            }
        }
        writeln!(f, "<path d='M{LEFT} {BOTTOM}H{RIGHT}' />")?;
        self.y_ticks(f)
    }

    fn guide(&self, f: &mut Formatter<'_>, guide: &Guide) -> fmt::Result {
        let (path, class, x, y, label) = match guide {
            Guide::At(x, label) => {
                let x = self.x(*x as f64);
                (format!("M{x:.1} {TOP}V{BOTTOM}"), "middle", x.min(RIGHT - 55.0), TOP, label)
            }
            Guide::Level(y, label) => {
                let y = self.y(*y as f64);
                (format!("M{LEFT} {y:.1}H{RIGHT}"), "end", RIGHT, y, label)
            }
        };
        let label = escaped(label);
        writeln!(
            f,
            "<path class=guide d='{path}' /><text class='guide {class}' x={x:.1} y={y:.1} dy=-6>{label}</text>"
        )
    }
}

fn matrix(f: &mut Formatter<'_>, names: &[String], cells: &[f64]) -> fmt::Result {
    let (count, strongest) = (names.len(), cells.iter().copied().fold(f64::MIN_POSITIVE, f64::max));
    let (width, height) = ((RIGHT - LEFT) / count as f64, (BOTTOM - TOP) / count as f64);
    for (place, &cell) in cells.iter().enumerate() {
        let (x, y) = (LEFT + (place % count) as f64 * width, TOP + (place / count) as f64 * height);
        let strength = if cell > 0.0 { 0.1 + 0.6 * cell / strongest } else { 0.0 };
        write!(
            f,
            "<rect class='cell s1' x={x:.1} y={y:.1} width={width:.1} height={height:.1} fill-opacity={strength:.2} />"
        )?;
        if cell > 0.0 && count <= 8 {
            let percent =
                if cell < 0.005 { "&lt;1".into() } else { format!("{:.0}", 100.0 * cell) };
            writeln!(
                f,
                "<text class=guide x={:.1} y={:.1} dy=4>{percent}%</text>",
                x + width / 2.0,
                y + height / 2.0
            )?;
        }
    }
    for (place, name) in names.iter().enumerate().step_by(count.div_ceil(8)) {
        let (name, middle) = (short(name), place as f64 + 0.5);
        write!(f, "<text x={:.1} y={}>{name}</text>", LEFT + middle * width, BOTTOM + 18.0)?;
        writeln!(
            f,
            "<text class=end x={} y={:.1} dy=4>{name}</text>",
            LEFT - 7.0,
            TOP + middle * height
        )?;
    }
    Ok(())
}

/// How far `value` is along `range`, from 0 to 1.
fn share([low, high]: [u64; 2], value: f64) -> f64 {
    ((value - low as f64) / (high - low).max(1) as f64).clamp(0.0, 1.0)
}

/// At most six round numbers in `range`, with their labels.
fn ticks([low, high]: [u64; 2]) -> impl Iterator<Item = (u64, String)> {
    let unit = 10u64.pow(((high - low) / 5).max(1).ilog10());
    let gaps = [1, 2, 5].map(|times| times * unit);
    let gap =
        gaps.into_iter().find(|gap| (high - low) / gap <= 5).unwrap_or(unit.saturating_mul(10));
    let prefixes = [(1_000_000_000, "G"), (1_000_000, "M"), (1000, "k")];
    let (size, prefix) = prefixes
        .into_iter()
        .find(|it| gap >= it.0 / 10 && high >= 10 * it.0 / 2)
        .unwrap_or((1, ""));
    let values = (low.div_ceil(gap)..=high / gap).map(move |count| count * gap);
    values.map(move |value| {
        (value, format!("{}{}", value as f64 / size as f64, if value > 0 { prefix } else { "" }))
    })
}

/// A rank's or an epoch's name, cut to its first word.
fn short(name: &str) -> String {
    escaped(name.split(' ').next().unwrap_or(name))
}

/// A user's text, escaped for HTML.
pub(super) fn escaped(text: impl Display) -> String {
    text.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
