//! Operations that the `landlock` tier refuses and the `namespaces` tier allows.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Restriction {
    #[error("the landlock tier has no scratch layer over {}; use $TMPDIR or a relative path", .0.display())]
    UnwritablePath(PathBuf),
    #[error("the landlock tier can open, link and remove {}, but not stat or list it; use $TMPDIR", .0.display())]
    SharedMemoryFile(PathBuf),
    #[error(
        "the landlock tier refused a UDP or raw socket, which name lookups also open; --allow-net grants it"
    )]
    NetworkSocket,
    #[error("the landlock tier refused a Unix socket, which it cannot confine before Linux 7.1")]
    UnixSocket,
    #[error("the landlock tier refused a TCP socket, which it cannot confine before Linux 6.7")]
    TcpSocket,
    #[error(
        "the landlock tier shares the host's loopback, where port {0} is in use; bind another port, or port 0"
    )]
    PortInUse(u16),
    #[error("the landlock tier refused prlimit on another process")]
    ResourceLimit,
    #[error(
        "the landlock tier refused chmod, sockets and /proc to a process that changed its user or is not dumpable"
    )]
    InaccessibleProcess,
    #[error(
        "the landlock tier has no seccomp listener here, so it refuses chmod, touch, sockets, /proc and terminals"
    )]
    NoListener,
}

/// The first instance of each kind of [`Restriction`].
#[derive(Default)]
pub struct Restrictions(pub Vec<Restriction>);

impl Restrictions {
    pub fn record(&mut self, restriction: Restriction) {
        let kind = std::mem::discriminant(&restriction);
        if self.0.iter().all(|recorded| std::mem::discriminant(recorded) != kind) {
            self.0.push(restriction);
        }
    }
}
