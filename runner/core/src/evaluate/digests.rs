//! Hashes a check's complete output, which the report may truncate.

use donegate_host::{Program, Stream};
use sha2::{Digest as _, Sha256};

use crate::report::Digests;
use crate::support::digest::Digest;

#[derive(Default)]
pub(super) struct OutputHashes {
    stdout: Sha256,
    stderr: Sha256,
}

impl OutputHashes {
    pub fn feed(&mut self, stream: Stream, bytes: &[u8]) {
        match stream {
            Stream::Stdout => self.stdout.update(bytes),
            Stream::Stderr => self.stderr.update(bytes),
        }
    }

    pub fn finish(self, program: &Program) -> Digests {
        Digests {
            module: program.sha256().to_owned(),
            stdout: Digest(self.stdout.finalize().into()).to_hex(),
            stderr: Digest(self.stderr.finalize().into()).to_hex(),
        }
    }
}
