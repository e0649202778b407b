//! Typed messages, with descriptors, between the supervisor and its helpers.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_DESCRIPTORS: usize = 4;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));
const HEADER_BYTES: usize = size_of::<u32>();

const FLAGS: (SendFlags, RecvFlags) = cfg_select! {
    target_os = "linux" => (SendFlags::NOSIGNAL, RecvFlags::CMSG_CLOEXEC),
    _ => (SendFlags::empty(), RecvFlags::empty()),
};

#[derive(Debug)]
pub struct Channel(UnixStream);

impl Channel {
    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[])
    }

    pub fn send_with(
        &self,
        message: &impl Serialize,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let mut frame = vec![0; HEADER_BYTES];
        postcard::to_extend(message, &mut frame).map_err(io::Error::other)?;
        let length = u32::try_from(frame.len() - HEADER_BYTES).map_err(io::Error::other)?;
        frame[..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        let sent = rustix::io::retry_on_intr(|| {
            net::sendmsg(&self.0, &[IoSlice::new(&frame)], &mut control, FLAGS.0)
        })?;
        (&self.0).write_all(&frame[sent..])
    }

    /// Makes the peer's next `receive` fail.
    pub fn close(&self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        Ok(self.receive_with()?.0)
    }

    /// Fails with `UnexpectedEof` once the peer has closed the socket.
    pub fn receive_with<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut header = [0; HEADER_BYTES];
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::io::retry_on_intr(|| {
            net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut header)], &mut control, FLAGS.1)
        })?;
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        (&self.0).read_exact(&mut header[received.bytes..])?;
        let mut body = vec![0; u32::from_le_bytes(header) as usize];
        (&self.0).read_exact(&mut body)?;
        Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, descriptors))
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket.into())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
