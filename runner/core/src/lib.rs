//! Loads criteria, runs their checks and decides the verdict. It has no network client, no
//! database and no command line. Programs use it through the `donegate` crate.

pub mod bundle;
pub mod criteria;
pub mod evaluate;
pub mod gate;
pub mod report;
pub mod rules;
pub mod script;
pub mod secrets;
pub mod signing;
pub mod support;
