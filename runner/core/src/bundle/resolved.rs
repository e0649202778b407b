//! Fetches a bundle that a gate or a receipt has resolved to a digest.

use std::path::PathBuf;

use super::store::{BundleSource, BundleStore};
use crate::report::ResolvedBundle;
use crate::support::error::{Error, Result};

impl ResolvedBundle {
    /// The directory of the bundle with `self.digest`, from the cache or else from
    /// `self.reference`.
    pub fn fetch(&self, store: &BundleStore) -> Result<PathBuf> {
        if let Some(cached) = store.cache.get(self.digest) {
            return Ok(cached.directory);
        }
        let found = store.open(&match BundleSource::parse(&self.reference, "".as_ref())? {
            BundleSource::Registry(reference) => {
                BundleSource::Registry(reference.with_digest(Some(self.digest)))
            }
            file => file,
        })?;
        if found.header.digest != self.digest {
            return Err(Error::invalid(format!(
                "{} is no longer the bundle {}",
                self.reference, self.digest
            )));
        }
        Ok(found.directory)
    }

    /// The command that pulls the bundle and its signatures. `None` for a local file.
    pub(super) fn format_pull_command(&self) -> Option<String> {
        let BundleSource::Registry(reference) =
            BundleSource::parse(&self.reference, "".as_ref()).ok()?
        else {
            return None;
        };
        Some(format!("donegate bundle pull {}", reference.with_digest(Some(self.digest))))
    }
}
