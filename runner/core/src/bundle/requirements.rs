//! Enforces `--trust` and `--require` on the bundles of a gate.

use super::reference::RegistryReference;
use super::store::{BundleSource, BundleStore, read_bundle_file};
use crate::report::ResolvedBundle;
use crate::signing::TrustedKeys;
use crate::support::digest::Digest;
use crate::support::error::{Error, Result};

/// Rejects any top-level bundle that no key in `trust` has signed. An empty `trust` accepts all.
pub fn verify_signers(bundles: &[ResolvedBundle], trust: &TrustedKeys) -> Result<()> {
    let is_trusted = |bundle: &&ResolvedBundle| {
        trust.keys().is_empty()
            || bundle.within.is_some()
            || bundle.signers.iter().any(|signer| trust.find(signer).is_some())
    };
    let Some(bundle) = bundles.iter().find(|bundle| !is_trusted(bundle)) else {
        return Ok(());
    };
    let found = match bundle.signers.as_slice() {
        [] => "it is not signed".to_owned(),
        signers => format!("it is signed only by {}", signers.join(", ")),
    };
    Err(Error::invalid(format!(
        "bundle {} is refused: a trusted signer is required, and {found}; have one run \
         `donegate bundle sign`{}",
        bundle.reference,
        bundle
            .format_pull_command()
            .map(|pull| format!(" and push it, then run `{pull}`"))
            .unwrap_or_default()
    )))
}

/// Fails if [`find_requirement_violation`] finds one.
pub fn require_bundle(
    bundles: &[ResolvedBundle],
    required: &str,
    store: &BundleStore,
) -> Result<()> {
    let Some(violation) = find_requirement_violation(bundles, required, store)? else {
        return Ok(());
    };
    Err(Error::invalid(match violation {
        RequirementViolation::NotIncluded => format!(
            "the required bundle {required} is not included; add an [[include]] for it or, if there \
             is one, update its pin with `donegate bundle update`"
        ),
        RequirementViolation::SkipsMandatory(ids) => format!(
            "the criteria skip mandatory checks of the required bundle {required}: {}; remove them \
             from `skip`",
            ids.join(", ")
        ),
    }))
}

/// A reason that criteria do not satisfy `--require`.
pub enum RequirementViolation {
    NotIncluded,
    /// The ids of the skipped checks.
    SkipsMandatory(Vec<String>),
}

/// Whether `bundles` contains `required`, with all of its mandatory checks.
pub fn find_requirement_violation(
    bundles: &[ResolvedBundle],
    required: &str,
    store: &BundleStore,
) -> Result<Option<RequirementViolation>> {
    let Some(digest) = find_included_digest(bundles, required, store)? else {
        return Ok(Some(RequirementViolation::NotIncluded));
    };
    // A bundle precedes those that it includes.
    let mut governed = vec![Some(digest)];
    for bundle in bundles {
        if governed.contains(&bundle.within) {
            governed.push(Some(bundle.digest));
        }
    }
    // What the required bundle skips in its own includes is its author's decision.
    let ids: Vec<_> = (bundles.iter().filter(|bundle| !governed.contains(&bundle.within)))
        .flat_map(|bundle| &bundle.skipped)
        .filter(|skipped| governed.contains(&skipped.mandatory_in))
        .map(|skipped| skipped.id.clone())
        .collect();
    Ok((!ids.is_empty()).then_some(RequirementViolation::SkipsMandatory(ids)))
}

/// The digest of `required`, if `bundles` contains it. Names in criteria are untrusted.
fn find_included_digest(
    bundles: &[ResolvedBundle],
    required: &str,
    store: &BundleStore,
) -> Result<Option<Digest>> {
    let digest = match required.parse::<Digest>() {
        Ok(digest) => Some(digest),
        Err(_) => match BundleSource::parse(required, "".as_ref())? {
            BundleSource::File(path) => Some(read_bundle_file(&path)?.header.digest),
            BundleSource::Registry(RegistryReference { digest: Some(digest), .. }) => Some(digest),
            BundleSource::Registry(tagged @ RegistryReference { tag: Some(_), .. }) => {
                Some(store.resolve_tag(&tagged)?)
            }
            BundleSource::Registry(repository) => {
                find_published_digest(bundles, &repository, store)?
            }
        },
    };
    Ok(digest.filter(|digest| bundles.iter().any(|bundle| bundle.digest == *digest)))
}

/// The digest of the first of `bundles` that names `repository`, after confirming that the
/// repository contains it.
fn find_published_digest(
    bundles: &[ResolvedBundle],
    repository: &RegistryReference,
    store: &BundleStore,
) -> Result<Option<Digest>> {
    let claims = |bundle: &&ResolvedBundle| {
        let named = bundle.reference.parse::<RegistryReference>();
        named.is_ok_and(|named| named.with_tag(None).with_digest(None) == *repository)
    };
    let Some(bundle) = bundles.iter().find(claims) else {
        return Ok(None);
    };
    let exact = repository.with_digest(Some(bundle.digest));
    if store.cache.find_recorded_digest(&exact).is_none() {
        store.pull(&exact)?;
    }
    Ok(Some(bundle.digest))
}
