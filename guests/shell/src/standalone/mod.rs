//! A whole gate on standard WASI: a line for each check, and the verdict as the exit status.

mod files;
mod sys;

use std::cell::{Cell, RefCell};
use std::io::Read;

use donegate_abi::files::{Access, FileError, FileResult, Kind, Stat};
use donegate_interpreter::{Entry, System};
use donegate_plan::{StandaloneCheck, Stream};
use regex_automata::Input;
use regex_automata::dfa::{Automaton, sparse::DFA};

/// The maximum size of the stdout on which expectations are evaluated.
const MAX_CAPTURED_BYTES: usize = 32 << 20;
const OUTPUT_TAIL_BYTES: usize = 2000;

enum Status {
    Pass,
    Fail(String),
    Unsupported(String),
}

pub fn run(env: &[(String, String)]) -> u8 {
    let checks: Vec<StandaloneCheck> =
        postcard::from_bytes(sys::get_payload()).expect("the payload is a gate");
    let (mut has_failed, mut has_unsupported) = (false, false);
    let format_reason = |reason: &str| sanitize_tail(reason.as_bytes()).replace('\n', " ");
    for check in &checks {
        let system = Wasi { stdin: Cell::new(check.stdin.as_bytes()), ..Wasi::default() };
        let (id, optional) = (&check.id, if check.required { "" } else { " (not required)" });
        match evaluate_check(check, &system, env) {
            Status::Pass => println!("pass {id}"),
            Status::Fail(reason) => {
                println!("fail {id}{optional}: {}", format_reason(&reason));
                eprint!("{}", sanitize_tail(&system.stdout.take()));
                eprint!("{}", sanitize_tail(&system.stderr.take()));
                has_failed |= check.required;
            }
            Status::Unsupported(reason) => {
                println!("error {id}{optional}: cannot answer exactly: {}", format_reason(&reason));
                has_unsupported |= check.required;
            }
        }
    }
    if has_failed {
        1
    } else if has_unsupported {
        3
    } else {
        0
    }
}

fn evaluate_check(check: &StandaloneCheck, system: &Wasi, env: &[(String, String)]) -> Status {
    match files::stat(&check.cwd, true) {
        Ok(stat) if stat.kind == Kind::Directory => {}
        Err(FileError::Hidden | FileError::Unsupported) => {
            return Status::Unsupported("the workspace must be the first preopen".into());
        }
        _ => return Status::Fail(format!("there is no directory {}", check.cwd)),
    }
    let plan = postcard::from_bytes(&check.plan).expect("the check contains a plan");
    // The first binding of a name takes precedence.
    let env = [&check.env, env].concat();
    let status = match donegate_interpreter::run(&plan, system, &check.cwd, &env) {
        Ok(status) => status,
        Err(reason) => return Status::Unsupported(reason),
    };
    let stdout = system.stdout.borrow();
    let text = String::from_utf8_lossy(&stdout);
    let has_line = |automaton: &Option<Vec<u8>>| {
        automaton.as_deref().map(|automaton| has_line(automaton, &text))
    };
    let reads_output =
        check.expect_stdout.is_some() || check.expect_line.is_some() || check.reject_line.is_some();
    let is_mismatch = check.expect_stdout.as_ref().is_some_and(|value| value.trim() != text.trim());
    Status::Fail(
        match system.status_note.take().and_then(|note| {
            donegate_plan::describe_note(&note, |index| check.watched_commands.get(index))
        }) {
            // Under donegate such a status is a crash, which never passes.
            _ if status != check.expect_exit || (129..=159).contains(&status) => {
                format!("exit status {status}, expected {}", check.expect_exit)
            }
            Some(reason) => reason,
            _ if reads_output && stdout.len() > MAX_CAPTURED_BYTES => {
                return Status::Unsupported("stdout exceeds the buffer size limit".into());
            }
            _ if is_mismatch => "standard output does not equal `expect_stdout`".into(),
            _ if has_line(&check.expect_line) == Some(false) => {
                "no line of standard output matches `expect_line`".into()
            }
            _ if has_line(&check.reject_line) == Some(true) => {
                "a line of standard output matches `reject_line`".into()
            }
            _ => return Status::Pass,
        },
    )
}

fn has_line(automaton: &[u8], text: &str) -> bool {
    let (dfa, _) = DFA::from_bytes(automaton).expect("the compiler wrote the automaton");
    let lines = if text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
    // Keep the final newline as context for `$`, without starting another line.
    let input = Input::new(&lines).range(..lines.len() - 1).earliest(true);
    !text.is_empty()
        && dfa.try_search_fwd(&input).expect("the automaton has no quit bytes").is_some()
}

/// Returns the tail of `bytes`, with terminal control characters replaced.
fn sanitize_tail(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(OUTPUT_TAIL_BYTES)..]);
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

#[derive(Default)]
struct Wasi<'a> {
    stdin: Cell<&'a [u8]>,
    stdout: RefCell<Vec<u8>>,
    stderr: RefCell<Vec<u8>>,
    status_note: RefCell<Option<String>>,
}

impl System for Wasi<'_> {
    fn stat(&self, path: &str, follow: bool) -> FileResult<Stat> {
        files::stat(path, follow)
    }

    /// WASI has no permission bits, so only existence and readability can be determined.
    fn check_access(&self, path: &str, access: Access) -> FileResult<bool> {
        files::stat(path, true)?;
        match access {
            Access::Read => files::open(path).map(sys::close).map(|()| true),
            Access::Execute => Err(FileError::Unsupported),
        }
    }

    fn list(&self, path: &str) -> FileResult<Vec<Entry>> {
        files::list(path)
    }

    fn open(&self, path: &str) -> FileResult<u32> {
        files::open(path)
    }

    fn read(
        &self,
        handle: u32,
        offset: u64,
        max_bytes: usize,
        into: &mut Vec<u8>,
    ) -> FileResult<()> {
        let start = into.len();
        into.resize(start + max_bytes, 0);
        sys::read(handle, offset, &mut into[start..]).map(|count| into.truncate(start + count))
    }

    fn close(&self, handle: u32) {
        sys::close(handle);
    }

    fn read_stdin(&self, into: &mut [u8]) -> FileResult<usize> {
        let mut rest = self.stdin.get();
        let count = rest.read(into).map_err(|_| FileError::Unsupported);
        self.stdin.set(rest);
        count
    }

    fn write(&self, stream: Stream, bytes: &[u8]) {
        let mut captured =
            if stream == Stream::Out { self.stdout.borrow_mut() } else { self.stderr.borrow_mut() };
        if captured.len() <= MAX_CAPTURED_BYTES {
            captured.extend_from_slice(bytes);
        }
    }

    fn report_status(&self, text: &str) {
        self.status_note.borrow_mut().get_or_insert_with(|| text.to_owned());
    }
}
