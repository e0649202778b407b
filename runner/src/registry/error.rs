//! Converts the errors of `reqwest` and `oci-client` to [`RegistryError`].
//!
//! Response bodies and URLs are omitted: a server may echo a credential or sign a URL.

use std::error::Error as StdError;
use std::io;

use donegate_core::bundle::{BundleFormatError, RegistryError};
use oci_client::errors::{OciDistributionError as OciError, OciErrorCode};

pub type Result<T> = std::result::Result<T, ClientError>;

/// Wraps [`RegistryError`], since the orphan rule forbids `From` between two foreign types.
pub struct ClientError(pub RegistryError);

impl ClientError {
    pub fn from_transport_error(error: &(dyn StdError + 'static)) -> Self {
        let root_cause = std::iter::successors(Some(error), |&error| error.source()).last();
        Self(RegistryError::Unreachable(root_cause.unwrap_or(error).to_string()))
    }

    /// Attributes a denial to `credential_error`, if the login was anonymous because of one.
    pub fn explain_denial(self, credential_error: Option<&str>) -> Self {
        match (&self.0, credential_error) {
            (RegistryError::Denied, Some(error)) => Self(RegistryError::Credentials(error.into())),
            _ => self,
        }
    }

    fn from_status(status: u16) -> Self {
        Self(match status {
            401 | 403 => RegistryError::Denied,
            404 => RegistryError::NotFound,
            _ => RegistryError::Protocol(format!("HTTP status {status}")),
        })
    }
}

impl From<ClientError> for RegistryError {
    fn from(error: ClientError) -> Self {
        error.0
    }
}

impl From<BundleFormatError> for ClientError {
    fn from(error: BundleFormatError) -> Self {
        Self(error.into())
    }
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        Self(error.into())
    }
}

impl From<reqwest::Error> for ClientError {
    fn from(error: reqwest::Error) -> Self {
        match error.status() {
            Some(status) => Self::from_status(status.as_u16()),
            None => Self::from_transport_error(&error.without_url()),
        }
    }
}

impl From<OciError> for ClientError {
    fn from(error: OciError) -> Self {
        use OciErrorCode::{Denied, ManifestUnknown, NameUnknown, NotFound, Unauthorized};
        Self(match error {
            OciError::RequestError(error) => return error.into(),
            OciError::UnauthorizedError { .. } | OciError::AuthenticationFailure(_) => {
                RegistryError::Denied
            }
            OciError::ServerError { code, .. } => return Self::from_status(code),
            OciError::RegistryError { envelope, .. } => {
                match envelope.errors.first().map(|error| &error.code) {
                    Some(ManifestUnknown | NameUnknown | NotFound) => RegistryError::NotFound,
                    Some(Denied | Unauthorized) => RegistryError::Denied,
                    Some(code) => RegistryError::Protocol(format!("{code:?}")),
                    None => RegistryError::Protocol("an empty list of errors".into()),
                }
            }
            OciError::DigestError(_) => {
                BundleFormatError::Damaged("it does not match its digest".into()).into()
            }
            other => RegistryError::Protocol(other.to_string()),
        })
    }
}
