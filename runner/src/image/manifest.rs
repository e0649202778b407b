//! Reads an image's index, manifest and configuration. Docker's schema 2 has the same fields.

use std::io::Read;

use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Error, Result};
use donegate_host::ImageSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The distribution specification's limit for a manifest.
const MAX_JSON_BYTES: u64 = 4 << 20;
const MAX_LAYER_COUNT: usize = 256;
const MAX_INDEX_DEPTH: usize = 4;

/// The content of an image. The caller verifies every digest.
pub trait ImageSource {
    fn read_manifest(&self, digest: Digest) -> Result<Vec<u8>>;
    fn open_blob(&self, blob: &Descriptor) -> Result<Box<dyn Read + '_>>;
}

#[derive(Clone, Deserialize)]
pub struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    platform: Option<Platform>,
}

#[derive(Clone, Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
pub struct Index {
    pub manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an image's manifest or index")]
enum Document {
    Manifest { config: Descriptor, layers: Vec<Descriptor> },
    Index(Index),
}

#[derive(Deserialize)]
struct Configuration {
    os: String,
    architecture: String,
    config: Option<ExecutionParameters>,
    rootfs: LayerDigests,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ExecutionParameters {
    env: Option<Vec<String>>,
    working_dir: Option<String>,
}

#[derive(Deserialize)]
struct LayerDigests {
    diff_ids: Vec<Digest>,
}

pub struct Image {
    /// Each blob with the digest of its uncompressed content, lowest first.
    pub layers: Vec<(Descriptor, Digest)>,
    pub settings: ImageSettings,
}

/// This machine's architecture, under Go's name for it.
fn get_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "loongarch64" => "loong64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

impl Descriptor {
    pub fn supports_this_machine(&self) -> bool {
        let platform = self.platform.as_ref();
        platform.is_none_or(|it| it.os == "linux" && it.architecture == get_architecture())
    }
}

pub fn create_platform_error() -> Error {
    Error::invalid(format!("it has no image for linux/{}", get_architecture()))
}

pub fn verify_digest(expected: Digest, actual: Digest) -> Result<()> {
    if expected == actual {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the content of {expected} has the digest {actual}; the image is damaged or altered"
    )))
}

pub fn read_json_bytes(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader
        .take(MAX_JSON_BYTES + 1)
        .read_to_end(&mut bytes)
        .or_invalid("cannot read its metadata")?;
    if bytes.len() as u64 > MAX_JSON_BYTES {
        return Err(create_size_error());
    }
    Ok(bytes)
}

fn create_size_error() -> Error {
    Error::invalid(format!("its metadata exceeds the limit of {} MiB", MAX_JSON_BYTES >> 20))
}

fn parse_verified<T: DeserializeOwned>(bytes: &[u8], digest: Digest) -> Result<T> {
    verify_digest(digest, Digest::from_content(bytes))?;
    serde_json::from_slice(bytes)
        .or_invalid(format_args!("{digest} is not part of a container image"))
}

impl Image {
    /// Follows indexes from `digest` to the manifest for this machine.
    pub fn load(source: &dyn ImageSource, mut digest: Digest) -> Result<Self> {
        for _ in 0..=MAX_INDEX_DEPTH {
            match parse_verified(&source.read_manifest(digest)?, digest)? {
                Document::Manifest { config, .. } if config.size > MAX_JSON_BYTES => {
                    return Err(create_size_error());
                }
                Document::Manifest { config, layers } => {
                    let bytes = read_json_bytes(source.open_blob(&config)?)?;
                    return Self::new(parse_verified(&bytes, config.digest)?, layers);
                }
                Document::Index(index) => {
                    let found = index.manifests.into_iter().find(Descriptor::supports_this_machine);
                    digest = found.ok_or_else(create_platform_error)?.digest;
                }
            }
        }
        Err(Error::invalid(format!("its indexes are nested more than {MAX_INDEX_DEPTH} deep")))
    }

    fn new(configuration: Configuration, layers: Vec<Descriptor>) -> Result<Self> {
        let Configuration { os, architecture, config, rootfs } = configuration;
        if os != "linux" || architecture != get_architecture() {
            return Err(create_platform_error());
        }
        if layers.len() != rootfs.diff_ids.len() || layers.len() > MAX_LAYER_COUNT {
            return Err(Error::invalid(format!(
                "it has {} layers and {} diff_ids; expected equal counts of at most {MAX_LAYER_COUNT}",
                layers.len(),
                rootfs.diff_ids.len()
            )));
        }
        let ExecutionParameters { env, working_dir } = config.unwrap_or_default();
        let env = env.iter().flatten().filter(|entry| !entry.contains('\0')).filter_map(|entry| {
            entry.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
        });
        let settings = ImageSettings {
            env: env.collect(),
            // `/`, which is the default, cannot be the workspace.
            working_directory: working_dir.and_then(|path| path.parse().ok()),
        };
        Ok(Self { layers: layers.into_iter().zip(rootfs.diff_ids).collect(), settings })
    }
}
