//! The interface to a registry. The client that implements it lives in the `donegate` crate, so
//! that an evaluation cannot use the network.

use std::fs::File;
use std::io;

use super::cache::{BundleCache, UnpackedBundle};
use super::format::{BundleFormatError, PackedBundle, Signatures};
use super::reference::RegistryReference;
use crate::support::error::Error;

/// A client for bundle registries.
pub trait Registry: Sync {
    /// Resolves `reference` and fetches its signatures. Downloads the bundle into `cache` unless
    /// an intact copy is cached.
    fn pull(
        &self,
        reference: &RegistryReference,
        cache: &BundleCache,
    ) -> Result<UnpackedBundle, RegistryError>;
    /// Downloads the bundle, writing its unverified layer to the empty `layer_file`.
    fn download(
        &self,
        reference: &RegistryReference,
        layer_file: File,
    ) -> Result<PackedBundle, RegistryError>;
    /// Uploads `bundle`, and returns every signature that the registry then has for it.
    fn push(
        &self,
        reference: &RegistryReference,
        bundle: &PackedBundle,
    ) -> Result<Signatures, RegistryError>;
}

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("the registry cannot be reached ({0})")]
    Unreachable(String),
    #[error(
        "the registry refused access; run `docker login` for it, or set DOCKER_CONFIG to a directory \
         with a valid config.json"
    )]
    Denied,
    #[error("the registry has no such bundle; check the name and the tag")]
    NotFound,
    #[error("Docker's stored credentials cannot be read ({0}); run `docker login` again")]
    Credentials(String),
    #[error("the registry's token service {0} uses plain HTTP, so no credentials were sent to it")]
    PlainHttp(String),
    #[error("the registry sent an unexpected response ({0})")]
    Protocol(String),
    #[error(transparent)]
    Format(#[from] BundleFormatError),
}

impl From<io::Error> for RegistryError {
    fn from(error: io::Error) -> Self {
        Self::Format(error.into())
    }
}

impl RegistryError {
    pub fn into_error(self, reference: &RegistryReference) -> Error {
        match self {
            Self::Format(error) => error.into_error(reference),
            Self::NotFound => Error::invalid(format!("{reference}: {self}")),
            error => Error::fault(error).with_context(reference),
        }
    }
}
