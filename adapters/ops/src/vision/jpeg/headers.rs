//! The segments of a file, as in annex B of ITU-T T.81.

use std::ops::RangeInclusive;

use super::bits::Intervals;
use super::huffman::Table;
use crate::image::codec::{JPEG_MAGIC, check_size};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ColorSpace {
    Grey,
    YCbCr,
    Rgb,
    Cmyk { is_inverted: bool },
    Ycck,
}

#[derive(Clone)]
pub(super) struct Component {
    id: u8,
    /// Its blocks in an MCU, down and across.
    pub(super) sampling: [usize; 2],
    quantizer: usize,
}

#[derive(Clone, Default)]
pub(super) struct Frame {
    /// The height and the width.
    pub(super) size: [usize; 2],
    pub(super) components: Vec<Component>,
    pub(super) max_sampling: [usize; 2],
    pub(super) is_progressive: bool,
}

impl Frame {
    fn read(body: &[u8], is_progressive: bool, file_bytes: usize) -> Option<Self> {
        let &[8, h0, h1, w0, w1, count @ (1 | 3 | 4), ref rest @ ..] = body else { return None };
        let size = [[h0, h1], [w0, w1]].map(u16::from_be_bytes);
        check_size(size[1].into(), size[0].into(), file_bytes).ok()?;
        let component = |&[id, sampling, quantizer]: &[u8; 3]| {
            let [across, down] = if count == 1 { [1, 1] } else { nibbles(sampling) };
            Component { id, sampling: [down, across], quantizer: quantizer.into() }
        };
        let components: Vec<_> = rest.as_chunks().0.iter().map(component).collect();
        let max_sampling =
            [0, 1].map(|axis| components.iter().map(|it| it.sampling[axis]).fold(1, usize::max));
        let divides = |it: &Component| {
            (0..2).all(|axis| max_sampling[axis].is_multiple_of(it.sampling[axis]))
        };
        let is_sound = rest.len() == usize::from(count) * 3
            // A block takes at least one bit, so a header that claims more blocks is lying.
            && usize::from(size[0]) * usize::from(size[1]) / 1024 <= file_bytes
            && max_sampling.iter().all(|&most| most <= 4)
            && components.iter().all(divides);
        let size = size.map(usize::from);
        is_sound.then_some(Self { size, components, max_sampling, is_progressive })
    }

    /// The rows and columns of MCUs in an interleaved scan.
    pub(super) fn mcus(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(8 * self.max_sampling[axis]))
    }
}

/// A component of a scan, with the numbers of its Huffman tables.
pub(super) struct Member {
    pub(super) component: usize,
    pub(super) dc: usize,
    pub(super) ac: usize,
}

pub(super) struct Scan {
    pub(super) members: Vec<Member>,
    /// The coefficients that a progressive scan holds, in zigzag order.
    pub(super) band: RangeInclusive<usize>,
    /// Whether it adds one bit to an earlier scan.
    pub(super) refines: bool,
    /// The place of its lowest bit.
    pub(super) shift: usize,
    pub(super) intervals: Intervals,
}

/// What the segments so far have defined.
#[derive(Default)]
pub(super) struct Headers<'a> {
    rest: &'a [u8],
    file_bytes: usize,
    pub(super) frame: Frame,
    quantizers: [Option<[u16; 64]>; 4],
    /// Four for DC, and then four for AC.
    tables: [Option<Box<Table>>; 8],
    /// The MCUs between restart markers, or 0.
    pub(super) restart_interval: usize,
    is_jfif: bool,
    adobe_transform: Option<u8>,
}

fn nibbles(byte: u8) -> [usize; 2] {
    [byte >> 4, byte & 15].map(usize::from)
}

impl<'a> Headers<'a> {
    pub(super) fn read(bytes: &'a [u8]) -> Option<Self> {
        let rest = bytes.strip_prefix(JPEG_MAGIC)?;
        let mut headers = Self { rest, file_bytes: bytes.len(), ..Self::default() };
        (headers.find_scan()? && !headers.frame.components.is_empty()).then_some(headers)
    }

