//! The formats `parquet` and `arrow`.

use feedline_core::{Error, Result};
use feedline_loader::Example;
use feedline_storage::Location;

use super::{row, saved};
use crate::columns::Columns;
use crate::format::{Format, Listed, Splits};
use crate::sample::Sample;
use crate::scanner::Scanner;

/// The folders by which Delta Lake and Hudi say which of a table's files still count.
const TABLE_LOGS: [&str; 2] = ["_delta_log", ".hoodie"];

/// The format `parquet`, with the feature of that name. A sample is a row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parquet;

/// The format `arrow`, with the feature of that name: Arrow's files and streams, and folders from
/// Hugging Face's `save_to_disk`. A sample is a row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrow;

#[cfg(not(feature = "parquet"))]
fn not_built(feature: &str) -> Error {
    Error::new(format!("this build cannot read the format {feature}"))
        .cure(format!("turn on feedline's feature `{feature}`"))
}

impl Format for Parquet {
    fn name(&self) -> &str {
        "parquet"
    }

    fn endings(&self) -> &[&str] {
        &[".parquet", ".pq"]
    }

    #[cfg(feature = "parquet")]
    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        super::parquet::groups(file.blob()).map(|groups| file.groups(groups))
    }

    #[cfg(not(feature = "parquet"))]
    fn scan(&self, _: &mut Scanner<'_>) -> Result<()> {
        Err(not_built("parquet"))
    }

    fn decode(&self, sample: &Sample, _: &Columns) -> Option<Result<Example>> {
        Some(sample.field("bytes").and_then(row::decode))
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn select(&self, files: &mut Vec<Listed>, _: Option<&str>) -> Result<()> {
        // What a Spark job that failed has left.
        files.retain(|file| !file.location().to_string().contains("/_temporary/"));
        Ok(())
    }

    fn splits(&self, folder: &Location, files: &[Listed]) -> Result<Option<Splits>> {
        let is_there = |log: &&str| match folder.join(log) {
            Location::Path(path) => path.is_dir(),
            log => files.iter().any(|file| file.location().parent().as_ref() == Some(&log)),
        };
        match TABLE_LOGS.into_iter().find(is_there) {
            Some(log) => Err(Error::new(format!(
                "{folder} is a table with a log in {log}, so its files may hold rows that were deleted"
            ))
            .cure("export it as Parquet, or name its current files")),
            None => Ok(None),
        }
    }
}

impl Format for Arrow {
    fn name(&self) -> &str {
        "arrow"
    }

    fn endings(&self) -> &[&str] {
        &[".arrow", ".arrows", ".feather"]
    }

    #[cfg(feature = "arrow")]
    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        super::ipc::groups(file.blob()).map(|groups| file.groups(groups))
    }

    #[cfg(not(feature = "arrow"))]
    fn scan(&self, _: &mut Scanner<'_>) -> Result<()> {
        Err(not_built("arrow"))
    }

    fn decode(&self, sample: &Sample, _: &Columns) -> Option<Result<Example>> {
        Some(sample.field("bytes").and_then(row::decode))
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn select(&self, files: &mut Vec<Listed>, _: Option<&str>) -> Result<()> {
        // `Dataset.map` leaves its results beside the data.
        let is_cache = |file: &Listed| file.location().file_name().starts_with("cache-");
        if !files.iter().all(is_cache) {
            files.retain(|file| !is_cache(file));
        }
        Ok(())
    }

    fn splits(&self, folder: &Location, _: &[Listed]) -> Result<Option<Splits>> {
        saved::splits(folder)
    }
}
