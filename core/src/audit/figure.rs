//! A picture of a finding, as data. The report draws it.

use alloc::string::String;
use alloc::vec::Vec;

/// A chart or a matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct Figure {
    /// What it shows.
    pub title: String,
    /// How a sound run would look in it.
    pub caption: &'static str,
    /// Across.
    pub x: Axis,
    /// Up. Of a matrix, down.
    pub y: Axis,
    /// The data.
    pub marks: Marks,
    /// Lines to compare the data with.
    pub guides: Vec<Guide>,
}

/// One axis of a [`Figure`].
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// What it counts.
    pub label: String,
    /// Its lowest and its highest value.
    pub range: [u64; 2],
}

/// The data of a [`Figure`].
#[derive(Clone, Debug, PartialEq)]
pub enum Marks {
    /// A dot at each point.
    Dots(Vec<[f64; 2]>),
    /// Curves.
    Lines(Vec<Series>),
    /// Each bar's name and height, and whether it is at fault.
    Bars(Vec<(String, u64, bool)>),
    /// The name of each row and column, and the cells by row, from 0 to 1.
    Matrix(Vec<String>, Vec<f64>),
}

/// A curve of a [`Figure`], which may have breaks.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// Its name in the legend.
    pub name: &'static str,
    /// The points of each unbroken part.
    pub parts: Vec<Vec<[f64; 2]>>,
}

/// A labelled line across a [`Figure`].
#[derive(Clone, Debug, PartialEq)]
pub enum Guide {
    /// Upright, at this x.
    At(u64, String),
    /// Level, at this y.
    Level(u64, String),
}
