//! Transfers manifests and blobs. The async runtime and TLS exist only while a [`Connection`] does.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Duration;

use donegate_core::bundle::{
    BundleFormatError, BundleHeader, Descriptor, MANIFEST_TYPE, Manifest, PackedBundle,
    RegistryError, RegistryReference, Signatures,
};
use donegate_core::support::digest::Digest;
use futures_util::{TryStreamExt, stream};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::DigestError;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use oci_client::token_cache::{RegistryOperation, RegistryTokenType};
use reqwest::header::HeaderValue;
use tokio::runtime::Runtime;

use super::error::{ClientError, Result};
use super::login::{Login, TIMEOUT, USER_AGENT, authenticate, get_manifest_name};

/// A logged-in connection to one repository.
pub struct Connection {
    runtime: Runtime,
    client: oci_client::Client,
    login: Login,
    /// The repository, with the requested tag or digest.
    image: oci_client::Reference,
}

impl Connection {
    pub fn open(
        reference: &RegistryReference,
        actions: &str,
        read_timeout: Duration,
    ) -> Result<Self> {
        // An error means that the embedding program has chosen a provider already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let tag = reference.tag_or_latest().to_owned();
        let image = oci_client::Reference::with_tag(
            reference.host.clone(),
            reference.repository.clone(),
            tag,
        );
        let image =
            reference.digest.map_or(image.clone(), |it| image.clone_with_digest(it.to_string()));

        let host = image.resolve_registry();
        let login = runtime.block_on(authenticate(&image, actions))?;
        let client = oci_client::Client::try_from(ClientConfig {
            protocol: if login.tls { ClientProtocol::Https } else { ClientProtocol::Http },
            // Some large registries take a blob only in one piece.
            use_monolithic_push: true,
            connect_timeout: Some(TIMEOUT),
            read_timeout: Some(read_timeout),
            user_agent: USER_AGENT,
            // Naming a proxy that nothing may use is how this client ignores the environment's.
            http_proxy: login.loopback.then(|| format!("http://{host}")),
            no_proxy: login.loopback.then(|| "*".to_owned()),
            ..ClientConfig::default()
        })?;
        runtime.block_on(client.store_auth_if_needed(host, &login.auth));
        // The client would send a password only if `/v2/` has a challenge.
        if let RegistryAuth::Basic(user, password) = &login.auth {
            for operation in [RegistryOperation::Pull, RegistryOperation::Push] {
                let token = RegistryTokenType::Basic(user.clone(), password.clone());
                runtime.block_on(client.tokens.insert(&image, operation, token));
            }
        }
        Ok(Self { runtime, client, login, image })
    }

    fn send_request<T, E: Into<ClientError>>(
        &self,
        request: impl Future<Output = std::result::Result<T, E>>,
    ) -> Result<T> {
        (self.runtime.block_on(request))
            .map_err(|error| error.into().explain_denial(self.login.credential_error.as_deref()))
    }

    /// Downloads and validates the manifest, and returns its exact bytes.
    pub fn fetch_manifest(&self) -> Result<Vec<u8>> {
        let json = self.get_manifest(&self.image)?;
        Manifest::parse(&json)?;
        Ok(json)
    }

    /// Downloads the manifest or index of any artifact.
    pub fn fetch_unvalidated_manifest(&self) -> Result<Vec<u8>> {
        self.get_manifest(&self.image)
    }

    pub fn fetch_signatures(&self, manifest_json: &[u8]) -> Result<Signatures> {
        match self.get_manifest(&self.get_signatures_tag(Digest::from_content(manifest_json))) {
            Err(ClientError(RegistryError::NotFound)) => Ok(Signatures::default()),
            carrier => Ok(Signatures::from_manifest(&carrier?, manifest_json)?),
        }
    }

    /// Downloads the bundle of `manifest_json`, writing its layer to the empty `layer_file`.
    pub fn fetch_bundle(&self, manifest_json: Vec<u8>, layer_file: File) -> Result<PackedBundle> {
        let signatures = self.fetch_signatures(&manifest_json)?;
        let mut config_json = Vec::new();
        self.get_blob(&Manifest::parse(&manifest_json)?.config, &mut config_json)?;
        let header = BundleHeader::parse(manifest_json, config_json)?;
        self.get_blob(header.manifest.layer(), &layer_file)?;
        Ok(PackedBundle { header, signatures, file: layer_file, layer_offset: 0 })
    }