    /// Reads up to the next scan, and says whether there is one before the image's end.
    pub(super) fn find_scan(&mut self) -> Option<bool> {
        loop {
            // Stray bytes between segments do no harm, and are common.
            let at = self.rest.windows(2).position(|it| matches!(it, [0xff, 1..=0xfe]))?;
            let marker = self.rest[at + 1];
            self.rest = &self.rest[at + 2..];
            match marker {
                0xda => return Some(true),
                0xd9 => return Some(false),
                _ => {}
            }
            match (marker, self.segment()?) {
                (0xc0..=0xc2, body) if self.frame.components.is_empty() => {
                    self.frame = Frame::read(body, marker == 0xc2, self.file_bytes)?;
                }
                (0xc4, body) => self.read_tables(body)?,
                (0xdb, body) => self.read_quantizers(body)?,
                (0xdd, &[high, low]) => {
                    self.restart_interval = u16::from_be_bytes([high, low]).into()
                }
                (0xe0, body) => self.is_jfif |= body.starts_with(b"JFIF\0"),
                (0xee, body) if body.starts_with(b"Adobe") => {
                    self.adobe_transform = body.get(11).copied();
                }
                (0xe1..=0xef | 0xfe, _) => {}
                _ => return None,
            }
        }
    }

    fn segment(&mut self) -> Option<&'a [u8]> {
        let segment;
        (segment, self.rest) =
            self.rest.split_at_checked(u16::from_be_bytes(*self.rest.first_chunk()?).into())?;
        segment.get(2..)
    }

    fn read_tables(&mut self, mut body: &[u8]) -> Option<()> {
        while let Some((&kind, rest)) = body.split_first() {
            let [class @ 0..2, number @ 0..4] = nibbles(kind) else { return None };
            let (counts, rest) = rest.split_first_chunk::<16>()?;
            let symbols;
            (symbols, body) =
                rest.split_at_checked(counts.iter().map(|&it| usize::from(it)).sum())?;
            self.tables[class * 4 + number] = Some(Box::new(Table::new(counts, symbols)?));
        }
        Some(())
    }

    fn read_quantizers(&mut self, mut body: &[u8]) -> Option<()> {
        while let Some((&kind, rest)) = body.split_first() {
            let [wide @ 0..2, number @ 0..4] = nibbles(kind) else { return None };
            let values;
            (values, body) = rest.split_at_checked(64 << wide)?;
            self.quantizers[number] = Some(std::array::from_fn(|at| match wide {
                0 => values[at].into(),
                _ => u16::from_be_bytes([values[2 * at], values[2 * at + 1]]),
            }));
        }
        Some(())
    }

    /// The scan that [`Headers::find_scan`] found. A marker must follow its data.
    pub(super) fn scan(&mut self) -> Option<Scan> {
        let &[count @ 1..=4, ref members @ .., first, last, bits] = self.segment()? else {
            return None;
        };
        let member = |&[id, tables]: &[u8; 2]| {
            let component = self.frame.components.iter().position(|it| it.id == id)?;
            let [dc @ 0..4, ac @ 0..4] = nibbles(tables) else { return None };
            Some(Member { component, dc, ac: ac + 4 })
        };
        let members: Vec<_> = members.as_chunks().0.iter().map(member).collect::<Option<_>>()?;
        let [earlier_shift, shift] = nibbles(bits);
        let is_band = (first, last) == (0, 0) || (count == 1 && (1..=last).contains(&first));
        let is_sound = members.len() == usize::from(count)
            && members.is_sorted_by(|a, b| a.component < b.component)
            && (!self.frame.is_progressive || (is_band && last < 64 && shift < 14));
        let intervals;
        (intervals, self.rest) = Intervals::read(self.rest).filter(|_| is_sound)?;
        let band = first.into()..=last.into();
        Some(Scan { members, band, refines: earlier_shift > 0, shift, intervals })
    }

    pub(super) fn table(&self, number: usize) -> Option<&Table> {
        self.tables[number].as_deref()
    }

    /// A component's quantisation steps, in zigzag order.
    pub(super) fn quantizer(&self, component: usize) -> Option<&[u16; 64]> {
        self.quantizers.get(self.frame.components[component].quantizer)?.as_ref()
    }

    /// JPEG does not say what its components are. This is libjpeg's guess.
    pub(super) fn color_space(&self) -> ColorSpace {
        let is_named_rgb = self.frame.components.iter().map(|it| it.id).eq(*b"RGB");
        match (self.frame.components.len(), self.adobe_transform) {
            (1, _) => ColorSpace::Grey,
            (3, Some(0)) if !self.is_jfif => ColorSpace::Rgb,
            (3, None) if !self.is_jfif && is_named_rgb => ColorSpace::Rgb,
            (3, _) => ColorSpace::YCbCr,
            (_, Some(1..)) => ColorSpace::Ycck,
            (_, adobe) => ColorSpace::Cmyk { is_inverted: adobe.is_some() },
        }
    }
}
