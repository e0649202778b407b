//! Rewrites file references, which differ inside and outside a bundle.

use serde_json::Value;

use crate::bundle::BundleSource;
use crate::criteria::{Criteria, strip_bundle_prefix};
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, Result};

impl Criteria {
    /// The JSON Pointer and path of each file that a bundle must contain.
    pub fn list_bundled_files(&self) -> Vec<(String, String)> {
        let includes = self.include.iter().enumerate();
        let local = includes.filter(|(_, include)| BundleSource::is_path(&include.reference));
        let local = local
            .map(|(index, include)| (format!("/include/{index}/ref"), include.reference.clone()));
        self.list_file_references().into_iter().chain(local).collect()
    }

    /// Strips `$DONEGATE_BUNDLE/` from file references, so that they can be written as in a
    /// command.
    pub fn strip_bundle_prefixes(mut self) -> Result<Self> {
        let names = self.list_bundled_files();
        let Some((_, name)) = names.iter().find(|(_, name)| strip_bundle_prefix(name).is_some())
        else {
            return Ok(self);
        };
        // Otherwise a workspace file would silently replace an included bundle's file.
        if self.bundle.is_none() && !self.include.is_empty() {
            return Err(Error::invalid(format!(
                "`{name}`: only a bundle's own criteria can name its files; if these are a bundle's, add a [bundle] table with a `name`"
            )));
        }
        let strip_prefix = |name: &str| strip_bundle_prefix(name).unwrap_or(name).to_owned();
        for injection in &mut self.inject {
            injection.to = strip_prefix(&injection.to);
        }
        self.rename_files(strip_prefix);
        Ok(self)
    }

    /// These criteria as JSON, with each included file's path relative to its own bundle.
    pub fn to_json_with_bundle_paths(&self) -> Result<Value> {
        self.to_json_with_names(|name| {
            let parts = name.split('/').skip_while(|part| part.parse::<Digest>().is_ok());
            parts.collect::<Vec<_>>().join("/")
        })
    }

    /// These criteria as JSON, with `rename` applied to each of [`Criteria::list_bundled_files`].
    pub fn to_json_with_names(&self, rename: impl FnMut(&str) -> String) -> Result<Value> {
        let mut criteria = self.clone();
        criteria.rename_files(rename);
        serde_json::to_value(criteria).or_invalid("cannot serialize the criteria")
    }

    /// Applies `rename` to each of [`Criteria::list_bundled_files`].
    pub(super) fn rename_files(&mut self, mut rename: impl FnMut(&str) -> String) {
        let modules = self
            .checks
            .iter_mut()
            .filter_map(|check| check.module.as_mut().or(check.script.as_mut()));
        let scoped = self.mandatory_scopes.iter_mut().flat_map(|scope| &mut scope.inject);
        let injections = self.inject.iter_mut().chain(scoped).map(|injection| &mut injection.from);
        let schema = match &mut self.output_schema {
            Some(Value::String(name)) => Some(name),
            _ => None,
        };
        let references = self.include.iter_mut().map(|include| &mut include.reference);
        let local_bundles = references.filter(|reference| BundleSource::is_path(reference));
        for name in modules.chain(injections).chain(schema).chain(local_bundles) {
            *name = rename(name);
        }
    }
}
