//! Detects a registry's protocol and authentication scheme, and authenticates.
//!
//! `oci-client` can do this itself, but it sends the password to whichever token service the
//! registry names, over plain HTTP too, and it cannot use Docker's identity tokens.

use std::net::IpAddr;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError as Lookup, DockerCredential};
use donegate_core::bundle::RegistryError;
use oci_client::secrets::RegistryAuth;
use reqwest::header::{CONTENT_LENGTH, WWW_AUTHENTICATE};
use reqwest::{Client, Response, StatusCode, Url, redirect};
use serde::Deserialize;

use super::error::{ClientError, Result};

pub const USER_AGENT: &str = concat!("donegate/", env!("CARGO_PKG_VERSION"));
/// The connect and read timeout of a registry request.
pub const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TOKEN_RESPONSE_BYTES: usize = 1 << 20;

pub struct Login {
    pub tls: bool,
    pub loopback: bool,
    pub auth: RegistryAuth,
    /// Why the stored credential is unusable. The login is then anonymous.
    pub credential_error: Option<String>,
}

/// Logs in for `actions` on the repository of `image`, as the token protocol lists them: `pull`
/// or `pull,push`.
pub async fn authenticate(image: &oci_client::Reference, actions: &str) -> Result<Login> {
    let (host, repository) = (image.resolve_registry(), image.repository());
    let url = parse_url(&format!("https://{host}/v2/"))?;
    let loopback = is_loopback(&url);
    let mut response = match build_client(&url)?.get(url).send().await {
        // As with Docker, only a loopback registry may use plain HTTP.
        Err(tls_error) if loopback => {
            let url = parse_url(&format!("http://{host}/v2/"))?;
            let response = build_client(&url)?.get(url).send().await?;
            if response.status() == StatusCode::BAD_REQUEST {
                return Err(tls_error.into());
            }
            response
        }
        response => response?,
    };
    let tls = response.url().scheme() == "https";
    if !response.headers().contains_key(WWW_AUTHENTICATE) {
        // Some registries challenge only the requests for a private repository, or only writes.
        let base = format!("{}{repository}", response.url());
        let client = build_client(response.url())?;
        let request = if actions == "pull" {
            client.get(format!("{base}/manifests/{}", get_manifest_name(image)))
        } else {
            client.post(format!("{base}/blobs/uploads/")).header(CONTENT_LENGTH, 0)
        };
        response = request.send().await?;
    }
    let mut login = Login { tls, loopback, auth: RegistryAuth::Anonymous, credential_error: None };
    if response.headers().contains_key(WWW_AUTHENTICATE) {
        // A public bundle needs no credential, so this error is reported only after a denial.
        let credential = load_credential(host).unwrap_or_else(|error| {
            login.credential_error = Some(error);
            None
        });
        let scope = format!("repository:{repository}:{actions}");
        login.auth = (resolve_challenge(&scope, &response, credential).await)
            .map_err(|error| error.explain_denial(login.credential_error.as_deref()))?;
    }
    Ok(login)
}

/// The digest or else the tag of `image`.
pub fn get_manifest_name(image: &oci_client::Reference) -> &str {
    image.digest().or(image.tag()).unwrap_or("latest")
}

async fn resolve_challenge(
    scope: &str,
    response: &Response,
    credential: Option<DockerCredential>,
) -> Result<RegistryAuth> {
    let headers = response.headers().get_all(WWW_AUTHENTICATE).iter();
    let challenges: Vec<_> = headers
        .filter_map(|header| http_auth::parse_challenges(header.to_str().ok()?).ok())
        .flatten()
        .collect();
    let Some(bearer) = challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
        return match credential {
            Some(DockerCredential::UsernamePassword(user, password)) => {
                Ok(RegistryAuth::Basic(user, password))
            }
            _ => Ok(RegistryAuth::Anonymous),
        };
    };
    let parameter = |name: &str| {
        let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped()).unwrap_or_default()
    };
    let realm = parse_url(&parameter("realm"))?;
    fetch_token(realm, &parameter("service"), scope, credential).await.map(RegistryAuth::Bearer)
}

async fn fetch_token(
    realm: Url,
    service: &str,
    scope: &str,
    credential: Option<DockerCredential>,
) -> Result<String> {
    if realm.scheme() != "https" && !is_loopback(&realm) {
        return Err(ClientError(RegistryError::PlainHttp(realm.origin().ascii_serialization())));
    }
    let client = build_client(&realm)?;
    let query = [("service", service), ("scope", scope)];
    let request = match &credential {
        None => client.get(realm).query(&query),
        Some(DockerCredential::UsernamePassword(user, password)) => {
            client.get(realm).query(&query).basic_auth(user, Some(password))
        }
        Some(DockerCredential::IdentityToken(token)) => {
            let grant = [
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", "donegate"),
            ];
            client.post(realm).form(&[&grant[..], &query].concat())
        }
    };
    let mut response = request.send().await?.error_for_status()?;
    let mut body = Vec::new();
    while body.len() <= MAX_TOKEN_RESPONSE_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }

    #[derive(Deserialize)]
    struct TokenResponse {
        token: Option<String>,
        access_token: Option<String>,
    }
    // `oci-client` panics on a token that is not a valid header value.
    serde_json::from_slice::<TokenResponse>(&body)
        .ok()
        .and_then(|response| response.token.or(response.access_token))
        .filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()))
        .ok_or_else(|| {
            ClientError(RegistryError::Protocol("its token service gave no usable token".into()))
        })
}

/// The credential that `docker login` stored for `host`. A helper's output is never printed, since
/// it may contain a secret.
fn load_credential(host: &str) -> std::result::Result<Option<DockerCredential>, String> {
    let server = if host == "index.docker.io" { "https://index.docker.io/v1/" } else { host };
    match docker_credential::get_credential(server) {
        Ok(
            DockerCredential::UsernamePassword(_, secret) | DockerCredential::IdentityToken(secret),
        ) if secret.is_empty() => Ok(None),
        Ok(credential) => Ok(Some(credential)),
        Err(Lookup::NoCredentialConfigured | Lookup::ConfigNotFound | Lookup::ConfigReadError) => {
            Ok(None)
        }
        Err(Lookup::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(None)
        }
        Err(Lookup::HelperFailure { helper, .. }) => Err(format!("{helper} failed")),
        Err(other) => Err(other.to_string()),
    }
}

/// Follows no redirect, and uses no proxy for loopback: either could carry a secret elsewhere.
fn build_client(url: &Url) -> reqwest::Result<Client> {
    let builder = Client::builder()
        .user_agent(USER_AGENT)
        .timeout(TIMEOUT)
        .redirect(redirect::Policy::none());
    if is_loopback(url) { builder.no_proxy() } else { builder }.build()
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text)
        .map_err(|error| ClientError(RegistryError::Protocol(format!("bad address: {error}"))))
}
