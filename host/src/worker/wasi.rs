//! Turns the capability set into a WASI context.

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;
use rustix::io::Errno;
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::sockets::SocketAddrUse;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use super::protocol::RunRequest;
use super::streams::{OutputRelay, UnavailableStdin};
use crate::channel::Channel;
use crate::job::{FileAccess, Stream, Termination};
use crate::layout::Access;
use crate::trace::{Operation, PathArgument, Tracer};
use crate::view::{ResolvedPath, View, ViewError};

pub fn build_context(
    request: &RunRequest,
    view: &View,
    supervisor: &Arc<Channel>,
    tracer: Option<&mut Tracer>,
) -> Result<WasiP1Ctx, Termination> {
    let cwd =
        view.find(&request.cwd, true).ok().filter(|cwd| cwd.file_type() == FileType::Directory);
    let mut wasi = WasiCtxBuilder::new();
    wasi.allow_blocking_current_thread(true)
        .max_random_size(1 << 20)
        .args(&request.args)
        .stdout(OutputRelay(Stream::Stdout, Arc::clone(supervisor)))
        .stderr(OutputRelay(Stream::Stderr, Arc::clone(supervisor)));
    for (name, value) in &request.env {
        wasi.env(name, value);
    }
    match &request.stdin {
        Some(bytes) => wasi.stdin(MemoryInputPipe::new(bytes.to_vec())),
        None => wasi.stdin(UnavailableStdin),
    };
    // Without file access, jail init validates `cwd` instead.
    if request.profile.file_access != FileAccess::None {
        let cwd = cwd.ok_or_else(|| Termination::from_missing_cwd(&request.cwd))?;
        if request.profile.file_access == FileAccess::Preopens {
            preopen_directories(&mut wasi, &cwd, request, view, tracer)?;
        }
    }
    configure_network(&mut wasi, request);
    Ok(wasi.build_p1())
}

/// Preopens `cwd` as `.`, and every other directory of the capability set at its own path.
fn preopen_directories(
    wasi: &mut WasiCtxBuilder,
    cwd: &ResolvedPath,
    request: &RunRequest,
    view: &View,
    mut tracer: Option<&mut Tracer>,
) -> Result<(), Termination> {
    // A preopen cannot exclude a descendant; only the jail's mounts can.
    let can_confine =
        |directory: &ResolvedPath| view.has_scratch() || view.is_fully_visible(directory);
    if !can_confine(cwd) {
        return Err(Termination::InternalError(format!(
            "part of {} is hidden, which for a module needs the namespaces sandbox; see `donegate doctor`",
            cwd.path.display()
        )));
    }
    preopen_directory(wasi, cwd, ".", view)?;
    // wasi-libc treats the two names as equal; programs that call WASI directly may use either.
    preopen_directory(wasi, cwd, "/", view)?;
    let layout = view.layout();
    let roots = layout
        .rules
        .iter()
        .filter(|(_, access)| access.is_visible() || **access == Access::Private);
    // wasi-libc cannot distinguish `/lib` from `lib`, so such a preopen would shadow the workspace's.
    let mut is_absent_from_cwd = |path: &Path| {
        let path = cwd.path.join(path.strip_prefix("/").unwrap_or(path));
        if let Some(tracer) = &mut tracer {
            let argument = PathArgument::new(path.as_os_str().as_encoded_bytes(), false);
            tracer.record_path(argument, Operation::LookUp);
        }
        matches!(view.find(&path, false), Err(ViewError::Os(Errno::NOENT)))
    };
    let is_offered = |path: &&PathBuf| match layout.get_access(path) {
        _ if path.iter().count() > 2 => true,
        Some(Access::Read | Access::Scratch | Access::Write) => true,
        Some(Access::Private) => is_absent_from_cwd(path),
        _ => false,
    };
    let paths = roots.map(|(path, _)| path).chain(layout.links.keys()).filter(is_offered);
    let mut preopens: Vec<(&Path, &Path)> = paths.map(|path| (&**path, &**path)).collect();
    // Without namespaces, `/tmp` is not private, and the check's own directory has another path.
    let tmp = Path::new("/tmp");
    if !view.has_scratch() && !layout.rules.contains_key(tmp) && is_absent_from_cwd(tmp) {
        preopens.push((tmp, request.env.get("TMPDIR").map_or(tmp, Path::new)));
    }
    for (name, path) in preopens {
        let directory = view.find(path, true).ok().filter(|resolved| {
            resolved.file_type() == FileType::Directory && can_confine(resolved)
        });
        if let Some(directory) = directory {
            // A directory that this user cannot list is omitted.
            let _ = preopen_directory(wasi, &directory, &name.to_string_lossy(), view);
        }
    }
    Ok(())
}

fn preopen_directory(
    wasi: &mut WasiCtxBuilder,
    directory: &ResolvedPath,
    name: &str,
    view: &View,
) -> Result<(), Termination> {
    let is_writable = match directory.access {
        Access::Write => {
            view.has_scratch()
                || view
                    .layout()
                    .list_rules_under(&directory.path)
                    .all(|(_, access)| access == Access::Write)
        }
        Access::Scratch | Access::Private => view.has_scratch(),
        _ => false,
    };
    let to_open_error = |error: &dyn std::fmt::Display| {
        Termination::SpawnFailed(format!("cannot open {}: {error}", directory.path.display()))
    };
    let opened = view.open(directory).map_err(|error| to_open_error(&error))?;
    let source = if cfg!(target_os = "linux") {
        format!("/proc/self/fd/{}", opened.as_raw_fd()).into()
    } else {
        directory.path.clone()
    };
    let permissions = if is_writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
    wasi.preopened_dir(source, name, permissions).map_err(|error| to_open_error(&error))?;
    Ok(())
}

/// Only components have sockets. They are the host's, so each address is checked.
fn configure_network(wasi: &mut WasiCtxBuilder, request: &RunRequest) {
    let allow_net = request.allow_net;
    let ports = request.allow_port.clone();
    wasi.allow_tcp(allow_net || !ports.is_empty())
        .allow_udp(allow_net)
        .allow_ip_name_lookup(allow_net);
    wasi.socket_addr_check(move |address, purpose| {
        let is_granted_port = match purpose {
            SocketAddrUse::TcpConnect => {
                address.ip().is_loopback() && ports.contains(&address.port())
            }
            // Connecting binds to any free port first. Listening on it stays denied.
            SocketAddrUse::TcpBind => address.port() == 0,
            _ => false,
        };
        Box::pin(std::future::ready(allow_net || is_granted_port))
    });
}
