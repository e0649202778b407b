//! The two requests of the ssh-agent protocol that signing needs.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use ssh_key::encoding::Encode;
use ssh_key::{PublicKey, Signature};

const REQUEST_IDENTITIES: u8 = 11;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;
const MAX_REPLY_BYTES: u32 = 256 << 10;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Fails if ssh-agent does not have `key`. Called before the evaluation, which may be long.
pub fn ensure_key_loaded(key: &PublicKey) -> Result<()> {
    let identities = send_request(&[REQUEST_IDENTITIES])?;
    match memchr::memmem::find(&identities, &key.to_bytes()?) {
        Some(_) => Ok(()),
        None => {
            Err("ssh-agent does not have its private key; run `ssh-add`, or name the private key"
                .into())
        }
    }
}

pub fn sign(key: &PublicKey, message: &[u8]) -> Result<Signature> {
    const NO_FLAGS: u32 = 0;
    let mut request = vec![SIGN_REQUEST];
    key.to_bytes()?.encode(&mut request)?;
    message.encode(&mut request)?;
    NO_FLAGS.encode(&mut request)?;
    match send_request(&request)?.split_first() {
        // Four bytes give the length of the rest.
        Some((&SIGN_RESPONSE, [_, _, _, _, signature @ ..])) => Ok(signature.try_into()?),
        _ => Err("ssh-agent refused".into()),
    }
}

fn send_request(request: &[u8]) -> Result<Vec<u8>> {
    let socket = std::env::var_os("SSH_AUTH_SOCK")
        .ok_or("no ssh-agent is running (SSH_AUTH_SOCK is not set); name the private key")?;
    let exchange = || -> io::Result<Vec<u8>> {
        let mut agent = UnixStream::connect(&socket)?;
        agent.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat())?;
        let mut length = [0; 4];
        agent.read_exact(&mut length)?;
        let mut reply = vec![0; u32::from_be_bytes(length).min(MAX_REPLY_BYTES) as usize];
        agent.read_exact(&mut reply)?;
        Ok(reply)
    };
    exchange().map_err(|cause| {
        format!("ssh-agent did not respond ({cause}); name the private key").into()
    })
}
