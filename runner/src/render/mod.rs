//! The output formats of a report.

mod case;
mod comparison;
pub mod ctrf;
pub mod evidence;
pub mod excerpt;
pub mod junit;
pub mod markdown;
pub mod terminal;
