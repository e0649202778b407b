//! `ls` with `-1`, `-a`, `-A` and `-d`, as it prints to a pipe.

use donegate_abi::files::Kind;

use super::options::split_args;
use crate::call::{Call, ParseResult, Tool};
use crate::locale::Locale;
use crate::stop::{PathError, ShellResult, unreadable_error};

struct Ls {
    includes_hidden: bool,
    includes_dot_entries: bool,
    lists_directory_itself: bool,
    operands: Vec<String>,
}

pub fn parse(args: &[String]) -> ParseResult {
    let (flags, mut operands) = split_args("1 a,all A,almost-all d,directory", args)?;
    if operands.is_empty() {
        operands.push(".".to_owned());
    }
    let hidden_flag = flags.find_last(&["a", "A"]);
    Ok(Box::new(Ls {
        includes_hidden: hidden_flag.is_some(),
        includes_dot_entries: hidden_flag.is_some_and(|flag| flag.name == "a"),
        lists_directory_itself: flags.has("d"),
        operands,
    }))
}

impl Tool for Ls {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let locale = if call.is_discarded() { Locale::Bytes } else { call.shell.locale };
        let (mut files, mut directories, mut status) = (Vec::new(), Vec::new(), 0);
        for operand in &self.operands {
            match call.shell.stat(operand, false)? {
                Err(PathError(cause)) => {
                    call.write_error(&format!("cannot access '{operand}'"), cause)?;
                    status = 2;
                }
                Ok(_) if self.lists_directory_itself => files.push(operand.clone()),
                Ok(stat) if stat.kind == Kind::Directory => directories.push(operand.clone()),
                Ok(_) => match call.shell.stat(operand, true)? {
                    Ok(stat) if stat.kind == Kind::Directory => directories.push(operand.clone()),
                    // Versions differ on a symlink that fails to resolve with any other error.
                    Err(error) if !error.is_missing() => return Err(unreadable_error(operand)),
                    _ => files.push(operand.clone()),
                },
            }
        }
        locale.sort(&mut files)?;
        locale.sort(&mut directories)?;
        files.iter().for_each(|file| call.print_line(file));
        for (index, directory) in directories.iter().enumerate() {
            if index > 0 || !files.is_empty() {
                call.print("\n");
            }
            if self.operands.len() > 1 {
                call.print_line(&format!("{directory}:"));
            }
            let entries = call.shell.list_entries(directory)?.into_iter().map(|entry| entry.name);
            let mut names: Vec<_> =
                entries.filter(|name| self.includes_hidden || !name.starts_with('.')).collect();
            if self.includes_dot_entries {
                names.extend([".", ".."].map(str::to_owned));
            }
            locale.sort(&mut names)?;
            names.iter().for_each(|name| call.print_line(name));
        }
        Ok(status)
    }
}
