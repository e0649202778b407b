//! Receipts: in-toto statements that a tree met some criteria, signed or not.

mod definition;
mod envelope;
mod statement;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};

use donegate_core::signing::{Signer, TrustedKeys};
use donegate_core::support::digest::Digest;
use donegate_core::support::document::read_at_most;
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::output_file::{FileKind, OutputFile};
use serde::Deserialize;
use serde_json::Value;
use ssh_key::PublicKey;

use self::envelope::{Envelope, VerifiedEnvelope};
pub use self::statement::{GoalRecord, Statement};
pub use self::verify::verify_receipt;

/// The name under which an `allowed_signers` file lets a key sign receipts.
pub const RECEIPT_NAMESPACE: &str = "donegate-receipt";
/// Fits the maximum output of a report, JSON-escaped and Base64-encoded.
const MAX_BYTES: u64 = 320 << 20;

impl Statement {
    /// The receipt's text: the statement itself or, with a signer, a DSSE envelope on one line.
    pub fn to_receipt(&self, signer: Option<&Signer>) -> Result<String> {
        let context = "cannot make the receipt";
        let text = match signer {
            None => serde_json::to_string_pretty(self),
            Some(signer) => {
                let payload = serde_json::to_vec(self).or_fault(context)?;
                serde_json::to_string(&Envelope::sign(&payload, signer)?)
            }
        };
        Ok(text.or_fault(context)? + "\n")
    }

    pub fn write(&self, path: &Path, signer: Option<&Signer>) -> Result<()> {
        self.write_to(&OutputFile::new(path, FileKind::Receipt), signer)
    }

    pub(crate) fn write_to(&self, output: &OutputFile, signer: Option<&Signer>) -> Result<()> {
        let text = self.to_receipt(signer)?;
        output
            .write(|file| file.write_all(text.as_bytes()))
            .or_fault(format_args!("cannot write the receipt {}", output.get_path().display()))
    }
}

/// Refuses a `path` that is a directory or still contains data after stale receipts were removed.
pub(crate) fn ensure_path_unused(path: &Path) -> Result<()> {
    let name = path.display();
    if path.is_dir() {
        return Err(Error::invalid(format!("{name} is a directory; name a file for the receipt")));
    }
    if fs::symlink_metadata(path).is_ok_and(|found| found.is_file() && found.len() > 0) {
        return Err(Error::invalid(format!(
            "{name} exists and is not a receipt; name another file"
        )));
    }
    Ok(())
}

/// A receipt that has been read.
pub struct Receipt {
    pub statement: Statement,
    pub signed: bool,
    /// The trusted key that has signed it. Without one, anybody may have written it.
    pub signer: Option<PublicKey>,
    /// The digest of the receipt file.
    digest: Digest,
    path: PathBuf,
}

impl Receipt {
    pub fn read(path: &Path, trust: &TrustedKeys) -> Result<Self> {
        let name = path.display();
        let bytes = read_at_most(path, MAX_BYTES).or_invalid(format_args!("cannot read {name}"))?;
        let envelope =
            verify_envelope(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes), trust);
        let receipt = envelope.and_then(|VerifiedEnvelope { payload, signed, signer }| {
            let statement = Statement::parse(&payload)?;
            Ok(Self {
                statement,
                signed,
                signer,
                digest: Digest::from_content(&bytes),
                path: path.to_owned(),
            })
        });
        receipt.or_invalid(format_args!("{name} is not a usable receipt"))
    }
}

fn verify_envelope(json: &[u8], trust: &TrustedKeys) -> Result<VerifiedEnvelope, String> {
    let value: Value =
        serde_json::from_slice(json).map_err(|cause| format!("not JSON: {cause}"))?;
    if value.get("payload").is_none() {
        return Ok(VerifiedEnvelope { payload: json.to_vec(), signed: false, signer: None });
    }
    Envelope::deserialize(value).map_err(|cause| cause.to_string())?.open(trust)
}
