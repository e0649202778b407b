//! A guest's standard streams.

use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use wasmtime_wasi::cli::{IsTerminal, StdinStream, StdoutStream};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::protocol::FromWorker;
use super::stop::Stop;
use crate::channel::Channel;
use crate::job::{Stream, Termination};

/// Sends each write to the supervisor unbuffered, so that killing the worker loses no output.
#[derive(Clone)]
pub struct OutputRelay(pub Stream, pub Arc<Channel>);

impl IsTerminal for OutputRelay {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for OutputRelay {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        unreachable!("only WASI preview 3 calls this, and it is not linked")
    }
}

impl OutputStream for OutputRelay {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.1
            .send(&FromWorker::Output(self.0, Vec::from(bytes).into()))
            .map_err(|error| StreamError::Trap(error.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for OutputRelay {
    async fn ready(&mut self) {}
}

/// Replaces forwarded standard input. A read terminates the guest as unsupported.
pub struct UnavailableStdin;

impl IsTerminal for UnavailableStdin {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdinStream for UnavailableStdin {
    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(Self)
    }

    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
        unreachable!("only WASI preview 3 calls this, and it is not linked")
    }
}

impl InputStream for UnavailableStdin {
    fn read(&mut self, _size: usize) -> StreamResult<Bytes> {
        Err(StreamError::Trap(
            Stop(Termination::Unsupported("it reads standard input".into())).into(),
        ))
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for UnavailableStdin {
    async fn ready(&mut self) {}
}
