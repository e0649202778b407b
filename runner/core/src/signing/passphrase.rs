//! Reads a key's passphrase.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::support::error::{Error, Result};

const VARIABLE: &str = "DONEGATE_KEY_PASSPHRASE";

/// Reads the passphrase from `VARIABLE`, or else from the terminal with echo disabled.
pub fn read_passphrase(key: &Path) -> Result<String> {
    std::env::var(VARIABLE).or_else(|_| prompt_passphrase(key)).map_err(|_| {
        Error::invalid(format!(
            "{} has a passphrase, and there is no terminal for a prompt; set {VARIABLE}, or add the \
             key to ssh-agent and name its .pub file",
            key.display()
        ))
    })
}

fn prompt_passphrase(key: &Path) -> io::Result<String> {
    let mut terminal = File::options().read(true).write(true).open("/dev/tty")?;
    let original = tcgetattr(&terminal)?;
    let mut no_echo = original.clone();
    no_echo.local_modes.remove(LocalModes::ECHO);
    no_echo.local_modes.insert(LocalModes::ECHONL);
    tcsetattr(&terminal, OptionalActions::Flush, &no_echo)?;
    let mut line = String::new();
    let read = write!(terminal, "Passphrase for {}: ", key.display())
        .and_then(|()| BufReader::new(&terminal).read_line(&mut line));
    tcsetattr(&terminal, OptionalActions::Now, &original)?;
    read.map(|_| line.trim_end_matches(['\r', '\n']).to_owned())
}
