//! Locates the unpacked bundles of a gate for an evaluation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::cache::BundleCache;
use super::requirements::verify_signers;
use crate::criteria::BUNDLE_DIRECTORY_VARIABLE;
use crate::report::ResolvedBundle;
use crate::signing::TrustedKeys;
use crate::support::error::{Error, Result};

/// The cache directory of each bundle in a gate, keyed by digest.
#[derive(Default)]
pub struct BundleDirectories(BTreeMap<String, PathBuf>);

impl BundleDirectories {
    /// Finds each bundle in the cache and verifies it again, since a stored gate outlives its load.
    pub fn find(bundles: &[ResolvedBundle], trust: &TrustedKeys, state: &Path) -> Result<Self> {
        verify_signers(bundles, trust)?;
        let cache = BundleCache::new(state);
        let found = bundles.iter().map(|bundle| {
            let directory =
                cache.get(bundle.digest).and_then(|cached| cached.directory.canonicalize().ok());
            let directory = directory.ok_or_else(|| {
                Error::fault(format!(
                    "bundle {} is missing from the cache or was changed there; run `{}`",
                    bundle.digest,
                    bundle
                        .format_pull_command()
                        .unwrap_or_else(|| format!("donegate bundle verify {}", bundle.reference))
                ))
            })?;
            Ok((bundle.digest.to_string(), directory))
        });
        found.collect::<Result<_>>().map(Self)
    }

    pub fn list_paths(&self) -> Vec<PathBuf> {
        self.0.values().cloned().collect()
    }

    /// Returns `env` with the digest in `DONEGATE_BUNDLE` replaced by that bundle's directory.
    pub fn resolve_environment(&self, env: &BTreeMap<String, String>) -> Vec<(String, String)> {
        let mut env = env.clone();
        if let Some(value) = env.get_mut(BUNDLE_DIRECTORY_VARIABLE)
            && let Some(directory) = self.0.get(value)
        {
            *value = directory.to_string_lossy().into_owned();
        }
        env.into_iter().collect()
    }
}
