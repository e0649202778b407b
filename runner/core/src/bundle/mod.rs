//! Portable criteria: packing, signing, publishing and including `.gate` bundles.

mod cache;
mod directories;
mod format;
mod reference;
mod registry;
mod requirements;
mod resolved;
mod store;

pub use self::cache::{BundleCache, UnpackedBundle};
pub use self::directories::BundleDirectories;
pub use self::format::{
    BundleContents, BundleFormatError, BundleHeader, Descriptor, MANIFEST_TYPE, Manifest,
    PackedBundle, PackedFile, SIGNATURE_NAMESPACE, Signatures, validate_bundle_path,
};
pub use self::reference::RegistryReference;
pub use self::registry::{Registry, RegistryError};
pub use self::requirements::{
    RequirementViolation, find_requirement_violation, require_bundle, verify_signers,
};
pub use self::store::{BundleSource, BundleStore, read_bundle_file, write_bundle_file};
