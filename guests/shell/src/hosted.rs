//! One check, on the host's own file imports.

use std::io::{self, Read, Write};

use donegate_abi::files::{Access, FileError, FileResult, Kind, Prefilter, Stat, guest as files};
use donegate_abi::{guest, note};
use donegate_interpreter::{Entry, System};
use donegate_plan::{Plan, Stream};

pub fn run(env: &[(String, String)]) -> u8 {
    let plan: Plan = postcard::from_bytes(&guest::input()).expect("the input is a plan");
    let cwd = files::get_cwd().ok().and_then(|path| String::from_utf8(path).ok());
    // Bash would preserve a `PWD` that reaches the same directory through a symlink.
    let matches_pwd = |cwd: &String| env.iter().all(|(name, value)| name != "PWD" || value == cwd);
    let Some(cwd) = cwd.filter(matches_pwd) else {
        guest::exit_unsupported("the working directory is not UTF-8 or differs from `PWD`");
    };
    donegate_interpreter::run(&plan, &Host, &cwd, env)
        .unwrap_or_else(|reason| guest::exit_unsupported(&reason))
}

struct Host;

impl System for Host {
    fn stat(&self, path: &str, follow: bool) -> FileResult<Stat> {
        files::stat(path, follow)
    }

    fn check_access(&self, path: &str, access: Access) -> FileResult<bool> {
        files::check_access(path, access)
    }

    fn list(&self, path: &str) -> FileResult<Vec<Entry>> {
        let listing = String::from_utf8(files::list(path)?).map_err(|_| FileError::Unsupported)?;
        let parse_entry = |text: &str| Entry {
            kind: Kind::decode(text.as_bytes()[0]),
            name: text[1..].to_owned(),
        };
        Ok(listing.split_terminator('\0').map(parse_entry).collect())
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
        files::read(handle, offset, max_bytes, into)
    }

    fn close(&self, handle: u32) {
        files::close(handle);
    }

    fn prefilter_files(&self, paths: &[String], prefilter: &Prefilter) -> Vec<bool> {
        let match_flags = files::prefilter_files(&paths.join("\0"), prefilter);
        match_flags.into_iter().map(|flag| flag != 0).collect()
    }

    fn find_match_start(&self, prefilter: &Prefilter, text: &[u8]) -> Option<usize> {
        files::find_match_start(&prefilter.regex, text).ok().map(|offset| offset as usize)
    }

    fn read_stdin(&self, into: &mut [u8]) -> FileResult<usize> {
        io::stdin().read(into).map_err(|_| FileError::Unsupported)
    }

    fn write(&self, stream: Stream, bytes: &[u8]) {
        let result = match stream {
            Stream::Out => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Stream::Err => io::stderr().write_all(bytes),
        };
        result.expect("the host takes all output");
    }

    fn report_status(&self, text: &str) {
        guest::note(note::STATUS, text);
    }
}
