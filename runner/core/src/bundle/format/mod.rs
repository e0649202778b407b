//! The `.gate` format: an OCI image layout in a tar, holding one artifact.
//!
//! The manifest's digest names the bundle. It pins the config, which contains the criteria and the
//! digest of each file, and one uncompressed layer with those files.

mod archive;
mod contents;
mod layer;
mod manifest;
mod signatures;
mod tar_reader;

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

pub use self::contents::{BundleContents, PackedFile, validate_bundle_path};
pub use self::manifest::{Descriptor, MANIFEST_TYPE, Manifest};
pub use self::signatures::{SIGNATURE_NAMESPACE, Signatures};
use crate::support::digest::Digest;
use crate::support::error::Error;

/// The maximum total size of a bundle's files.
pub const MAX_BYTES: u64 = 1 << 30;
pub const MAX_FILES: usize = 20_000;
/// The maximum size of one JSON document, since it is read into memory.
pub const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const MAX_PATH_BYTES: usize = 1024;

/// The reason for rejecting a bundle.
#[derive(Debug, thiserror::Error)]
pub enum BundleFormatError {
    #[error("it is truncated; fetch or pack it again")]
    Truncated,
    #[error("it is damaged or altered ({0}); fetch or pack it again")]
    Damaged(String),
    #[error("it is not a donegate bundle ({0}); `donegate bundle pack` makes one")]
    NotBundle(String),
    #[error("it has format version {0}, and this donegate reads version 1; upgrade donegate")]
    UnsupportedVersion(String),
    #[error("`{0}` is a link or a special file; a bundle contains regular files only")]
    NotRegular(String),
    #[error("`{0}` is not a plain relative path that stays inside the bundle")]
    BadPath(String),
    #[error("it contains `{0}` twice")]
    Duplicate(String),
    #[error("`{0}` is native code; a bundle contains scripts and WebAssembly only")]
    Native(String),
    #[error("it is over the limit of {0}")]
    TooLarge(String),
    #[error(transparent)]
    Io(io::Error),
}

impl BundleFormatError {
    /// Converts to an [`Error`] for the bundle called `name`.
    pub fn into_error(self, name: impl fmt::Display) -> Error {
        match self {
            Self::Io(cause) => Error::fault(format!("cannot unpack or cache {name}: {cause}")),
            error => Error::invalid(format!("bundle {name} is refused: {error}")),
        }
    }
}

impl From<io::Error> for BundleFormatError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            _ => Self::Io(error),
        }
    }
}

/// A bundle's manifest and config, verified against its digest.
#[derive(Clone)]
pub struct BundleHeader {
    pub digest: Digest,
    pub manifest: Manifest,
    pub contents: BundleContents,
    pub manifest_json: Vec<u8>,
    pub config_json: Vec<u8>,
}

impl BundleHeader {
    pub fn parse(manifest_json: Vec<u8>, config_json: Vec<u8>) -> Result<Self, BundleFormatError> {
        let manifest = Manifest::parse(&manifest_json)?;
        manifest.config.verify_blob("the config", &config_json)?;
        Ok(Self {
            digest: Digest::from_content(&manifest_json),
            contents: BundleContents::parse(&config_json)?,
            manifest,
            manifest_json,
            config_json,
        })
    }
}

/// A whole bundle. Its layer stays on disk, and is checked by [`Packed::unpack`].
pub struct PackedBundle {
    pub header: BundleHeader,
    pub signatures: Signatures,
    /// Contains the layer, starting at `layer_offset`.
    pub file: File,
    pub layer_offset: u64,
}

impl PackedBundle {
    /// Packs `contents`, reading each of its files through `open` into the empty file `layer_file`.
    pub fn build(
        contents: &BundleContents,
        annotations: manifest::Annotations,
        open: impl Fn(&PackedFile) -> io::Result<File>,
        layer_file: File,
    ) -> Result<Self, BundleFormatError> {
        contents.validate()?;
        let config_json = to_json(contents);
        let layer = layer::write(&contents.files, open, &layer_file)?;
        let manifest_json = to_json(&Manifest::for_bundle(&config_json, layer, annotations));
        let packed = Self {
            header: BundleHeader::parse(manifest_json, config_json)?,
            signatures: Signatures::default(),
            file: layer_file,
            layer_offset: 0,
        };
        packed.unpack(None)?;
        Ok(packed)
    }

    pub fn open_layer(&self) -> io::Result<impl Read + Send + use<>> {
        let mut file = self.file.try_clone()?;
        file.seek(SeekFrom::Start(self.layer_offset))?;
        Ok(file.take(self.header.manifest.layer().size))
    }

    /// Checks every byte of the layer, and writes its files under `destination` if there is one.
    pub fn unpack(&self, destination: Option<&Path>) -> Result<(), BundleFormatError> {
        let source = BufReader::with_capacity(64 << 10, self.open_layer()?);
        layer::read(source, &self.header, destination)
    }
}

fn to_json(document: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(document).expect("bundle documents have string keys only")
}

fn from_json<T: serde::de::DeserializeOwned>(
    subject: &str,
    json: &[u8],
) -> Result<T, BundleFormatError> {
    check_document_size(json.len() as u64)?;
    serde_json::from_slice(json)
        .map_err(|error| BundleFormatError::Damaged(format!("{subject}: {error}")))
}

fn check_document_size(size: u64) -> Result<(), BundleFormatError> {
    if size > MAX_DOCUMENT_BYTES {
        let limit = MAX_DOCUMENT_BYTES >> 20;
        return Err(BundleFormatError::TooLarge(format!(
            "{limit} MiB for its criteria and list of files"
        )));
    }
    Ok(())
}

fn create_size_error() -> BundleFormatError {
    BundleFormatError::TooLarge(format!("{} GiB of files", MAX_BYTES >> 30))
}
