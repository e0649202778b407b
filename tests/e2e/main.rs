//! End-to-end tests: the built binary, as a user runs it.

// Replaces the built-in `#[test]` in every module: see `support::harness`.
#[macro_use]
extern crate donegate_test_macros;

#[macro_use]
mod support;

mod agents;
mod base;
mod batch;
mod bundle;
mod check;
mod compiled;
mod criteria;
mod docs;
mod exec;
mod flow;
mod goal;
mod golden;
mod init;
mod input_limits;
mod layers;
mod masking;
mod packages;
mod protect;
mod python;
mod receipt;
mod reports;
mod reuse;
mod reward;
mod sandbox;
mod script;
mod secrets;
mod snapshots;
mod strict;
mod submit;
mod tampering;
mod terminal;
mod test_harness;
mod test_results;

fn main() -> std::process::ExitCode {
    support::harness::run_tests()
}
