//! The table of runners.

mod bun;
mod cargo;
mod ctest;
mod deno;
mod dotnet;
mod go;
mod gradle;
mod jest;
mod maven;
mod meson;
mod minitest;
mod mocha;
mod nextest;
mod node;
mod phpunit;
mod playwright;
mod pytest;
mod rspec;
mod unittest;
mod vitest;

use std::fmt;
use std::ops::Deref;

use crate::arguments::has_option;
use crate::definition::Definition;
use crate::line::Line;

macro_rules! define_runners {
    ($($variant:ident => $module:ident,)*) => {
        /// A test runner. It dereferences to its [`Definition`].
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Runner {
            $($variant,)*
        }

        impl Runner {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }

        static DEFINITIONS: &[Definition] = &[$($module::DEFINITION,)*];
    };
}

// The first runner that parses a line gets it, so pytest's loose format is last.
define_runners! {
    CargoTest => cargo,
    Nextest => nextest,
    Unittest => unittest,
    Jest => jest,
    Vitest => vitest,
    NodeTest => node,
    Mocha => mocha,
    GoTest => go,
    BunTest => bun,
    DenoTest => deno,
    Playwright => playwright,
    Maven => maven,
    Gradle => gradle,
    Ctest => ctest,
    Meson => meson,
    Rspec => rspec,
    Minitest => minitest,
    Phpunit => phpunit,
    DotnetTest => dotnet,
    Pytest => pytest,
}

impl Deref for Runner {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &DEFINITIONS[*self as usize]
    }
}

impl fmt::Display for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// The runner that a command starts directly.
pub fn detect_runner(words: &[String]) -> Option<Runner> {
    if has_option(words, &["--version", "--help", "-h"]) {
        return None;
    }
    Runner::ALL.iter().copied().find(|runner| (runner.is_invocation)(words))
}

pub fn parse_line(line: &str) -> Option<(Runner, Line)> {
    Runner::ALL.iter().find_map(|runner| Some((*runner, (runner.parse_line)(line)?)))
}

/// Whether a test command has an option that runs no test, or accepts that none runs.
pub fn may_run_nothing(words: &[String]) -> bool {
    match detect_runner(words) {
        Some(runner) => (runner.may_run_nothing)(words),
        // A script such as `npm test` can pass its arguments to any runner.
        None => Runner::ALL.iter().any(|runner| (runner.may_run_nothing)(words)),
    }
}

/// Whether it stops at the first failing test, leaving the others unrun.
pub fn stops_early(words: &[String]) -> bool {
    has_option(
        words,
        &["-x", "--exitfirst", "--maxfail", "--bail", "--fail-fast", "--failfast", "-failfast"],
    )
}
