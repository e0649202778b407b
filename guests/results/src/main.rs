//! Reads the JUnit or CTRF report that is its input, and prints a line for each test: its status,
//! suite and name, separated by tabs. A report that cannot be read ends it with status 1.

mod ctrf;
mod junit;
mod test;

use std::io::{self, Write};
use std::process::ExitCode;

use crate::test::Test;

fn print_tests(tests: &[Test]) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    for test in tests {
        let [suite, name] =
            [&test.suite, &test.name].map(|text| text.replace(char::is_control, " "));
        writeln!(out, "{}\t{suite}\t{name}", char::from(test.status as u8))?;
    }
    out.flush()
}

fn main() -> ExitCode {
    let input = donegate_abi::guest::input();
    let text = String::from_utf8_lossy(&input);
    let text = text.trim_start_matches('\u{feff}');
    let tests = match text.trim_start().chars().next() {
        Some('<') => junit::parse_report(text),
        Some('{') => ctrf::parse_report(text),
        Some(_) => Err("it is neither JUnit XML nor CTRF JSON in UTF-8".into()),
        None => Err("it is empty".into()),
    };
    match tests.and_then(|tests| print_tests(&tests).map_err(|error| error.to_string())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprint!("{error}");
            ExitCode::FAILURE
        }
    }
}
