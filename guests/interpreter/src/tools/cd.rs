//! `cd DIRECTORY`. As in bash, `..` removes the last path component, even if it is a symlink.

use donegate_abi::files::{Access, Kind};

use crate::call::{Call, ParseResult, Tool};
use crate::state::join;
use crate::stop::{PathError, ShellResult, Unsupported, classify_fs_error, unreadable_error};

struct Cd(String);

pub fn parse(args: &[String]) -> ParseResult {
    let is_plain =
        |path: &str| !path.is_empty() && !path.starts_with('-') && !path.starts_with("//");
    match args {
        [directory] if is_plain(directory) => Ok(Box::new(Cd(directory.clone()))),
        _ => Err(Unsupported::new("cd", "is compiled only with one directory")),
    }
}

impl Tool for Cd {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let shell = &*call.shell;
        let mut cwd = if self.0.starts_with('/') { "/".to_owned() } else { shell.cwd.clone() };
        let is_directory = |path: &str| {
            shell.system.stat(path, true).is_ok_and(|stat| stat.kind == Kind::Directory)
        };
        for name in self.0.split('/').filter(|name| !matches!(*name, "" | ".")) {
            match cwd.rfind('/') {
                _ if name != ".." => cwd = join(&cwd, name),
                Some(slash) if is_directory(&cwd) => cwd.truncate(slash.max(1)),
                _ => return Err(unreadable_error(&self.0)),
            }
        }
        let stat = classify_fs_error(&self.0, shell.system.stat(&cwd, true))?;
        if stat.is_ok_and(|stat| stat.kind == Kind::Directory) {
            if shell.system.check_access(&cwd, Access::Execute) == Ok(false) {
                return Err(unreadable_error(&self.0));
            }
            call.shell.cwd = cwd;
            return Ok(0);
        }
        // Bash falls back to the path without normalization.
        let cause = match shell.stat(&self.0, true)? {
            Err(PathError(cause)) => cause,
            Ok(stat) if stat.kind == Kind::Directory => return Err(unreadable_error(&self.0)),
            Ok(_) => "Not a directory",
        };
        call.write_error(&self.0, cause).map(|()| 1)
    }
}
