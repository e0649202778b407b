//! The layout as Landlock rules: defense in depth in namespaces, and the only file access control
//! without them.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use super::seccomp::Sockets;
use crate::jail::protocol::Setup;
use crate::jail::{WorkerFiles, WorkerPolicy};
use crate::layout::{Access, Layout, find_private_paths};

/// The first ABI with each feature.
const RENAMES: i32 = 2;
const TRUNCATION: i32 = 3;
const PORTS: i32 = 4;
const SCOPES: i32 = 6;
const UNIX_SOCKETS: i32 = 9;

pub const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Runtimes size their thread pools and heaps from these.
pub const SYS_DIRECTORIES: [&str; 2] = ["/sys/devices/system", "/sys/fs/cgroup"];

/// The files that `getaddrinfo` reads.
const RESOLVER_FILES: [&str; 5] =
    ["/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf"];

#[derive(Clone, Copy)]
pub struct Landlock(i32);

impl Landlock {
    pub fn probe() -> Self {
        Self(crate::sys::linux::get_landlock_abi().min(UNIX_SOCKETS))
    }

    /// Adds what mounts cannot enforce: no writes to a FIFO or socket in a read-only directory, and
    /// no connections to the host's abstract sockets.
    pub fn build_namespaces_ruleset(
        self,
        setup: &Setup,
        unenforced: &mut Vec<String>,
    ) -> io::Result<Option<OwnedFd>> {
        if setup.allow_net && self.0 < SCOPES {
            unenforced.push("the host's abstract Unix sockets come with its network".into());
        }
        if self.0 < RENAMES {
            return Ok(None);
        }
        let mut rules = self.create_rules(false)?;
        rules.allow(Path::new("/"), self.get_read_rights())?;
        let is_writable = |access: &Access| match access {
            Access::Scratch | Access::Write | Access::Private => true,
            // The mount stays read-only; with the network granted, its sockets are open.
            Access::Read => setup.allow_net,
            _ => false,
        };
        let writable = setup
            .layout
            .rules
            .iter()
            .filter(|(_, access)| is_writable(access))
            .map(|(path, _)| path.as_path());
        for path in writable.chain(["/dev", "/proc"].map(Path::new)) {
            rules.allow(path, self.get_all_rights())?;
        }
        Ok(rules.0.into())
    }

    /// Returns what the tier cannot enforce on this kernel, or an error if it is unavailable.
    pub fn list_limitations(self, allow_net: bool, has_ports: bool) -> io::Result<Vec<String>> {
        if self.0 < TRUNCATION {
            return Err(io::Error::other("Landlock is missing, or older than Linux 6.2"));
        }
        let mut limitations = vec![
            "the names and sizes of hidden files can be seen",
            "System V shared memory, semaphores and queues are the host's",
        ];
        if self.0 < SCOPES {
            limitations.push("the user's other processes, donegate included, can be signalled");
        }
        if !allow_net && self.0 >= PORTS {
            limitations.push("the host's processes can connect to a check's servers");
        } else if !allow_net && has_ports {
            return Err(io::Error::other(
                "Landlock can grant single ports only from Linux 6.7; pass --allow-net",
            ));
        }
        Ok(limitations.into_iter().map(String::from).collect())
    }

    /// The broker opens the files of `/proc` and pseudo-terminals, and binds and connects TCP sockets.
    pub fn build_standalone_ruleset(self, setup: &Setup) -> io::Result<(Option<OwnedFd>, Sockets)> {
        let tcp_connect = !setup.allow_net && self.0 >= PORTS;
        let mut rules = self.create_rules(tcp_connect)?;
        for device in DEVICES {
            rules.allow(
                Path::new(device),
                AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate,
            )?;
        }
        // Jail init starts a new session, so this can only be a terminal that the check opened.
        rules.allow(Path::new("/dev/tty"), self.get_all_rights())?;
        rules.allow(Path::new("/proc"), AccessFs::ReadDir.into())?;
        if rustix::process::geteuid().is_root() {
            // Root could read private files, such as firmware tables.
            for directory in SYS_DIRECTORIES {
                rules.allow(Path::new(directory), AccessFs::ReadDir.into())?;
            }
        } else {
            rules.allow(Path::new("/sys"), self.get_read_rights())?;
        }
        self.allow_layout(&mut rules, &setup.layout, setup.allow_net)?;
        Ok((
            rules.0.into(),
            Sockets { unix: self.0 >= UNIX_SOCKETS, tcp_connect, all_network: setup.allow_net },
        ))
    }

