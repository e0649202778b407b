//! The `.gate` file: `oci-layout`, `index.json` and three blobs, in a tar.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::manifest::{Descriptor, MANIFEST_TYPE, MAX_LAYER_BYTES, Manifest};
use super::signatures::Signatures;
use super::tar_reader::{self, StrictTarReader};
use super::{
    BundleFormatError, BundleHeader, PackedBundle, check_document_size, create_size_error,
    from_json, to_json,
};

const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
const LAYOUT_VERSION: &str = "1.0.0";
/// A bundle has five members. The limit is higher so that another archive gets a specific error.
const MAX_MEMBERS: usize = 256;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layout {
    image_layout_version: String,
}

/// No digest covers the index, so all of its fields are validated.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Index {
    schema_version: u32,
    media_type: Option<String>,
    manifests: [Descriptor; 1],
    #[serde(default, rename = "annotations", skip_serializing)]
    _annotations: serde::de::IgnoredAny,
}

impl PackedBundle {
    pub fn write(&self, output: impl Write) -> io::Result<()> {
        let BundleHeader { manifest, manifest_json, config_json, .. } = &self.header;
        let mut entry = Descriptor::from_blob(MANIFEST_TYPE, manifest_json);
        entry.annotations = self.signatures.to_annotations();
        let manifest_path = get_blob_path(&entry);
        let layout = Layout { image_layout_version: LAYOUT_VERSION.into() };
        let index = Index {
            schema_version: 2,
            media_type: Some(INDEX_TYPE.into()),
            manifests: [entry],
            _annotations: serde::de::IgnoredAny,
        };

        let mut archive = tar::Builder::new(output);
        for (path, bytes) in [
            ("oci-layout", &to_json(&layout)),
            ("index.json", &to_json(&index)),
            (&manifest_path, manifest_json),
            (&get_blob_path(&manifest.config), config_json),
        ] {
            tar_reader::append(&mut archive, path, bytes.len() as u64, false, bytes.as_slice())?;
        }
        let layer = manifest.layer();
        tar_reader::append(
            &mut archive,
            &get_blob_path(layer),
            layer.size,
            false,
            self.open_layer()?,
        )?;
        archive.into_inner()?.flush()
    }

    /// Reads and checks all but the layer's bytes.
    pub fn read(file: File) -> Result<Self, BundleFormatError> {
        let mut members = Members::scan(&file)?;
        let layout: Layout = from_json("oci-layout", &members.read("oci-layout")?)?;
        let index: Index = from_json("index.json", &members.read("index.json")?)?;
        let [entry] = index.manifests;
        if layout.image_layout_version != LAYOUT_VERSION
            || index.schema_version != 2
            || index.media_type.is_some_and(|kind| kind != INDEX_TYPE)
            || entry.media_type != MANIFEST_TYPE
        {
            return Err(BundleFormatError::NotBundle(
                "it is not an OCI 1.0.0 layout of one manifest".into(),
            ));
        }

        let manifest_json = members.read(&get_blob_path(&entry))?;
        entry.verify_blob("the manifest", &manifest_json)?;
        let manifest = Manifest::parse(&manifest_json)?;
        let config_json = members.read(&get_blob_path(&manifest.config))?;
        let (layer_offset, layer_size) = members.take(&get_blob_path(manifest.layer()))?;
        if layer_size != manifest.layer().size {
            return Err(BundleFormatError::Damaged("the files do not match their size".into()));
        }
        if let Some(extra) = members.spans.keys().next() {
            return Err(BundleFormatError::Damaged(format!(
                "`{extra}` is an unexpected archive member"
            )));
        }
        let signatures = Signatures::from_annotations(&entry.annotations, &manifest_json)?;
        let header = BundleHeader::parse(manifest_json, config_json)?;
        Ok(Self { header, signatures, file, layer_offset })
    }
}

fn get_blob_path(blob: &Descriptor) -> String {
    format!("blobs/sha256/{}", blob.digest.to_hex())
}

/// The offset and size of each member that has not been used yet.
struct Members<'a> {
    file: &'a File,
    spans: BTreeMap<String, (u64, u64)>,
}

impl<'a> Members<'a> {
    fn scan(file: &'a File) -> Result<Self, BundleFormatError> {
        let mut source = BufReader::new(file);
        if source.fill_buf()?.get(257..262) != Some(b"ustar") {
            return Err(BundleFormatError::NotBundle(
                "it is not an uncompressed tar archive".into(),
            ));
        }
        let mut reader = StrictTarReader::new(source);
        let mut spans = BTreeMap::new();
        while let Some(member) = reader.next_file()? {
            if member.size > MAX_LAYER_BYTES {
                return Err(create_size_error());
            }
            if spans.contains_key(&member.path) {
                return Err(BundleFormatError::Duplicate(member.path));
            }
            if spans.len() == MAX_MEMBERS {
                return Err(BundleFormatError::NotBundle(format!(
                    "it has over {MAX_MEMBERS} entries"
                )));
            }
            spans.insert(member.path, (reader.skip_body()?, member.size));
        }
        Ok(Self { file, spans })
    }

    fn take(&mut self, path: &str) -> Result<(u64, u64), BundleFormatError> {
        self.spans
            .remove(path)
            .ok_or_else(|| BundleFormatError::NotBundle(format!("it has no `{path}`")))
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, BundleFormatError> {
        let (offset, size) = self.take(path)?;
        check_document_size(size)?;
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}
