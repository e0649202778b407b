//! OpenSSH Ed25519 keys: signing, and the set of trusted keys.

mod agent;
mod passphrase;
mod trust;

use std::path::Path;

use signature::Signer as _;
use ssh_key::{Algorithm, HashAlg, PrivateKey, PublicKey, Signature, SshSig};

pub use self::trust::TrustedKeys;
use crate::support::document::read_at_most;
use crate::support::error::{Context, Error, Result};
use crate::support::input_file;

const MAX_KEY_FILE_BYTES: u64 = 1 << 20;

/// A signing key, in a file or in ssh-agent.
pub struct Signer {
    public: PublicKey,
    /// `None` if the key is in ssh-agent.
    private: Option<PrivateKey>,
}

impl Signer {
    /// Reads a private key, prompting for its passphrase if it is encrypted. As with `ssh-keygen -Y
    /// sign`, a public key selects the private key in ssh-agent.
    pub fn load(path: &Path) -> Result<Self> {
        let name = path.display();
        let text = read_key_file(path)?;
        let lines = text.trim().lines().flat_map(|line| [line.trim(), "\n"]);
        let private = PrivateKey::from_openssh(lines.collect::<String>()).ok();
        let public = (private.as_ref().map(PublicKey::from))
            .or_else(|| PublicKey::from_openssh(text.trim()).ok())
            .filter(|key| key.algorithm() == Algorithm::Ed25519)
            .ok_or_else(|| {
                Error::invalid(format!(
                    "{name} is not an OpenSSH Ed25519 key; `ssh-keygen -t ed25519` makes one"
                ))
            })?;
        let private = match private {
            Some(locked) if locked.is_encrypted() => {
                let unlocked = locked.decrypt(passphrase::read_passphrase(path)?);
                Some(unlocked.map_err(|_| Error::invalid(format!("wrong passphrase for {name}")))?)
            }
            open => open,
        };
        let signer = Self { public, private };
        if signer.private.is_none() {
            agent::ensure_key_loaded(&signer.public)
                .or_invalid(format_args!("{name} is a public key"))?;
        }
        Ok(signer)
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    pub fn is_from_file(&self) -> bool {
        self.private.is_some()
    }

    /// A plain Ed25519 signature of `message`.
    pub fn sign(&self, message: &[u8]) -> Result<Signature> {
        match &self.private {
            Some(key) => key.try_sign(message).or_fault("cannot sign"),
            None => agent::sign(&self.public, message).or_fault("cannot sign"),
        }
    }

    /// The signature that `ssh-keygen -Y sign -n NAMESPACE` makes.
    pub fn sign_with_namespace(&self, namespace: &str, message: &[u8]) -> Result<SshSig> {
        let hash = HashAlg::Sha512;
        let wrapped = SshSig::signed_data(namespace, hash, message).or_fault("cannot sign")?;
        SshSig::new(self.public.key_data().clone(), namespace, hash, self.sign(&wrapped)?)
            .or_fault("cannot sign")
    }
}

/// A key as `ssh-keygen -l` names it: `SHA256:` and Base64.
pub fn format_fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

/// The fingerprint of a trusted key, and its comment from the trust list.
pub fn describe_key(key: &PublicKey) -> String {
    format!("{} {}", format_fingerprint(key), key.comment().as_str_lossy()).trim_end().to_owned()
}

fn read_key_file(path: &Path) -> Result<String> {
    let context = || format!("cannot read the key file {}", path.display());
    let bytes = read_at_most(path, MAX_KEY_FILE_BYTES).or_invalid(context())?;
    input_file::record_input(path);
    let text = str::from_utf8(&bytes).or_invalid(context())?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
