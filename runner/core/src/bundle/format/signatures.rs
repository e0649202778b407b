//! OpenSSH signatures of a bundle's manifest. They are detached, so signing preserves the digest.

use ssh_key::{LineEnding, PublicKey, SshSig};

use super::manifest::{Annotations, Descriptor, MANIFEST_TYPE, Manifest};
use super::{BundleFormatError, from_json, to_json};

/// Separates bundle signatures from commit and file signatures by the same key.
pub const SIGNATURE_NAMESPACE: &str = "donegate-bundle";
const ANNOTATION: &str = "vnd.donegate.signatures";
const THIRD_PARTY_PREFIXES: [&str; 3] = ["org.", "io.", "com."];
const ARTIFACT_TYPE: &str = "application/vnd.donegate.signatures.v1";
const PEM_END: &str = "-----END SSH SIGNATURE-----\n";
const MAX_SIGNATURES: usize = 64;

/// Valid signatures of one manifest, at most one for each key. Valid does not mean trusted.
#[derive(Clone, Default, PartialEq)]
pub struct Signatures(Vec<SshSig>);

impl Signatures {
    /// The placeholder config and layer of [`Signatures::to_manifest`].
    pub const EMPTY_BLOB: &[u8] = b"{}";

    /// Parses concatenated PEM signatures, and verifies each against `manifest_json`.
    pub fn parse(text: &str, manifest_json: &[u8]) -> Result<Self, BundleFormatError> {
        let mut signatures = Self::default();
        for (index, pem) in text.split_inclusive(PEM_END).enumerate() {
            if index == MAX_SIGNATURES {
                return Err(BundleFormatError::TooLarge(format!("{MAX_SIGNATURES} signatures")));
            }
            let is_valid = |signature: &SshSig| {
                let key = PublicKey::from(signature.public_key().clone());
                key.verify(SIGNATURE_NAMESPACE, manifest_json, signature).is_ok()
            };
            let signature = SshSig::from_pem(pem).ok().filter(is_valid);
            signatures.extend([signature.ok_or(BundleFormatError::Damaged(
                "a signature does not match the manifest".into(),
            ))?]);
        }
        Ok(signatures)
    }

    pub fn to_text(&self) -> String {
        let pem = |signature: &SshSig| signature.to_pem(LineEnding::LF);
        self.0.iter().map(pem).collect::<Result<_, _>>().expect("a valid signature has a PEM form")
    }

    pub fn list_signers(&self) -> Vec<PublicKey> {
        self.0.iter().map(|signature| signature.public_key().clone().into()).collect()
    }

    pub fn extend(&mut self, more: impl IntoIterator<Item = SshSig>) {
        for signature in more {
            let known = self.0.iter().any(|other| other.public_key() == signature.public_key());
            if !known {
                self.0.push(signature);
            }
        }
    }

    pub fn merge(mut self, other: &Self) -> Self {
        self.extend(other.0.iter().cloned());
        self
    }

    pub(super) fn to_annotations(&self) -> Annotations {
        let signed = !self.0.is_empty();
        signed.then(|| (ANNOTATION.to_owned(), self.to_text())).into_iter().collect()
    }

    pub(super) fn from_annotations(
        all: &Annotations,
        manifest_json: &[u8],
    ) -> Result<Self, BundleFormatError> {
        // Other tools add annotations with these prefixes. Any other key may be a corrupted
        // `ANNOTATION`.
        let known = |key: &&String| {
            *key == ANNOTATION || THIRD_PARTY_PREFIXES.iter().any(|it| key.starts_with(it))
        };
        if let Some(key) = all.keys().find(|key| !known(key)) {
            return Err(BundleFormatError::Damaged(format!(
                "it has the unknown annotation `{key}`"
            )));
        }
        Self::parse(all.get(ANNOTATION).map_or("", String::as_str), manifest_json)
    }

    /// The artifact that carries the signatures in a registry, with the bundle as its subject.
    pub fn to_manifest(&self, manifest_json: &[u8]) -> Vec<u8> {
        let empty = Descriptor::from_blob("application/vnd.oci.empty.v1+json", Self::EMPTY_BLOB);
        let mut artifact = Manifest::new(ARTIFACT_TYPE.into(), empty.clone(), empty);
        artifact.subject = Some(Descriptor::from_blob(MANIFEST_TYPE, manifest_json));
        artifact.annotations = self.to_annotations();
        to_json(&artifact)
    }

    pub fn from_manifest(artifact: &[u8], manifest_json: &[u8]) -> Result<Self, BundleFormatError> {
        let artifact: Manifest = from_json("the signatures", artifact)?;
        Self::from_annotations(&artifact.annotations, manifest_json)
    }
}