    /// Uploads the signatures and the manifest of `bundle`, and returns all published signatures.
    /// The tag is updated last, so that a signed bundle is never visible without its signatures.
    pub fn publish_manifest(&self, bundle: &PackedBundle) -> Result<Signatures> {
        let BundleHeader { digest, manifest_json, .. } = &bundle.header;
        let published = self.fetch_signatures(manifest_json)?;
        let all = published.clone().merge(&bundle.signatures);
        if all != published {
            self.put_blob(
                &Descriptor::from_blob("", Signatures::EMPTY_BLOB),
                Signatures::EMPTY_BLOB,
            )?;
            let by_digest = self.image.clone_with_digest(digest.to_string());
            self.put_manifest(&by_digest, manifest_json.clone())?;
            self.put_manifest(&self.get_signatures_tag(*digest), all.to_manifest(manifest_json))?;
        }
        self.put_manifest(&self.image, manifest_json.clone())?;
        Ok(all)
    }

    /// A tag works on every registry; the referrers API does not.
    fn get_signatures_tag(&self, digest: Digest) -> oci_client::Reference {
        self.get_tag_reference(format!("sha256-{}.sshsig", digest.to_hex()))
    }

    fn get_tag_reference(&self, tag: String) -> oci_client::Reference {
        let (host, repository) = (self.image.registry(), self.image.repository());
        oci_client::Reference::with_tag(host.to_owned(), repository.to_owned(), tag)
    }

    fn get_manifest(&self, image: &oci_client::Reference) -> Result<Vec<u8>> {
        let media_types = [
            MANIFEST_TYPE,
            OCI_IMAGE_INDEX_MEDIA_TYPE,
            IMAGE_MANIFEST_MEDIA_TYPE,
            IMAGE_MANIFEST_LIST_MEDIA_TYPE,
        ];
        let request = self.client.pull_manifest_raw(image, &self.login.auth, &media_types);
        let (json, _) = self.send_request(async {
            let response = tokio::time::timeout(TIMEOUT, request).await;
            Result::Ok(response.map_err(|elapsed| ClientError::from_transport_error(&elapsed))??)
        })?;
        Ok(json.into())
    }

    pub fn get_blob(&self, blob: &Descriptor, mut output: impl Write) -> Result<()> {
        self.send_request(async {
            let digest = blob.digest.to_string();
            let mut body = self.client.pull_blob_stream(&self.image, digest.as_str()).await?;
            let mut remaining_bytes = blob.size;
            // Stop at `blob.size`, before the stream's own digest check: the caller verifies the
            // digest.
            while remaining_bytes > 0 {
                let chunk = body.try_next().await.map_err(|cause| match cause.get_ref() {
                    Some(inner) if inner.is::<DigestError>() => BundleFormatError::Truncated.into(),
                    _ => ClientError::from_transport_error(&cause),
                })?;
                let chunk = chunk.ok_or(BundleFormatError::Truncated)?;
                remaining_bytes =
                    (remaining_bytes.checked_sub(chunk.len() as u64)).ok_or_else(|| {
                        BundleFormatError::Damaged("a part is longer than its stated size".into())
                    })?;
                output.write_all(&chunk)?;
            }
            Result::Ok(())
        })
    }

    fn put_manifest(&self, image: &oci_client::Reference, json: Vec<u8>) -> Result<()> {
        let kind = HeaderValue::from_static(MANIFEST_TYPE);
        // Given a digest, the client panics if the response has no `Location`, as on Amazon ECR.
        let image = self.get_tag_reference(get_manifest_name(image).to_owned());
        self.send_request(self.client.push_manifest_raw(&image, json, kind))?;
        Ok(())
    }

    pub fn put_blob(&self, blob: &Descriptor, mut body: impl Read + Send + 'static) -> Result<()> {
        let chunks = stream::iter(std::iter::from_fn(move || {
            let mut chunk = Vec::with_capacity(256 << 10);
            match (&mut body).take(256 << 10).read_to_end(&mut chunk) {
                Ok(0) => None,
                Ok(_) => Some(Ok(chunk.into())),
                Err(error) => Some(Err(error.into())),
            }
        }));
        let digest = blob.digest.to_string();
        self.send_request(async {
            if !self.client.blob_exists(&self.image, &digest).await? {
                self.client.push_blob_stream(&self.image, chunks, &digest, Some(blob.size)).await?;
            }
            Result::Ok(())
        })
    }
}
