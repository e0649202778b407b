//! DSSE, the signed envelope around a statement.

use data_encoding::{BASE64, BASE64_NOPAD};
use donegate_core::signing::{Signer, TrustedKeys, format_fingerprint};
use donegate_core::support::error::Result;
use serde::{Deserialize, Serialize};
use signature::Verifier;
use ssh_key::{Algorithm, PublicKey, Signature};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// Each is tried with each trusted key, over the whole payload.
const MAX_SIGNATURES: usize = 64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<EnvelopeSignature>,
}

#[derive(Serialize, Deserialize)]
struct EnvelopeSignature {
    /// An unauthenticated hint, which verification ignores.
    #[serde(default)]
    keyid: Option<String>,
    sig: String,
}

/// An envelope's payload, and the result of verifying its signatures.
pub struct VerifiedEnvelope {
    pub payload: Vec<u8>,
    pub signed: bool,
    /// The trusted key that has signed exactly this payload.
    pub signer: Option<PublicKey>,
}

impl Envelope {
    pub fn sign(payload: &[u8], signer: &Signer) -> Result<Self> {
        let signature = signer.sign(&encode_pae(PAYLOAD_TYPE, payload))?;
        Ok(Self {
            payload_type: PAYLOAD_TYPE.to_owned(),
            payload: BASE64.encode(payload),
            signatures: vec![EnvelopeSignature {
                keyid: Some(format_fingerprint(signer.public_key())),
                sig: BASE64.encode(signature.as_bytes()),
            }],
        })
    }

    pub fn open(&self, trust: &TrustedKeys) -> Result<VerifiedEnvelope, String> {
        if self.payload_type != PAYLOAD_TYPE {
            return Err(format!("its payload is not of type {PAYLOAD_TYPE}"));
        }
        if self.signatures.len() > MAX_SIGNATURES {
            return Err(format!("it has more than the limit of {MAX_SIGNATURES} signatures"));
        }
        let payload = decode_base64(&self.payload).ok_or("its payload is not Base64")?;
        let message = encode_pae(PAYLOAD_TYPE, &payload);
        let signatures: Vec<_> = (self.signatures.iter())
            .filter_map(|signature| {
                Signature::new(Algorithm::Ed25519, decode_base64(&signature.sig)?).ok()
            })
            .collect();
        let signer = trust.keys().iter().find(|key| {
            signatures.iter().any(|signature| key.key_data().verify(&message, signature).is_ok())
        });
        Ok(VerifiedEnvelope {
            payload,
            signed: !self.signatures.is_empty(),
            signer: signer.cloned(),
        })
    }
}

/// DSSE's pre-authentication encoding.
fn encode_pae(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let prefix = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [prefix.as_bytes(), payload].concat()
}

/// DSSE has verifiers accept the standard and the URL-safe alphabet.
fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let standard = text.trim_end_matches('=').replace('-', "+").replace('_', "/");
    BASE64_NOPAD.decode(standard.as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pae_lengths_count_bytes() {
        assert_eq!(encode_pae("tÿpe", "é ".as_bytes()), "DSSEv1 5 tÿpe 3 é ".as_bytes());
    }

    #[test]
    fn decode_accepts_both_base64_alphabets() {
        assert_eq!(decode_base64("+/8="), Some(vec![0xfb, 0xff]));
        assert_eq!(decode_base64("-_8"), Some(vec![0xfb, 0xff]));
    }
}
