//! The paths at which checks see the workspace and mounted directories.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Directories that the sandbox provides regardless of grants.
pub const KERNEL_DIRECTORIES: [&str; 3] = ["/dev", "/proc", "/sys"];

/// A normalized absolute path in the jail, other than `/` and the kernel's directories.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct MountTarget(PathBuf);

/// Shows the host's `source` at `target`, under a scratch layer. Written as `SOURCE:TARGET`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Mount {
    pub source: PathBuf,
    pub target: MountTarget,
}

impl MountTarget {
    pub fn as_path(&self) -> &Path {
        &self.0
    }
}

impl FromStr for MountTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = donegate_fs::normalize(Path::new(text));
        if !path.is_absolute() || path.parent().is_none() || text.contains('\0') {
            return Err(format!("`{text}` is not an absolute path below /, such as /app"));
        }
        if donegate_fs::is_under_any(&path, &KERNEL_DIRECTORIES) {
            return Err(format!("`{text}` is in /dev, /proc or /sys; choose another path"));
        }
        Ok(Self(path))
    }
}

impl FromStr for Mount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (source, target) = (text.rsplit_once(':').filter(|(source, _)| !source.is_empty()))
            .ok_or_else(|| format!("`{text}` is not SOURCE:TARGET, such as tests:/tests"))?;
        Ok(Self { source: source.into(), target: target.parse()? })
    }
}

impl fmt::Display for Mount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.source.display(), self.target.0.display())
    }
}

impl TryFrom<String> for MountTarget {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl TryFrom<String> for Mount {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Mount> for String {
    fn from(mount: Mount) -> Self {
        mount.to_string()
    }
}
