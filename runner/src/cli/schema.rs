//! `donegate schema`

use donegate_core::criteria::Criteria;
use donegate_core::support::error::{Exit, Result};
use schemars::generate::SchemaSettings;

use super::output::print;

const EXAMPLES: &str = "\
Example:
  donegate schema > .donegate.schema

Editors that use Taplo find it when donegate.toml starts with `#:schema ./.donegate.schema`,
as the one from `donegate init` does.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

pub fn run(_: Args) -> Result<Exit> {
    print(&format_schema())?;
    Ok(Exit::Complete)
}

pub fn format_schema() -> String {
    // Draft 7 is the newest that editors read.
    let schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Criteria>();
    format!("{:#}\n", schema.as_value())
}
