//! `feedline analyze`.

use std::process::ExitCode;

use feedline_core::{Error, Result};

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<ExitCode> {
    Err(Error::new("`analyze` is not built yet"))
}
