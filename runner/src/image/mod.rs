//! Resolves the `root` of a capability set to an unpacked image in the state directory.

mod archive;
mod layer;
mod manifest;
mod remote;
mod rootfs;
mod store;
mod zstd;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use donegate_core::bundle::RegistryReference;
use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Error, Result};
use donegate_fs::is_under_any;
use donegate_host::Capabilities;

use self::archive::ImageLayout;
use self::remote::RemoteImage;
use self::store::ImageStore;

/// A process resolves each tag once, so that all jobs of a batch have the same image.
static TAG_DIGESTS: Mutex<BTreeMap<String, Digest>> = Mutex::new(BTreeMap::new());

fn get_reference_text(root: &Path) -> Option<&str> {
    root.to_str().filter(|text| RegistryReference::is_reference_syntax(text))
}

/// [`Capabilities::resolve_paths`], but a `root` in a registry stays a reference.
pub fn resolve_paths(capabilities: &mut Capabilities, base: &Path) {
    let reference = capabilities.root.take_if(|root| get_reference_text(root).is_some());
    capabilities.resolve_paths(base);
    capabilities.root = capabilities.root.take().or(reference);
}

/// Resolves only `root` and the sources of `mount`, which never start at the workspace.
pub fn resolve_sources(capabilities: &mut Capabilities, base: &Path) -> Result<()> {
    if !capabilities.relocates_paths() {
        return Ok(());
    }
    let base = std::path::absolute(Path::new(".").join(base))
        .or_invalid("cannot get the current directory")?;
    let mut resolved = capabilities.clone();
    resolve_paths(&mut resolved, &base);
    (capabilities.root, capabilities.mount) = (resolved.root, resolved.mount);
    Ok(())
}

/// If `root` is an image, unpacks it unless it is cached, and sets `root_digest`. A digest that is
/// already set must match.
pub fn load_root(capabilities: &mut Capabilities, state_directory: &Path) -> Result<()> {
    let Some(root) = &capabilities.root else { return Ok(()) };
    let store = ImageStore::new(state_directory);
    let digest = match get_reference_text(root) {
        Some(text) => load_reference(text, &store).map(Some),
        None => load_path(root, capabilities, &store),
    };
    let context = || format!("root {}", root.display());
    let digest = digest.map_err(|error| error.with_context(context()))?.map(String::from);
    if let Some(expected) =
        capabilities.root_digest.as_ref().filter(|it| digest.as_ref() != Some(it))
    {
        let actual = digest.as_deref().unwrap_or("a directory");
        return Err(Error::invalid(format!(
            "{}: `root_digest` is {expected}, and this is {actual}",
            context()
        )));
    }
    capabilities.root_digest = digest;
    Ok(())
}

fn load_reference(text: &str, store: &ImageStore) -> Result<Digest> {
    let mut reference: RegistryReference = text.parse().map_err(Error::invalid)?;
    if reference.digest.is_none() {
        let mut digests = TAG_DIGESTS.lock().unwrap_or_else(PoisonError::into_inner);
        let digest = match digests.get(text) {
            Some(digest) => *digest,
            None => remote::resolve_tag(&reference)?,
        };
        digests.insert(text.to_owned(), digest);
        reference.digest = Some(digest);
    }
    let digest = reference.digest.expect("it was set above");
    store.ensure_image(digest, &RemoteImage { reference, store })?;
    Ok(digest)
}

/// Returns `None` for a plain directory.
fn load_path(
    path: &Path,
    capabilities: &Capabilities,
    store: &ImageStore,
) -> Result<Option<Digest>> {
    let real_path: PathBuf = path.canonicalize().map_err(|error| {
        Error::invalid(format!(
            "{error}; expected a directory, an OCI archive, or an image as HOST/NAME:TAG"
        ))
    })?;
    if is_under_any(&real_path, &capabilities.deny_read)
        || capabilities.read_within.as_ref().is_some_and(|roots| !is_under_any(&real_path, roots))
    {
        return Err(Error::invalid("the capability set denies reading it"));
    }
    let Some(layout) = ImageLayout::open(&real_path)? else { return Ok(None) };
    let digest = layout.find_image()?;
    store.ensure_image(digest, &layout)?;
    Ok(Some(digest))
}
