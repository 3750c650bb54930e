use std::fmt::{self, Display};
use std::path::Path;

use feedline_core::heatmap::{Heatmap, Size, energon_color};
use feedline_core::{Error, Result};
use feedline_storage::file;

use crate::log::Log;
use crate::replay::View;

/// How to draw a heatmap. The defaults are those of Energon's `analyze-debug`.
#[derive(Clone, Debug)]
pub struct Drawing {
    limit: Size,
    gain: f32,
    skip: u64,
    colors: bool,
    storage_rows: bool,
}

impl Default for Drawing {
    fn default() -> Self {
        let limit = Size { rows: 1000, steps: 1000 };
        Self { limit, gain: 10.0, skip: 0, colors: true, storage_rows: false }
    }
}

impl Drawing {
    /// At most 1,000 pixels each way, a gain of 10, and a colour for each rank.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most pixels across and down. An axis that does not fit is halved until it does.
    pub fn size(self, steps: u64, samples: u64) -> Result<Self> {
        Ok(Self { limit: Size { rows: samples, steps }.check()?, ..self })
    }

    /// Brightens the picture: a pixel with `1 / gain` of the largest sum is at full strength.
    /// It must be a number above 0.
    pub fn gain(self, gain: f32) -> Result<Self> {
        if !(gain.is_finite() && gain > 0.0) {
            return Err(Error::new(format!(
                "a heatmap's gain must be a number above 0, not {gain}"
            )));
        }
        Ok(Self { gain, ..self })
    }

    /// Leaves out the steps before `skip`.
    #[must_use]
    pub fn skip(self, skip: u64) -> Self {
        Self { skip, ..self }
    }

    /// Whether each rank has a colour, or all are white.
    #[must_use]
    pub fn colors(self, colors: bool) -> Self {
        Self { colors, ..self }
    }

    /// Whether rows are in storage order, so that a first epoch shows its shuffle. Otherwise they
    /// are in order of first sight, and a first epoch is always a diagonal.
    #[must_use]
    pub fn storage_rows(self, storage_rows: bool) -> Self {
        Self { storage_rows, ..self }
    }
}

/// A heatmap of a [`Log`]: steps across, samples down. It displays as a line of its figures.
#[derive(Clone, Debug)]
pub struct Picture {
    pub(crate) heatmap: Heatmap,
    gain: f32,
    unique_keys: u64,
    steps: u64,
    halvings: u32,
}

impl Log {
    /// Draws the log.
    pub fn draw(&self, drawing: &Drawing) -> Result<Picture> {
        self.draw_in(drawing, View::Drawn, |rank| {
            energon_color(if drawing.colors { rank as usize } else { 0 })
        })
    }

    pub(crate) fn draw_in(
        &self,
        drawing: &Drawing,
        view: View,
        color: impl Fn(u32) -> [u8; 3],
    ) -> Result<Picture> {
        const UNSEEN: u32 = u32::MAX;
        let skip = drawing.skip;
        let (mut rows, mut arrivals, mut last) = (vec![UNSEEN; self.keys.len()], Vec::new(), 0);
        self.timeline.replay(&self.spool, view, u64::MAX, |_, batch| {
            for &key in batch.keys.iter().filter(|_| batch.step >= skip) {
                last = batch.step - skip;
                if rows[key as usize] == UNSEEN {
                    rows[key as usize] = arrivals.len() as u32;
                    arrivals.push(key);
                }
            }
        })?;
        if arrivals.is_empty() {
            return Err(Error::new(format!("the logs hold no sample from step {skip} on")));
        }
        if drawing.storage_rows {
            for (row, key) in (0..).zip(self.keys.storage_order(&arrivals)) {
                rows[key as usize] = row;
            }
        }
        let data = Size { rows: arrivals.len() as u64, steps: last.saturating_add(1) };
        drop(arrivals);
        let mut heatmap = Heatmap::new(data, drawing.limit)?;
        self.timeline.replay(&self.spool, view, u64::MAX, |span, batch| {
            if let Some(step) = batch.step.checked_sub(skip) {
                heatmap.add(
                    step,
                    batch.keys.iter().map(|&key| rows[key as usize].into()),
                    color(span.rank),
                );
            }
        })?;
        let end = self.timeline.spans.iter().fold(0, |end, span| span.drawn_end().max(end));
        let steps = if view == View::Drawn { end.saturating_add(1) - skip } else { data.steps };
        let (gain, halvings) = (drawing.gain, self.spool.halvings);
        Ok(Picture { heatmap, gain, unique_keys: data.rows << halvings, steps, halvings })
    }
}

impl Picture {
    /// The distinct keys that it shows. If the [`Reader`](crate::Reader) sampled them, an estimate.
    pub fn unique_keys(&self) -> u64 {
        self.unique_keys
    }

    /// The last step plus one, less the skipped steps.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The pixels across.
    pub fn width(&self) -> u64 {
        self.heatmap.size().steps
    }

    /// The pixels down.
    pub fn height(&self) -> u64 {
        self.heatmap.size().rows
    }

    /// The steps that one pixel stands for.
    pub fn steps_per_pixel(&self) -> u64 {
        self.heatmap.scale().steps
    }

    /// The samples that one pixel stands for.
    pub fn samples_per_pixel(&self) -> u64 {
        self.heatmap.scale().rows << self.halvings
    }

    /// Three bytes a pixel, red first, from the top left.
    pub fn pixels(&self) -> Vec<u8> {
        self.heatmap.pixels(self.gain)
    }

    /// Writes it as an 8-bit RGB PNG.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let png = self.png(&self.pixels())?;
        file::write(path.as_ref(), |out| out.write_all(&png))
    }

    pub(crate) fn png(&self, pixels: &[u8]) -> Result<Vec<u8>> {
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, self.width() as u32, self.height() as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header().map_err(Error::other)?;
        writer.write_image_data(pixels).and_then(|()| writer.finish()).map_err(Error::other)?;
        Ok(png)
    }
}

impl Display for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, steps, width, height) =
            (self.unique_keys, self.steps, self.width(), self.height());
        let (across, down) = (self.steps_per_pixel(), self.samples_per_pixel());
        write!(f, "{keys} unique keys in {steps} steps, ")?;
        write!(f, "as {width} x {height} pixels of {across} x {down} (steps x samples)")
    }
}
