//! Reads an image from a registry.

use std::io::{Read, Seek};

use donegate_core::bundle::{RegistryError, RegistryReference};
use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Error, Result};

use super::manifest::{Descriptor, ImageSource};
use super::store::ImageStore;
use crate::registry;

pub struct RemoteImage<'a> {
    pub reference: RegistryReference,
    pub store: &'a ImageStore<'a>,
}

pub fn resolve_tag(reference: &RegistryReference) -> Result<Digest> {
    registry::fetch_manifest(reference).map(Digest::from_content).map_err(convert_error)
}

impl ImageSource for RemoteImage<'_> {
    fn read_manifest(&self, digest: Digest) -> Result<Vec<u8>> {
        registry::fetch_manifest(&self.reference.with_digest(Some(digest))).map_err(convert_error)
    }

    fn open_blob(&self, blob: &Descriptor) -> Result<Box<dyn Read + '_>> {
        let context = "cannot store a download";
        let mut file = self.store.create_temporary_file().or_fault(context)?;
        registry::fetch_blob(&self.reference, blob.digest, blob.size, &file)
            .map_err(convert_error)?;
        file.rewind().or_fault(context)?;
        Ok(Box::new(file))
    }
}

fn convert_error(error: RegistryError) -> Error {
    match error {
        RegistryError::NotFound => {
            Error::invalid("the registry has no such image; check the name and the tag")
        }
        error => Error::fault(error),
    }
}
