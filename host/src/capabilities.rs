//! What a check may do. One value configures both WASI and the native jail.

mod mount;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

pub use self::mount::{KERNEL_DIRECTORIES, Mount, MountTarget};

/// Differences from the default capability set. This is also the schema of a policy file.
///
/// Paths are absolute after [`Capabilities::resolve_paths`]. A denial overrides every grant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capabilities {
    pub allow_read: Vec<PathBuf>,
    /// Writes here reach the real files.
    pub allow_write: Vec<PathBuf>,
    /// Ports on the host's loopback.
    pub allow_port: Vec<u16>,
    pub allow_net: bool,
    pub allow_env: Vec<String>,
    pub no_native: bool,
    pub deny_read: Vec<PathBuf>,
    /// Read-only even if it is under `allow_write`.
    pub deny_write: Vec<PathBuf>,
    /// Not passed even if it is passed by default.
    pub deny_env: Vec<String>,
    /// When set, nothing outside these paths and the system directories is readable.
    pub read_within: Option<Vec<PathBuf>>,
    /// `None` selects the strongest available tier.
    pub sandbox: Option<Tier>,
    pub scratch: Option<ScratchMode>,
    pub limits: Limits,
    /// The jail's root file system: a directory, an OCI archive or an image in a registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<PathBuf>,
    /// The digest of the image that `root` names, once it is resolved. `None` for a directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_digest: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mount: Vec<Mount>,
    /// Where checks see the workspace. Defaults to the image's working directory, or its own path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_path: Option<MountTarget>,
}

/// A kind of sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Wasi,
    Namespaces,
    Landlock,
    None,
}

/// How the scratch layer over the workspace is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScratchMode {
    Overlay,
    Copy,
}

/// Bounds on one check. Each has a default, which `docs/sandbox.md` gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub memory: Option<ByteSize>,
    pub processes: Option<u64>,
    pub disk: Option<ByteSize>,
    pub open_files: Option<u64>,
}

impl Capabilities {
    /// Makes every path absolute: `~` is the home directory, and a relative path starts at `base`.
    pub fn resolve_paths(&mut self, base: &Path) {
        let home = std::env::home_dir();
        let lists = [
            &mut self.allow_read,
            &mut self.allow_write,
            &mut self.deny_read,
            &mut self.deny_write,
        ];
        let sources = self.mount.iter_mut().map(|mount| &mut mount.source).chain(&mut self.root);
        for path in lists.into_iter().chain(&mut self.read_within).flatten().chain(sources) {
            *path = donegate_fs::normalize(&match (path.strip_prefix("~"), &home) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => base.join(&*path),
            });
        }
    }

    /// The union of the grants and denials. For a single-valued field, `later` takes precedence.
    pub fn merge(&self, later: &Self) -> Self {
        let with_root = if later.root.is_some() { later } else { self };
        let is_retained = |mount: &&Mount| later.mount.iter().all(|it| it.target != mount.target);
        Self {
            root: with_root.root.clone(),
            root_digest: with_root.root_digest.clone(),
            mount: self.mount.iter().filter(is_retained).chain(&later.mount).cloned().collect(),
            workspace_path: later.workspace_path.as_ref().or(self.workspace_path.as_ref()).cloned(),
            allow_read: union(&self.allow_read, &later.allow_read),
            allow_write: union(&self.allow_write, &later.allow_write),
            allow_port: union(&self.allow_port, &later.allow_port),
            allow_net: self.allow_net || later.allow_net,
            allow_env: union(&self.allow_env, &later.allow_env),
            sandbox: later.sandbox.or(self.sandbox),
            limits: self.limits.combine(later.limits, |earlier, later, _| later.or(earlier)),
            ..self.merge_denials(later)
        }
    }

    /// The capabilities that both sets allow. The root and the mounts are those of `self`, since
    /// other files are neither more nor less access, and could change a verdict.
    pub fn intersect(&self, other: &Self) -> Self {
        let readable = |set: &Self| union(&set.allow_read, &set.allow_write);
        let ports = union(&self.allow_port, &other.allow_port);
        Self {
            root: self.root.clone(),
            root_digest: self.root_digest.clone(),
            mount: self.mount.clone(),
            workspace_path: self.workspace_path.clone(),
            allow_read: intersect_paths(&readable(self), &readable(other)),
            allow_write: intersect_paths(&self.allow_write, &other.allow_write),
            allow_port: ports
                .into_iter()
                .filter(|&port| self.allows_port(port) && other.allows_port(port))
                .collect(),
            allow_net: self.allow_net && other.allow_net,
            allow_env: self
                .allow_env
                .iter()
                .filter(|name| other.allow_env.contains(name))
                .cloned()
                .collect(),
            sandbox: match (self.sandbox, other.sandbox) {
                (Some(first), Some(second)) => {
                    Some(std::cmp::max_by_key(first, second, |tier| tier.strength()))
                }
                // Unset selects namespaces where they work, so a weaker tier would grant more.
                (first, second) => {
                    first.or(second).filter(|tier| tier.strength() >= Tier::Namespaces.strength())
                }
            },
            limits: self.limits.combine(other.limits, |first, second, default| {
                first.or(second).map(|_| first.unwrap_or(default).min(second.unwrap_or(default)))
            }),
            ..self.merge_denials(other)
        }
    }

    /// Whether a path in the jail can differ from the host's, which needs the `namespaces` tier.
    pub fn relocates_paths(&self) -> bool {
        self.root.is_some() || !self.mount.is_empty() || self.workspace_path.is_some()
    }

    /// The host's files that `mount` names, and `root` unless it is an image.
    pub fn list_mount_sources(&self) -> impl Iterator<Item = &PathBuf> {
        let root = self.root.iter().filter(|_| self.root_digest.is_none());
        self.mount.iter().map(|mount| &mount.source).chain(root)
    }

    /// Whether a check can connect to this port on the host's loopback.
    pub fn allows_port(&self, port: u16) -> bool {
        self.allow_net || self.allow_port.contains(&port)
    }

    /// Whether a check can have side effects outside its scratch layer, which makes a retry unsafe.
    pub fn has_side_effects(&self) -> bool {
        self.allow_net
            || !self.allow_port.is_empty()
            || !self.allow_write.is_empty()
            || self.sandbox == Some(Tier::None)
    }

    fn merge_denials(&self, other: &Self) -> Self {
        Self {
            no_native: self.no_native || other.no_native,
            deny_read: union(&self.deny_read, &other.deny_read),
            deny_write: union(&self.deny_write, &other.deny_write),
            deny_env: union(&self.deny_env, &other.deny_env),
            read_within: match (&self.read_within, &other.read_within) {
                (Some(first), Some(second)) => Some(intersect_paths(first, second)),
                (first, second) => first.as_ref().or(second.as_ref()).cloned(),
            },
            scratch: other.scratch.or(self.scratch),
            ..Self::default()
        }
    }
}

