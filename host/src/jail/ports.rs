//! Forwards connections from the jail's loopback interface to a granted port on the host's.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::Builder;

const MAX_CONNECTIONS: usize = 256;

pub fn get_loopback_addresses(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

/// Forwards until it is dropped.
pub struct PortForwarder(Arc<TcpListener>);

impl PortForwarder {
    /// `listener` is bound in the jail's network namespace.
    pub fn start(listener: TcpListener, port: u16) -> io::Result<Self> {
        let listener = Arc::new(listener);
        let accepting = Arc::clone(&listener);
        Builder::new().spawn(move || {
            let connection_tokens = Arc::new(());
            for client in accepting
                .incoming()
                .map_while(Result::ok)
                .filter(|_| Arc::strong_count(&connection_tokens) <= MAX_CONNECTIONS)
            {
                let connection_token = Arc::clone(&connection_tokens);
                let _ = Builder::new()
                    .spawn(move || (forward_connection(&client, port), connection_token));
            }
        })?;
        Ok(Self(listener))
    }
}

impl Drop for PortForwarder {
    fn drop(&mut self) {
        // This makes the waiting `accept` fail.
        let _ = rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Both);
    }
}

fn forward_connection(client: &TcpStream, port: u16) -> io::Result<()> {
    let server = TcpStream::connect(&get_loopback_addresses(port)[..]).inspect_err(|_| {
        // Send RST, so that the check sees a connection error and not an empty response.
        let _ = rustix::net::sockopt::set_socket_linger(client, Some(std::time::Duration::ZERO));
    })?;
    let copy_stream = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true);
        let shutdown_mode =
            if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
        let _ = to.shutdown(shutdown_mode);
    };
    std::thread::scope(|scope| {
        Builder::new().spawn_scoped(scope, || copy_stream(&server, client))?;
        copy_stream(client, &server);
        Ok(())
    })
}
