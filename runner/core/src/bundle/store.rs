//! Loads bundles from files and registries through the cache.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::cache::{BundleCache, UnpackedBundle};
use super::format::{BundleFormatError, PackedBundle};
use super::reference::RegistryReference;
use super::registry::{Registry, RegistryError};
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, Result};
use crate::support::output_file::{FileKind, OutputFile};

/// Where a bundle comes from.
#[derive(Clone, Debug)]
pub enum BundleSource {
    File(PathBuf),
    Registry(RegistryReference),
}

impl BundleSource {
    /// Classifies `text` by its syntax. A relative path is resolved against `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        if Self::is_path(text) {
            return Ok(Self::File(base.join(text)));
        }
        text.parse().map(Self::Registry).map_err(Error::invalid)
    }

    /// Whether `text` is a path. It is known to name a bundle, so a reference needs no tag.
    pub fn is_path(text: &str) -> bool {
        !RegistryReference::is_reference_syntax(text)
            && (Self::is_bundle_argument(text.as_ref())
                || text.parse::<RegistryReference>().is_err())
    }

    pub fn get_local_path(&self) -> Option<PathBuf> {
        match self {
            Self::File(path) => std::path::absolute(path).ok(),
            Self::Registry(_) => None,
        }
    }

    /// Whether a `FILE` argument names a bundle, and not a criteria file.
    pub fn is_bundle_argument(argument: &Path) -> bool {
        argument.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gate"))
            || argument.to_str().is_some_and(RegistryReference::is_reference_syntax)
    }
}

impl fmt::Display for BundleSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Registry(reference) => reference.fmt(f),
        }
    }
}

/// Access to the cache and, if online, to registries.
pub struct BundleStore {
    pub cache: BundleCache,
    /// `None` where the network must not be used.
    registry: Option<&'static dyn Registry>,
}

impl BundleStore {
    /// Pulls cache misses from `registry`. For commands that a user or a CI job runs.
    pub fn online(state: &Path, registry: &'static dyn Registry) -> Self {
        Self { cache: BundleCache::new(state), registry: Some(registry) }
    }

    /// Never uses the network, so that criteria which an agent wrote cannot make donegate do so.
    pub fn offline(state: &Path) -> Self {
        Self { cache: BundleCache::new(state), registry: None }
    }

    /// The bundle, checked and unpacked. As with Docker, a cached tag is not looked up again.
    pub fn open(&self, source: &BundleSource) -> Result<UnpackedBundle> {
        match source {
            BundleSource::File(path) => {
                self.cache.add(&read_bundle_file(path)?).map_err(|it| it.into_error(source))
            }
            BundleSource::Registry(reference) => {
                let digest =
                    reference.digest.or_else(|| self.cache.find_recorded_digest(reference));
                match digest.and_then(|digest| self.cache.get(digest)) {
                    Some(bundle) => Ok(bundle),
                    None => self.pull(reference),
                }
            }
        }
    }

    /// Resolves `reference` in the registry, and refreshes the bundle's signatures.
    pub fn pull(&self, reference: &RegistryReference) -> Result<UnpackedBundle> {
        let pulled =
            self.get_registry(reference)?.pull(reference, &self.cache).and_then(|bundle| {
                self.cache.record_reference(reference, &bundle)?;
                Ok(bundle)
            });
        pulled.map_err(|error| error.into_error(reference))
    }

    /// Resolves a tag, falling back to its last known digest if the registry is unreachable.
    pub(super) fn resolve_tag(&self, reference: &RegistryReference) -> Result<Digest> {
        self.pull(reference).map(|bundle| bundle.header.digest).or_else(|error| {
            let unreachable = matches!(error.downcast_ref(), Some(RegistryError::Unreachable(_)));
            self.cache.find_recorded_digest(reference).filter(|_| unreachable).ok_or(error)
        })
    }

    /// As [`BundleStore::pull`], and also writes the bundle to the file `output`.
    pub fn pull_to(&self, reference: &RegistryReference, output: &Path) -> Result<UnpackedBundle> {
        let registry = self.get_registry(reference)?;
        let download = || -> Result<_, RegistryError> {
            let packed = registry.download(reference, self.cache.create_temporary_file()?)?;
            let bundle = self.cache.add(&packed)?;
            self.cache.record_reference(reference, &bundle)?;
            Ok((packed, bundle))
        };
        let (packed, bundle) = download().map_err(|error| error.into_error(reference))?;
        write_bundle_file(&packed, output)?;
        Ok(bundle)
    }

    pub fn push(&self, file: &Path, reference: &RegistryReference) -> Result<Digest> {
        let packed = read_bundle_file(file)?;
        let digest = packed.header.digest;
        if reference.digest.is_some_and(|named| named != digest) {
            let file = file.display();
            return Err(Error::invalid(format!(
                "{file} is {digest}, not {reference}; push to a tag"
            )));
        }
        let bundle = self.cache.add(&packed).map_err(|error| error.into_error(file.display()))?;
        // A reference with both would be pushed under its digest alone.
        let target = reference.with_digest(reference.digest.filter(|_| reference.tag.is_none()));
        let signatures = self
            .get_registry(&target)?
            .push(&target, &packed)
            .map_err(|error| error.into_error(&target))?;
        let bundle = UnpackedBundle { signatures, ..bundle };
        self.cache.record_reference(&target, &bundle).or_fault("cannot write the bundle cache")?;
        Ok(digest)
    }

    fn get_registry(&self, reference: &RegistryReference) -> Result<&dyn Registry> {
        self.registry.ok_or_else(|| {
            Error::invalid(format!(
                "{reference} is not in the cache, and this command uses no network; \
                 run `donegate bundle pull {reference}` first"
            ))
        })
    }
}

/// Opens a `.gate` file without verifying its layer.
pub fn read_bundle_file(path: &Path) -> Result<PackedBundle> {
    let name = path.display();
    // Opening a FIFO would block indefinitely.
    if !fs::metadata(path).or_invalid(format_args!("cannot read {name}"))?.is_file() {
        return Err(Error::invalid(format!("{name} is not a regular file")));
    }
    let file = File::open(path).or_invalid(format_args!("cannot read {name}"))?;
    PackedBundle::read(file).map_err(|error: BundleFormatError| error.into_error(name))
}

pub fn write_bundle_file(packed: &PackedBundle, path: &Path) -> Result<()> {
    OutputFile::new(path, FileKind::Bundle)
        .write(|file| packed.write(std::io::BufWriter::new(file)))
        .or_fault(format_args!("cannot write {}", path.display()))
}
