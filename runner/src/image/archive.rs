//! Reads an OCI image layout, from a directory or a tar archive.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Error, Result};
use donegate_fs::normalize;

use super::manifest::{Descriptor, ImageSource, Index, create_platform_error, read_json_bytes};

const MAX_MEMBER_COUNT: usize = 65_536;
const NOT_AN_ARCHIVE: &str = "it is not an uncompressed OCI archive, as `docker save`, \
                              `podman save --format oci-archive` and `skopeo copy` write";

pub enum ImageLayout {
    Directory(PathBuf),
    /// With the offset and the size of each member.
    Archive(File, HashMap<PathBuf, (u64, u64)>),
}

impl ImageLayout {
    /// Returns `None` for a directory that is not a layout.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        if path.is_dir() {
            return Ok(path.join("oci-layout").is_file().then(|| Self::Directory(path.into())));
        }
        let file = open_regular_file(path).or_invalid("cannot open it")?;
        let members =
            list_members(&file).ok().filter(|it| it.contains_key(Path::new("/index.json")));
        Ok(Some(Self::Archive(file, members.ok_or_else(|| Error::invalid(NOT_AN_ARCHIVE))?)))
    }

    /// The digest of the only image for this machine.
    pub fn find_image(&self) -> Result<Digest> {
        let bytes = read_json_bytes(self.open_member("index.json")?)?;
        let Index { mut manifests } = serde_json::from_slice(&bytes).or_invalid("index.json")?;
        manifests.retain(Descriptor::supports_this_machine);
        // Each tag of an image has an entry.
        manifests.dedup_by_key(|manifest| manifest.digest);
        match manifests.as_slice() {
            [] => Err(create_platform_error()),
            [manifest] => Ok(manifest.digest),
            _ => Err(Error::invalid("it contains several images; save only one")),
        }
    }

    fn open_member(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        let open = || -> io::Result<Box<dyn Read + '_>> {
            match self {
                Self::Directory(path) => Ok(Box::new(open_regular_file(&path.join(name))?)),
                Self::Archive(file, members) => {
                    let member = members.get(&Path::new("/").join(name));
                    let &(offset, size) = member.ok_or(io::ErrorKind::NotFound)?;
                    let mut file = file;
                    file.seek(SeekFrom::Start(offset))?;
                    Ok(Box::new(file.take(size)))
                }
            }
        };
        open().or_invalid(format_args!("cannot read {name}"))
    }

    fn open_digest(&self, digest: Digest) -> Result<Box<dyn Read + '_>> {
        self.open_member(&format!("blobs/sha256/{}", digest.to_hex()))
    }
}

impl ImageSource for ImageLayout {
    fn read_manifest(&self, digest: Digest) -> Result<Vec<u8>> {
        read_json_bytes(self.open_digest(digest)?)
    }

    fn open_blob(&self, blob: &Descriptor) -> Result<Box<dyn Read + '_>> {
        self.open_digest(blob.digest)
    }
}

/// Opening a FIFO would block.
fn open_regular_file(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

fn list_members(file: &File) -> io::Result<HashMap<PathBuf, (u64, u64)>> {
    let mut members = HashMap::new();
    for entry in tar::Archive::new(file).entries_with_seek()?.take(MAX_MEMBER_COUNT) {
        let entry = entry?;
        let name = normalize(&Path::new("/").join(entry.path()?));
        members.insert(name, (entry.raw_file_position(), entry.size()));
    }
    Ok(members)
}