fn union<T: Clone + Ord>(first: &[T], second: &[T]) -> Vec<T> {
    let mut all = [first, second].concat();
    all.sort();
    all.dedup();
    all
}

/// The subtrees that both lists cover.
pub(crate) fn intersect_paths(first: &[PathBuf], second: &[PathBuf]) -> Vec<PathBuf> {
    let select_covered = |paths: &[PathBuf], roots: &[PathBuf]| -> Vec<PathBuf> {
        paths
            .iter()
            .filter(|path| roots.iter().any(|root| path.starts_with(root)))
            .cloned()
            .collect()
    };
    union(&select_covered(first, second), &select_covered(second, first))
}

impl Limits {
    const PROCESSES: u64 = 4096;
    const DISK: u64 = 32 << 30;
    const OPEN_FILES: u64 = 65_536;
    /// Linux reads sizes as signed, so a limit of 2^63 bytes would forbid every write.
    const MAX_BYTES: u64 = 1 << 60;
    /// `pids.max` takes at most 2^22, which includes the jail's init process.
    const MAX_PROCESSES: u64 = (1 << 22) - 1;
    /// One WebAssembly page. tmpfs would read a size of 0 as unlimited.
    const MIN_BYTES: u64 = 64 << 10;
    /// The jail passes a descriptor numbered 40 to each command.
    const MIN_OPEN_FILES: u64 = 48;

    /// Returns the name and the minimum of the first limit that is too low to enforce.
    pub fn find_below_minimum(&self) -> Option<(&'static str, String)> {
        let min_size = || format!("{} KiB", Self::MIN_BYTES >> 10);
        match self {
            Self { memory: Some(ByteSize(..Self::MIN_BYTES)), .. } => Some(("memory", min_size())),
            Self { disk: Some(ByteSize(..Self::MIN_BYTES)), .. } => Some(("disk", min_size())),
            Self { processes: Some(0), .. } => Some(("processes", "1".to_owned())),
            Self { open_files: Some(..Self::MIN_OPEN_FILES), .. } => {
                Some(("open_files", Self::MIN_OPEN_FILES.to_string()))
            }
            _ => None,
        }
    }

