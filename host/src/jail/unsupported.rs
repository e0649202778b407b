//! Stubs for operating systems other than Linux, where native commands cannot be confined.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command};

use super::protocol::{Findings, IsolationMode, Ready, Setup, SetupError, Start};

fn needs_linux() -> io::Error {
    io::Error::other("it needs Linux")
}

pub fn enter_private_network() -> io::Result<()> {
    Err(needs_linux())
}

pub fn get_namespace_flags() -> io::Result<i32> {
    Err(needs_linux())
}

pub fn map_identity(_init: rustix::process::Pid, _is_root: bool) -> io::Result<()> {
    Err(needs_linux())
}

pub fn list_landlock_limitations(_allow_net: bool, _has_ports: bool) -> io::Result<Vec<String>> {
    Err(needs_linux())
}

pub enum PreparedMounts {}

pub struct Confinement;

impl Confinement {
    pub fn build(
        setup: &Setup,
        _server_registry: Option<OwnedFd>,
        _prepared: Option<&PreparedMounts>,
    ) -> Result<(Self, Ready, Vec<Vec<OwnedFd>>), SetupError> {
        match setup.isolation {
            IsolationMode::None => Ok((Self, Ready::default(), Vec::new())),
            _ => Err(needs_linux().into()),
        }
    }

    pub fn spawn_command(
        &self,
        command: &mut Command,
        _start: &Start,
        _missing_paths: &[std::path::PathBuf],
    ) -> io::Result<(Child, Supervision)> {
        Ok((command.spawn()?, Supervision))
    }
}

pub struct Supervision;

impl Supervision {
    pub fn attach(_listener: OwnedFd, _root: OwnedFd) -> io::Result<Self> {
        Err(needs_linux())
    }

    pub fn finish(self) -> Findings {
        Findings::default()
    }
}

pub fn confine_observed_worker(
    _policy: &super::WorkerPolicy<'_>,
) -> io::Result<io::Result<OwnedFd>> {
    Ok(Err(needs_linux()))
}

pub fn enforce_file_modes(_is_enforced: bool) -> io::Result<()> {
    Ok(())
}

pub fn confine_worker(_policy: &super::WorkerPolicy<'_>) -> io::Result<()> {
    Ok(())
}
