//! The client for OCI registries.

mod connection;
mod error;
mod login;

use std::fs::File;
use std::io::Cursor;
use std::time::Duration;

use donegate_core::bundle::{
    BundleCache, BundleHeader, Descriptor, PackedBundle, Registry, RegistryError,
    RegistryReference, Signatures, UnpackedBundle,
};
use donegate_core::support::digest::Digest;

use self::connection::Connection;
use self::login::TIMEOUT;

const MIN_UPLOAD_BYTES_PER_SECOND: u64 = 64 << 10;

/// Downloads the manifest or index of any artifact.
pub fn fetch_manifest(reference: &RegistryReference) -> Result<Vec<u8>, RegistryError> {
    Ok(Connection::open(reference, "pull", TIMEOUT)?.fetch_unvalidated_manifest()?)
}

/// Downloads a blob without verifying it. It logs in anew, since a token may last only a minute.
pub fn fetch_blob(
    reference: &RegistryReference,
    digest: Digest,
    size: u64,
    output: &File,
) -> Result<(), RegistryError> {
    let mut blob = Descriptor::from_blob("", &[]);
    (blob.digest, blob.size) = (digest, size);
    Ok(Connection::open(reference, "pull", TIMEOUT)?.get_blob(&blob, output)?)
}

pub struct OciRegistry;

impl Registry for OciRegistry {
    fn pull(
        &self,
        reference: &RegistryReference,
        cache: &BundleCache,
    ) -> Result<UnpackedBundle, RegistryError> {
        let connection = Connection::open(reference, "pull", TIMEOUT)?;
        let manifest_json = connection.fetch_manifest()?;
        if let Some(cached) = cache.get(Digest::from_content(&manifest_json)) {
            let signatures = connection.fetch_signatures(&manifest_json)?;
            return Ok(UnpackedBundle { signatures, ..cached });
        }
        Ok(cache.add(&connection.fetch_bundle(manifest_json, cache.create_temporary_file()?)?)?)
    }

    fn download(
        &self,
        reference: &RegistryReference,
        layer_file: File,
    ) -> Result<PackedBundle, RegistryError> {
        let connection = Connection::open(reference, "pull", TIMEOUT)?;
        Ok(connection.fetch_bundle(connection.fetch_manifest()?, layer_file)?)
    }

    fn push(
        &self,
        reference: &RegistryReference,
        bundle: &PackedBundle,
    ) -> Result<Signatures, RegistryError> {
        let BundleHeader { manifest, config_json, .. } = &bundle.header;
        // The read timeout also runs during an upload, whatever its progress.
        let upload_time = Duration::from_secs(manifest.layer().size / MIN_UPLOAD_BYTES_PER_SECOND);
        let connection = Connection::open(reference, "pull,push", TIMEOUT + upload_time)?;
        connection.put_blob(&manifest.config, Cursor::new(config_json.clone()))?;
        connection.put_blob(manifest.layer(), bundle.open_layer()?)?;

        // Reconnect, since the token may have expired during the upload.
        Ok(Connection::open(reference, "pull,push", TIMEOUT)?.publish_manifest(bundle)?)
    }
}
