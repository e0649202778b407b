//! The directories of compilers, interpreters and their caches. Only the listed components of a
//! toolchain are exposed, which excludes its credential files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Access;
use crate::environment::toolchains::{TOOLCHAINS, ToolchainComponent, read_variables};

/// The canonical paths of configuration files in an installation that contain a credential.
pub fn find_credential_files(
    variables: &BTreeMap<String, String>,
    workspace: &Path,
) -> impl Iterator<Item = PathBuf> {
    const SETTINGS: [&str; 3] = ["etc/npmrc", "pip.conf", ".condarc"];
    let named = |name| variables.get(name).map(PathBuf::from);
    let get_default = |default_path| named("HOME").map(|home| home.join(default_path));
    let versions = [("NVM_DIR", ".nvm", "versions/node"), ("PYENV_ROOT", ".pyenv", "versions")]
        .into_iter()
        .filter_map(|(name, default_path, versions)| {
            named(name).or(get_default(default_path))?.join(versions).read_dir().ok()
        });
    let prefixes: BTreeSet<PathBuf> = list_path_directories(variables)
        .filter_map(|directory| Some(directory.parent()?.into()))
        .chain(["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(named))
        .chain(versions.flatten().flatten().map(|version| version.path()))
        .collect();
    prefixes
        .into_iter()
        .flat_map(|prefix| SETTINGS.map(|name| prefix.join(name)))
        // A link in the workspace must not choose what is hidden from its checks.
        .filter(move |file| file.is_file() && !super::follows_link_in(workspace, file))
        .filter(|file| !is_credential_free(file))
        .filter_map(|file| file.canonicalize().ok())
        .filter(move |file| !file.starts_with(workspace))
}

/// The default directories other than the system's. Some may not exist.
pub fn list_default_directories(variables: &BTreeMap<String, String>) -> Vec<(PathBuf, Access)> {
    let mut directories = Vec::new();
    for (path, part) in list_components(variables) {
        match part {
            ToolchainComponent::Programs => directories.push((path, Access::Installed)),
            ToolchainComponent::Store | ToolchainComponent::Cache => {
                directories.push((path, Access::Scratch))
            }
            ToolchainComponent::Settings if is_credential_free(&path) => {
                directories.push((path, Access::Installed))
            }
            ToolchainComponent::Settings => {}
        }
    }
    for directory in list_path_directories(variables) {
        let mut parts = list_linked_installations(&directory);
        parts.extend(list_installation_directories(directory));
        directories.extend(parts.into_iter().map(|part| (part, Access::Read)));
    }
    directories
}

/// The toolchain and `PATH` directories that a check reads by default. Some may not exist.
pub fn list_toolchain_directories() -> Vec<PathBuf> {
    list_default_directories(&read_variables()).into_iter().map(|(path, _)| path).collect()
}

/// The caches that tools can rebuild. Without an overlay they are omitted, since a read-only cache
/// breaks its tool.
pub fn list_cache_directories() -> Vec<PathBuf> {
    list_components(&read_variables())
        .into_iter()
        .filter(|(_, part)| *part == ToolchainComponent::Cache)
        .map(|(path, _)| path)
        .collect()
}

/// The directories on `PATH` that are not the system's.
fn list_path_directories(variables: &BTreeMap<String, String>) -> impl Iterator<Item = PathBuf> {
    const SYSTEM_PATH: [&str; 6] =
        ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"];
    let directories = std::env::split_paths(variables.get("PATH").map_or("", String::as_str));
    directories.filter(|directory| {
        directory.is_absolute() && !SYSTEM_PATH.iter().any(|system| directory == Path::new(system))
    })
}

fn list_components(variables: &BTreeMap<String, String>) -> Vec<(PathBuf, ToolchainComponent)> {
    let home = variables.get("HOME").map(Path::new);
    let path_prefixes: Vec<PathBuf> = list_path_directories(variables)
        .filter_map(|directory| Some(directory.parent()?.into()))
        .collect();
    let mut components = Vec::new();
    for (variable, default_path, parts) in TOOLCHAINS {
        let get_default =
            || home.filter(|_| !default_path.is_empty()).map(|home| home.join(default_path));
        let own = variables.get(*variable).map(PathBuf::from).or_else(get_default);
        // It may be on `PATH` from another home directory.
        let other = path_prefixes.iter().find(|directory| {
            default_path.starts_with('.')
                && directory.ends_with(default_path)
                && own.as_ref() != Some(directory)
        });
        for directory in own
            .iter()
            .chain(other)
            .filter(|directory| directory.is_absolute() && directory.exists())
        {
            components.extend(
                parts
                    .iter()
                    .map(|(name, part)| (donegate_fs::normalize(&directory.join(name)), *part)),
            );
        }
    }
    components
}

/// Returns a `PATH` directory and the sibling directories that its programs load from.
fn list_installation_directories(directory: PathBuf) -> Vec<PathBuf> {
    let Some(prefix) =
        directory.parent().filter(|prefix| directory.ends_with("bin") && prefix.parent().is_some())
    else {
        return vec![directory];
    };
    // A virtualenv, a conda environment and a Go distribution contain nothing else.
    if ["pyvenv.cfg", "conda-meta", "pkg/tool"].iter().any(|marker| prefix.join(marker).exists()) {
        return vec![prefix.into()];
    }
    Vec::from(["bin", "lib", "lib64", "libexec", "include"].map(|name| prefix.join(name)))
}

/// pipx, uv and npm put only a link on `PATH`, and the program elsewhere.
fn list_linked_installations(directory: &Path) -> Vec<PathBuf> {
    let links = directory
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let targets = links.filter_map(|link| {
        Some(donegate_fs::normalize(&directory.join(std::fs::read_link(link.path()).ok()?)))
    });
    let mut parts = Vec::new();
    for program in targets.filter(|target| target.parent() != Some(directory) && target.is_file()) {
        let packages = program.ancestors().filter(|parent| parent.ends_with("node_modules")).last();
        match (packages, program.parent()) {
            (Some(packages), _) => parts.push(packages.into()),
            (_, Some(bin)) if bin.ends_with("bin") => {
                parts.extend(list_installation_directories(bin.into()))
            }
            _ => parts.push(program),
        }
    }
    parts.sort();
    parts.dedup();
    parts
}

fn is_credential_free(path: &Path) -> bool {
    const CREDENTIAL_MARKERS: [&str; 7] =
        ["token", "password", "passphrase", "secret", "auth", "[env", "<server>"];
    let has_user =
        |url: &str| url.split('/').next().is_some_and(|authority| authority.contains('@'));
    std::fs::read_to_string(path).is_ok_and(|text| {
        let text = text.to_lowercase();
        !CREDENTIAL_MARKERS.iter().any(|marker| text.contains(marker))
            && !text.split("://").skip(1).any(has_user)
    })
}