    /// Bytes for all of a check's processes together: three quarters of the machine's by default.
    pub fn memory(&self) -> u64 {
        self.memory.map_or_else(
            || crate::sys::get_physical_memory() / 4 * 3,
            |size| size.0.min(Self::MAX_BYTES),
        )
    }

    /// Processes and threads.
    pub fn processes(&self) -> u64 {
        self.processes.unwrap_or(Self::PROCESSES).min(Self::MAX_PROCESSES)
    }

    /// Bytes in the scratch layer.
    pub fn disk(&self) -> u64 {
        self.disk.map_or(Self::DISK, |size| size.0.min(Self::MAX_BYTES))
    }

    /// Descriptors in each process.
    pub fn open_files(&self) -> u64 {
        self.open_files.unwrap_or(Self::OPEN_FILES)
    }

    /// Replaces each `None` with its default.
    pub fn with_defaults(self) -> Self {
        Self {
            memory: Some(ByteSize(self.memory())),
            processes: Some(self.processes()),
            disk: Some(ByteSize(self.disk())),
            open_files: Some(self.open_files()),
        }
    }

    fn combine(
        self,
        other: Self,
        pick: impl Fn(Option<u64>, Option<u64>, u64) -> Option<u64>,
    ) -> Self {
        let bytes = |size: Option<ByteSize>| size.map(|size| size.0);
        Self {
            memory: pick(bytes(self.memory), bytes(other.memory), Self::default().memory())
                .map(ByteSize),
            processes: pick(self.processes, other.processes, Self::PROCESSES),
            disk: pick(bytes(self.disk), bytes(other.disk), Self::DISK).map(ByteSize),
            open_files: pick(self.open_files, other.open_files, Self::OPEN_FILES),
        }
    }
}

impl Tier {
    /// Orders tiers by isolation: a check can do less in a tier with a higher value.
    pub fn strength(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Landlock => 1,
            Self::Namespaces => 2,
            Self::Wasi => 3,
        }
    }

    /// What [`Tier::None`] leaves unenforced.
    pub(crate) fn list_unconfined_limitations() -> Vec<String> {
        vec!["checks are unconfined: files, network, processes and limits".into()]
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = ByteSize(self.memory());
        let disk = ByteSize(self.disk());
        write!(
            formatter,
            "{memory} of memory, {} processes, {disk} of scratch disk, {} open files",
            self.processes(),
            self.open_files()
        )
    }
}

impl fmt::Display for ScratchMode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

fn from_name<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(serde::de::value::StrDeserializer::new(&name.to_lowercase()))
}

impl FromStr for Tier {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        from_name(name)
    }
}

impl FromStr for ScratchMode {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        from_name(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_paths(names: &[&str]) -> Vec<PathBuf> {
        names.iter().map(PathBuf::from).collect()
    }

    #[test]
    fn intersect_selects_the_stronger_tier() {
        use Tier::{Landlock, Namespaces, Wasi};
        for (first, second, expected) in [
            (Some(Tier::None), Some(Landlock), Some(Landlock)),
            (Some(Landlock), Some(Namespaces), Some(Namespaces)),
            (Some(Namespaces), Some(Wasi), Some(Wasi)),
            (None, Some(Tier::None), None),
            (None, Some(Landlock), None),
            (None, Some(Namespaces), Some(Namespaces)),
            (None, Some(Wasi), Some(Wasi)),
        ] {
            let [first, second] =
                [first, second].map(|sandbox| Capabilities { sandbox, ..Capabilities::default() });
            assert_eq!(first.intersect(&second).sandbox, expected);
            assert_eq!(second.intersect(&first).sandbox, expected);
        }
    }

    #[test]
    fn intersect_grants_only_common_capabilities() {
        let frozen = Capabilities {
            allow_write: to_paths(&["/data", "/out"]),
            allow_net: true,
            sandbox: Some(Tier::None),
            limits: Limits { processes: Some(100_000), ..Limits::default() },
            ..Capabilities::default()
        };
        let current = Capabilities {
            allow_read: to_paths(&["/out", "/other"]),
            allow_write: to_paths(&["/data/part", "/database"]),
            allow_port: vec![5432],
            deny_read: to_paths(&["/data/part/key"]),
            ..Capabilities::default()
        };
        let expected = Capabilities {
            allow_read: to_paths(&["/data/part", "/out"]),
            allow_write: to_paths(&["/data/part"]),
            allow_port: vec![5432],
            deny_read: to_paths(&["/data/part/key"]),
            limits: Limits { processes: Some(Limits::PROCESSES), ..Limits::default() },
            ..Capabilities::default()
        };
        assert_eq!(frozen.intersect(&current), expected);
        assert_eq!(current.intersect(&frozen), expected);
    }
}
