//! Runs the tests with `libtest-mimic`, which can report a test as ignored at run time.

use std::cell::RefCell;
use std::process::ExitCode;
use std::{env, panic, thread};

use clap::Parser;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

/// A function with the `#[test]` attribute.
pub struct TestCase {
    /// The function's path, starting with the crate name.
    pub path: &'static str,
    pub function: fn(),
    pub has_ignore_attribute: bool,
}

inventory::collect!(TestCase);

/// Defines a test function and registers it. `#[test]` expands to this macro.
macro_rules! register_test {
    (@scan $is_ignored:literal [$($retained:tt)*] #[ignore $(= $reason:literal)?] $($rest:tt)*) => {
        $crate::support::harness::register_test!(@scan true [$($retained)*] $($rest)*);
    };
    (@scan $is_ignored:literal [$($retained:tt)*] #[$($attribute:tt)*] $($rest:tt)*) => {
        $crate::support::harness::register_test!(
            @scan $is_ignored [$($retained)* #[$($attribute)*]] $($rest)*
        );
    };
    (@scan $is_ignored:literal [$($retained:tt)*] fn $name:ident() $body:block) => {
        $($retained)* fn $name() $body

        inventory::submit!($crate::support::harness::TestCase {
            path: concat!(module_path!(), "::", stringify!($name)),
            function: $name,
            has_ignore_attribute: $is_ignored,
        });
    };
    (@scan $($unsupported:tt)*) => {
        compile_error!("a test must be a private function with no parameters and no return type");
    };
    ($($function:tt)*) => {
        $crate::support::harness::register_test!(@scan false [] $($function)*);
    };
}
pub(crate) use register_test;

// `libtest-mimic` does not capture output, so these macros shadow the standard ones.
macro_rules! println {
    ($($argument:tt)+) => { $crate::support::harness::capture_line(format!($($argument)+)) };
}
macro_rules! eprintln {
    ($($argument:tt)+) => { $crate::support::harness::capture_line(format!($($argument)+)) };
}

#[derive(Default)]
struct TestState {
    /// The printed lines, or `None` with `--nocapture`.
    captured_lines: Option<Vec<String>>,
    ignore_reason: Option<String>,
    /// The message and source location of the last panic.
    panic_message: Option<String>,
}

thread_local! {
    /// `None` on any thread other than a test's main thread.
    static TEST_STATE: RefCell<Option<TestState>> = const { RefCell::new(None) };
}

/// Reports the current test as ignored with `reason`, unless it fails afterwards.
pub fn mark_ignored(reason: &str) {
    TEST_STATE
        .with_borrow_mut(|state| {
            let state = state.as_mut();
            state.map(|state| state.ignore_reason = Some(reason.to_owned()))
        })
        .unwrap_or_else(|| panic!("only a test's main thread can mark it as ignored: {reason}"));
}

/// Stores `line` for the current test's failure report, or prints it if capturing is off.
pub fn capture_line(line: String) {
    TEST_STATE.with_borrow_mut(|state| match state {
        Some(TestState { captured_lines: Some(lines), .. }) => lines.push(line),
        _ => std::println!("{line}"),
    });
}

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    arguments: Arguments,
    /// More filters. A test runs if it matches any filter.
    additional_filters: Vec<String>,
}

pub fn run_tests() -> ExitCode {
    let Options { mut arguments, additional_filters: mut filters } = Options::parse();
    if arguments.test_threads.is_none()
        && let Ok(thread_count) = env::var("RUST_TEST_THREADS")
    {
        arguments.test_threads =
            Some(thread_count.parse().expect("RUST_TEST_THREADS must be an integer"));
    }
    let captures_output = !arguments.nocapture && !arguments.show_output;
    let mut trials: Vec<_> =
        inventory::iter::<TestCase>().map(|test| create_trial(test, captures_output)).collect();
    trials.sort_by(|left, right| left.name().cmp(right.name()));
    // `libtest-mimic` accepts only one filter.
    if !filters.is_empty() {
        filters.extend(arguments.filter.take());
        trials.retain(|trial| {
            filters.iter().any(|filter| {
                if arguments.exact { trial.name() == filter } else { trial.name().contains(filter) }
            })
        });
    }
    capture_panic_messages();
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn create_trial(test: &'static TestCase, captures_output: bool) -> Trial {
    let (_crate_name, name) = test.path.split_once("::").unwrap();
    Trial::ignorable_test(name, move || run_test(name, test.function, captures_output))
        .with_ignored_flag(test.has_ignore_attribute)
}

/// Uses a new thread, so that per-thread state such as a seccomp filter ends with the test.
fn run_test(name: &str, function: fn(), captures_output: bool) -> Result<Completion, Failed> {
    let test_thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
        let captured_lines = captures_output.then(Vec::new);
        TEST_STATE.set(Some(TestState { captured_lines, ..TestState::default() }));
        let result = panic::catch_unwind(function);
        let state = TEST_STATE.take().unwrap();
        match result {
            Ok(()) => {
                Ok(state.ignore_reason.map_or(Completion::Completed, Completion::ignored_with))
            }
            Err(_) => {
                let mut lines = state.captured_lines.unwrap_or_default();
                lines.push(
                    state.panic_message.unwrap_or_else(|| "a child thread panicked".to_owned()),
                );
                Err(lines.join("\n").into())
            }
        }
    });
    test_thread?.join().unwrap()
}

/// Stores the panic message of a test's main thread for the summary. Other threads print theirs.
fn capture_panic_messages() {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic_info| {
        TEST_STATE.with_borrow_mut(|state| match state {
            Some(state) if env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0") => {
                let backtrace = std::backtrace::Backtrace::capture();
                state.panic_message = Some(format!("{panic_info}\n{backtrace}"));
            }
            Some(state) => state.panic_message = Some(panic_info.to_string()),
            None => default_hook(panic_info),
        });
    }));
}
