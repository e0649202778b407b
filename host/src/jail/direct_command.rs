//! Starts one program with literal arguments as `bash -c` would, but without bash, whose start-up
//! takes about as long as the jail's.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Access, AtFlags};

use super::protocol::Start;

/// The builtins and reserved words of bash, except those that `is_literal` rejects.
const SHELL_WORDS: &str = ". : alias bg bind break builtin caller case cd command compgen complete \
    compopt continue coproc declare dirs disown do done echo elif else enable esac eval exec exit \
    export false fc fg fi for function getopts hash help history if in jobs kill let local logout \
    mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source \
    suspend test then time times trap true type typeset ulimit umask unalias unset until wait while";

/// The variables that bash obeys, changes or removes, in addition to those that start with `BASH`.
const SHELL_VARIABLES: &str = "COMP_WORDBREAKS DIRSTACK EPOCHREALTIME EPOCHSECONDS EXECIGNORE \
    FUNCNAME GROUPS HISTCMD IFS LINENO OLDPWD OPTERR OPTIND POSIXLY_CORRECT POSIX_PEDANTIC PPID PS1 \
    PS2 PS4 RANDOM SECONDS SHELLOPTS SHLVL SRANDOM SSH2_CLIENT SSH_CLIENT";

/// Returns the program of `start` with its arguments and variables, and the paths that the search
/// found missing. Returns `None` if it needs bash.
pub fn create_direct_command(start: &Start) -> Option<(Command, Vec<PathBuf>)> {
    let text = start.command.strip_suffix(b"\n").unwrap_or(&start.command);
    let words = is_literal(text).then(|| shlex::bytes::split(text))??;
    let (name, arguments) = words.split_first()?;
    let name = str::from_utf8(name).ok().filter(|name| !name.contains(['=', '%']))?;
    let is_shell_variable = |variable: &String| {
        variable.starts_with("BASH") || SHELL_VARIABLES.split(' ').any(|it| it == variable)
    };
    if SHELL_WORDS.split(' ').any(|word| word == name) || start.env.keys().any(is_shell_variable) {
        return None;
    }
    let mut missing_paths = Vec::new();
    let program = find_program(name, start, &mut missing_paths)?;
    let mut command = Command::new(&program);
    command.arg0(name).args(arguments.iter().map(|argument| OsStr::from_bytes(argument)));
    command.env_clear().envs(&start.env).env("SHLVL", "0").env("_", program);
    Some((command, missing_paths))
}

/// Whether bash only splits `text` at spaces and removes its quotes.
fn is_literal(text: &[u8]) -> bool {
    let mut open_quote = None;
    text.iter().all(|&byte| match (open_quote, byte) {
        (_, ..b' ' | 0x7f) | (Some(b'"'), b'$' | b'`' | b'\\') => false,
        (None, b'\'' | b'"') => open_quote.replace(byte).is_none(),
        (None, _) => byte.is_ascii_alphanumeric() || b" %+,-./:=@_".contains(&byte),
        (Some(quote), _) => {
            open_quote = (byte != quote).then_some(quote);
            true
        }
    })
}

/// Leaves to bash a relative entry of `PATH`, a file that is not executable, and a script with no
/// `#!` line.
fn find_program(name: &str, start: &Start, missing_paths: &mut Vec<PathBuf>) -> Option<PathBuf> {
    let program = if name.contains('/') {
        name.into()
    } else {
        let directories = start.env.get("PATH")?.split(':').map(Path::new);
        let candidates = directories.take_while(|it| it.is_absolute()).map(|it| it.join(name));
        missing_paths.extend(candidates.clone().take_while(|candidate| !candidate.exists()));
        candidates.into_iter().nth(missing_paths.len())?
    };
    let path = start.cwd.join(&program);
    rustix::fs::accessat(rustix::fs::CWD, &path, Access::EXEC_OK, AtFlags::empty()).ok()?;
    let mut magic = [0; 4];
    path.is_file().then(|| File::open(path)?.read_exact(&mut magic))?.ok()?;
    matches!(&magic, b"\x7fELF" | [b'#', b'!', ..]).then_some(program)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shell_words_include_every_builtin_and_reserved_word_of_bash() {
        let output = Command::new("bash").args(["-c", "compgen -b -k"]).output().unwrap().stdout;
        let words = String::from_utf8(output).unwrap();
        assert!(words.contains("echo"));
        for word in words.lines().filter(|word| is_literal(word.as_bytes())) {
            assert!(SHELL_WORDS.split(' ').any(|listed| listed == word), "{word}");
        }
    }
}
