//! What is kept of one field of one sample.

use feedline_loader::{Array, DType, Value};

use super::numbers::{self, Extremes};
use super::picture::{self, Thumbnail};
use super::words::{counted, cut, is_control, number};

/// The most characters of a text, and the most numbers of an array, that are kept to be shown.
const MAX_CHARACTERS: usize = 1200;
const MAX_NUMBERS: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    Text,
    Array(DType),
    /// A list of `u8` that is text.
    TextBytes,
    /// A list of `u8` that is an image file.
    PictureBytes,
}

#[derive(Debug)]
pub(super) struct Cell {
    pub(super) kind: Kind,
    /// An array's shape, or a text's number of characters.
    pub(super) shape: Vec<usize>,
    pub(super) extremes: Extremes,
    /// The kind of image file that it is, or that it was decoded from.
    pub(super) file_kind: Option<&'static str>,
    /// An image file's height, width and channels, or why it cannot be decoded.
    pub(super) picture: Option<Result<Vec<usize>, String>>,
    /// The start of its value, if its sample is shown.
    pub(super) start: String,
    pub(super) thumbnail: Option<Thumbnail>,
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    let is_plain = |it: char| !is_control(it) || it.is_whitespace();
    str::from_utf8(bytes).ok().filter(|text| !text.is_empty() && text.chars().all(is_plain))
}

/// The first values of an array, in row-major order.
fn first_numbers(array: &Array) -> String {
    let mut first = Vec::new();
    numbers::each(array, MAX_NUMBERS, |number| first.push(number.to_string()));
    let more = if numbers::len(array) > MAX_NUMBERS { ", …" } else { "" };
    if array.shape().is_empty() { first.concat() } else { format!("[{}{more}]", first.join(", ")) }
}

impl Cell {
    /// `side` is that of a thumbnail, if the sample is shown.
    pub(super) fn new(value: &Value, side: Option<usize>) -> Self {
        let mut cell = Self {
            kind: Kind::Null,
            shape: Vec::new(),
            extremes: Extremes::default(),
            file_kind: None,
            picture: None,
            start: String::new(),
            thumbnail: None,
        };
        let start_of = |text| side.map(|_| cut(text, MAX_CHARACTERS)).unwrap_or_default();
        match value {
            Value::Text(text) => {
                (cell.kind, cell.shape) = (Kind::Text, vec![text.chars().count()]);
                cell.start = start_of(text);
            }
            Value::Array(array) => {
                cell.shape = array.shape().into();
                let bytes =
                    (array.dtype() == DType::U8 && cell.shape.len() == 1).then(|| array.bytes());
                if let Some(kind) = bytes.and_then(picture::kind) {
                    (cell.kind, cell.file_kind) = (Kind::PictureBytes, Some(kind));
                    cell.picture = picture::decode(array.bytes()).map(|decoded| {
                        let pixels = decoded.map_err(|error| error.to_string())?;
                        cell.thumbnail = side.and_then(|side| Thumbnail::new(&pixels, side));
                        Ok(pixels.shape().into())
                    });
                } else if let Some(text) = bytes.and_then(as_text) {
                    (cell.kind, cell.start) = (Kind::TextBytes, start_of(text));
                } else {
                    (cell.kind, cell.extremes) = (Kind::Array(array.dtype()), Extremes::of(array));
                    cell.start = side.map(|_| first_numbers(array)).unwrap_or_default();
                    cell.thumbnail = side.and_then(|side| Thumbnail::new(array, side));
                }
            }
            _ => {}
        }
        cell
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::TextBytes)
    }

    /// Its type and its size, unless it is one number.
    pub(super) fn label(&self) -> Option<String> {
        let length = |unit| counted(number(self.shape[0]), unit);
        Some(match (self.kind, &self.picture, self.file_kind.unwrap_or_default()) {
            (Kind::Null, ..) => "null".into(),
            (Kind::Text, ..) => length("character"),
            (Kind::TextBytes, ..) => length("byte"),
            (Kind::Array(_), ..) if self.shape.is_empty() => return None,
            (Kind::Array(dtype), ..) => format!("{dtype} {:?}", self.shape),
            (Kind::PictureBytes, Some(Ok(shape)), kind) => {
                format!("{kind} of {shape:?}, {}", length("byte"))
            }
            (Kind::PictureBytes, _, kind) => format!("{kind}, {}", length("byte")),
        })
    }
}