    /// Returns `None` on a kernel whose Landlock is missing or would deny every rename.
    pub fn build_worker_ruleset(self, policy: &WorkerPolicy<'_>) -> io::Result<Option<OwnedFd>> {
        if self.0 < RENAMES {
            return Ok(None);
        }
        let restricts_ports = !policy.allow_net && self.0 >= PORTS;
        let mut rules = self.create_rules(restricts_ports)?;
        for port in policy.allow_port.iter().filter(|_| restricts_ports) {
            rules.allow_port(*port, AccessNet::ConnectTcp)?;
            // WASI binds to an ephemeral port before it connects.
            rules.allow_port(0, AccessNet::BindTcp)?;
        }
        for path in RESOLVER_FILES.iter().filter(|_| policy.allow_net) {
            if let Ok(real_path) = Path::new(path).canonicalize() {
                rules.allow(&real_path, AccessFs::ReadFile.into())?;
            }
        }
        match policy.files {
            WorkerFiles::None => {}
            // No host path leads through the jail's root, and the jail's mounts enforce the layout.
            WorkerFiles::JailRoot(root) => {
                let rule = PathBeneath::new(root, self.get_all_rights());
                (&mut rules.0).add_rule(rule).map_err(io::Error::other)?;
            }
            WorkerFiles::Layout(layout) => self.allow_layout(&mut rules, layout, false)?,
        }
        Ok(rules.0.into())
    }

    fn allow_layout(self, rules: &mut Rules, layout: &Layout, allow_net: bool) -> io::Result<()> {
        let mut restricted = layout.clone();
        for (root, _) in layout.rules.iter().filter(|(_, access)| **access == Access::System) {
            let private_paths = find_private_paths(layout, root);
            restricted.rules.extend(private_paths.into_iter().map(|path| (path, Access::Denied)));
        }
        for (path, access) in restricted.rules.iter().filter(|(_, access)| access.is_visible()) {
            let rights = match access {
                Access::Write => self.get_all_rights(),
                Access::Read if allow_net => {
                    self.get_read_rights() | (self.get_all_rights() & AccessFs::ResolveUnix)
                }
                _ => self.get_read_rights(),
            };
            rules.allow_except_restricted(&restricted, path, *access, rights)?;
        }
        Ok(())
    }

    fn get_all_rights(self) -> BitFlags<AccessFs> {
        AccessFs::from_all(ABI::from(self.0))
    }

    fn get_read_rights(self) -> BitFlags<AccessFs> {
        AccessFs::from_read(ABI::from(self.0))
    }

    fn create_rules(self, with_ports: bool) -> io::Result<Rules> {
        let create = || {
            let mut ruleset = Ruleset::default()
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(self.get_all_rights())?;
            if with_ports {
                ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
            }
            if self.0 >= SCOPES {
                ruleset = ruleset.scope(Scope::AbstractUnixSocket | Scope::Signal)?;
            }
            ruleset.create()
        };
        Ok(Rules(create().map_err(io::Error::other)?, AccessFs::from_file(ABI::from(self.0))))
    }
}

/// A ruleset, and the rights that apply to what is not a directory.
struct Rules(RulesetCreated, BitFlags<AccessFs>);

impl Rules {
    fn allow_port(&mut self, port: u16, access: AccessNet) -> io::Result<()> {
        (&mut self.0).add_rule(NetPort::new(port, access)).map(drop).map_err(io::Error::other)
    }

    /// Ignores a `path` that is missing or is a symlink.
    fn allow(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
        let Ok(handle) = rustix::fs::open(
            path,
            OFlags::PATH | OFlags::CLOEXEC | OFlags::NOFOLLOW,
            Mode::empty(),
        ) else {
            return Ok(());
        };
        let rights = match FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode) {
            FileType::Symlink => return Ok(()),
            FileType::Directory => rights,
            _ => rights & self.1,
        };
        (&mut self.0).add_rule(PathBeneath::new(handle, rights)).map(drop).map_err(io::Error::other)
    }

    /// A Landlock rule covers a whole subtree, so the siblings of a more restricted path are
    /// granted individually.
    fn allow_except_restricted(
        &mut self,
        layout: &Layout,
        path: &Path,
        access: Access,
        rights: BitFlags<AccessFs>,
    ) -> io::Result<()> {
        let is_narrower = |inner: Access| {
            !inner.is_visible() || access == Access::Write && inner != Access::Write
        };
        if !layout.list_rules_under(path).any(|(_, inner)| is_narrower(inner)) {
            return self.allow(path, rights);
        }
        self.allow(path, AccessFs::ReadDir.into())?;
        let children = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        children
            .filter(|child| !layout.rules.contains_key(child))
            .try_for_each(|child| self.allow_except_restricted(layout, &child, access, rights))
    }
}
