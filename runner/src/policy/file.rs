//! A policy file: the host's capabilities, and the signers that a person trusts.

use std::path::Path;

use donegate_core::signing::TrustedKeys;
use donegate_core::support::document::Document;
use donegate_core::support::error::Result;
use donegate_core::support::input_file;
use donegate_core::support::text::find_similar_name;
use donegate_host::Capabilities;

const SIGNERS: &str = "trusted_signers";

#[derive(Default)]
pub struct PolicyFile {
    pub capabilities: Capabilities,
    pub trust: TrustedKeys,
}

impl PolicyFile {
    /// `namespace` is the signature namespace. Key files are resolved relative to `file`, and not to the
    /// workspace, where an agent could write them.
    fn read(file: &Path, namespace: &str) -> Result<Self> {
        let mut document = Document::read(file)?;
        // A YAML file that has only comments parses as null.
        if document.value.is_null() {
            return Ok(Self::default());
        }
        let pointer = format!("/{SIGNERS}");
        let signers: Option<Vec<String>> = document.decode_at(&pointer)?;
        if signers.as_ref().is_some_and(Vec::is_empty) {
            return Err(document
                .error_at(&pointer, "name at least one key, or leave this out")
                .into());
        }
        let trust = TrustedKeys::load(
            &signers.unwrap_or_default(),
            file.parent().unwrap_or(file),
            namespace,
        )
        .map_err(|cause| document.error_at(&pointer, cause))?;
        if let Some(fields) = document.value.as_object_mut() {
            fields.shift_remove(SIGNERS);
            if let Some(misspelled_key) =
                fields.keys().find(|key| find_similar_name(key, [SIGNERS]).is_some()).cloned()
            {
                let message =
                    format!("unknown field `{misspelled_key}`; did you mean `{SIGNERS}`?");
                return Err(document.error_at(&format!("/{misspelled_key}"), message).into());
            }
        }
        let mut capabilities: Capabilities = document.decode()?;
        crate::image::resolve_sources(&mut capabilities, file.parent().unwrap_or(file))?;
        if let Some((name, minimum)) = capabilities.limits.find_below_minimum() {
            let message = format!("must be at least {minimum}; omit it to use the default");
            return Err(document.error_at(&format!("/limits/{name}"), message).into());
        }
        Ok(Self { capabilities, trust })
    }

    /// Loads `file`, if any, and also trusts the keys or key files in `extra_signers`.
    pub fn load(file: Option<&Path>, extra_signers: &[String], namespace: &str) -> Result<Self> {
        let mut policy = file
            .map(|file| input_file::load(file, None, || Self::read(file, namespace)))
            .transpose()?
            .unwrap_or_default();
        policy.trust.extend(TrustedKeys::load(extra_signers, Path::new(""), namespace)?);
        Ok(policy)
    }
}
