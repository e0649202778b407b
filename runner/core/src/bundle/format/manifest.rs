//! The OCI documents: a manifest, and the descriptors by which it pins its parts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    BundleFormatError, MAX_BYTES, MAX_FILES, check_document_size, create_size_error, from_json,
};
use crate::support::digest::Digest;

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
/// Followed by the format's version.
const ARTIFACT_TYPE_PREFIX: &str = "application/vnd.donegate.bundle.v";
const VERSION: &str = "1";
const CONFIG_TYPE: &str = "application/vnd.donegate.bundle.config.v1+json";
pub(super) const LAYER_TYPE: &str = "application/vnd.donegate.bundle.files.v1.tar";
/// The files, and at most five tar blocks of header, long name and padding for each.
pub(super) const MAX_LAYER_BYTES: u64 = MAX_BYTES + (MAX_FILES as u64 + 1) * 6 * 512;

pub type Annotations = BTreeMap<String, String>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Descriptor {
    /// Other tools copy it from the manifest into an index.
    #[serde(default, rename = "artifactType", skip_serializing)]
    pub(super) _artifact_type: Option<String>,
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: Annotations,
}

impl Descriptor {
    pub fn from_blob(media_type: &str, bytes: &[u8]) -> Self {
        Self {
            _artifact_type: None,
            media_type: media_type.to_owned(),
            digest: Digest::from_content(bytes),
            size: bytes.len() as u64,
            annotations: Annotations::new(),
        }
    }

    pub(super) fn verify_blob(&self, subject: &str, bytes: &[u8]) -> Result<(), BundleFormatError> {
        if self.size != bytes.len() as u64 || self.digest != Digest::from_content(bytes) {
            return Err(BundleFormatError::Damaged(format!("{subject} does not match its digest")));
        }
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    schema_version: u32,
    media_type: String,
    artifact_type: String,
    pub config: Descriptor,
    layers: [Descriptor; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) subject: Option<Descriptor>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) annotations: Annotations,
}

impl Manifest {
    pub(super) fn new(artifact_type: String, config: Descriptor, layer: Descriptor) -> Self {
        Self {
            schema_version: 2,
            media_type: MANIFEST_TYPE.to_owned(),
            artifact_type,
            config,
            layers: [layer],
            subject: None,
            annotations: Annotations::new(),
        }
    }

    pub(super) fn for_bundle(config: &[u8], layer: Descriptor, annotations: Annotations) -> Self {
        let artifact_type = format!("{ARTIFACT_TYPE_PREFIX}{VERSION}");
        let config = Descriptor::from_blob(CONFIG_TYPE, config);
        Self { annotations, ..Self::new(artifact_type, config, layer) }
    }

    /// Reads a bundle's manifest, and refuses sizes over the limits before their bytes are fetched.
    pub fn parse(json: &[u8]) -> Result<Self, BundleFormatError> {
        // Read the version first, since another version may have a different schema.
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Kind {
            artifact_type: Option<String>,
        }
        let kind = from_json::<Kind>("the manifest", json)?.artifact_type;
        let kind = kind.as_deref().unwrap_or("a container image");
        match kind.strip_prefix(ARTIFACT_TYPE_PREFIX) {
            Some(VERSION) => {}
            Some(version) => return Err(BundleFormatError::UnsupportedVersion(version.to_owned())),
            None => return Err(BundleFormatError::NotBundle(format!("it is {kind}"))),
        }

        let manifest: Self = from_json("the manifest", json)?;
        for (part, expected) in [(&manifest.config, CONFIG_TYPE), (manifest.layer(), LAYER_TYPE)] {
            if part.media_type != expected {
                return Err(BundleFormatError::NotBundle(format!(
                    "it has a part of type {}",
                    part.media_type
                )));
            }
        }
        check_document_size(manifest.config.size)?;
        if manifest.layer().size > MAX_LAYER_BYTES {
            return Err(create_size_error());
        }
        Ok(manifest)
    }

    pub fn layer(&self) -> &Descriptor {
        &self.layers[0]
    }
}
