//! Parses and matches the regular expressions of grep and ripgrep.
//!
//! Outside ASCII, classes and `-i` depend on the locale and the Unicode version. Each pattern
//! therefore has lower and upper [bounds], and a line on which they disagree is unsupported.

mod ast;
mod bounds;
mod finder;
mod matcher;
mod needles;
mod parsed;
mod parser;
mod prefilter;
mod set;

pub use ast::Dialect;
pub use matcher::Matcher;
pub use parsed::{Case, MatchScope, Pattern, Syntax};
