//! The known toolchains, and the environment variables that locate them.

use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum ToolchainComponent {
    Programs,
    /// Downloaded packages, which an offline build requires.
    Store,
    /// The tool works with an empty one.
    Cache,
    /// Exposed only if it contains no credential marker.
    Settings,
}

/// The variable that overrides the toolchain's directory, the default path relative to the home
/// directory, and the components. Either of the first two may be empty.
type Toolchain = (&'static str, &'static str, &'static [(&'static str, ToolchainComponent)]);

const PROGRAMS: &[(&str, ToolchainComponent)] = &[("", ToolchainComponent::Programs)];
const STORE: &[(&str, ToolchainComponent)] = &[("", ToolchainComponent::Store)];
const CACHE: &[(&str, ToolchainComponent)] = &[("", ToolchainComponent::Cache)];

pub const TOOLCHAINS: &[Toolchain] = &[
    ("RUSTUP_HOME", ".rustup", PROGRAMS),
    (
        "CARGO_HOME",
        ".cargo",
        &[
            ("bin", ToolchainComponent::Programs),
            ("registry", ToolchainComponent::Store),
            ("git", ToolchainComponent::Store),
            ("config.toml", ToolchainComponent::Settings),
            ("config", ToolchainComponent::Settings),
        ],
    ),
    ("CARGO_TARGET_DIR", "", CACHE),
    ("PYENV_ROOT", ".pyenv", PROGRAMS),
    ("VIRTUAL_ENV", "", STORE),
    ("CONDA_PREFIX", "", PROGRAMS),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", PROGRAMS),
    ("UV_TOOL_DIR", ".local/share/uv/tools", PROGRAMS),
    ("UV_CACHE_DIR", ".cache/uv", CACHE),
    (
        "PIPX_HOME",
        ".local/share/pipx",
        &[("venvs", ToolchainComponent::Programs), ("shared", ToolchainComponent::Programs)],
    ),
    ("POETRY_CACHE_DIR", ".cache/pypoetry", &[("virtualenvs", ToolchainComponent::Store)]),
    (
        "NVM_DIR",
        ".nvm",
        &[
            ("versions", ToolchainComponent::Programs),
            ("alias", ToolchainComponent::Programs),
            ("nvm.sh", ToolchainComponent::Programs),
        ],
    ),
    ("FNM_DIR", ".local/share/fnm", PROGRAMS),
    ("VOLTA_HOME", ".volta", PROGRAMS),
    (
        "npm_config_cache",
        ".npm",
        &[("_cacache", ToolchainComponent::Cache), ("_npx", ToolchainComponent::Store)],
    ),
    ("PNPM_HOME", ".local/share/pnpm", STORE),
    ("COREPACK_HOME", ".cache/node/corepack", STORE),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry", STORE),
    ("BUN_INSTALL", ".bun", STORE),
    ("DENO_DIR", ".cache/deno", STORE),
    ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", PROGRAMS),
    ("GOROOT", "", PROGRAMS),
    ("GOPATH", "go", &[("bin", ToolchainComponent::Programs), ("pkg", ToolchainComponent::Store)]),
    ("GOMODCACHE", "", STORE),
    ("GOCACHE", ".cache/go-build", CACHE),
    ("", ".config/go", &[("env", ToolchainComponent::Settings)]),
    ("JAVA_HOME", "", PROGRAMS),
    ("MAVEN_HOME", "", PROGRAMS),
    (
        "MAVEN_USER_HOME",
        ".m2",
        &[
            ("repository", ToolchainComponent::Store),
            ("wrapper", ToolchainComponent::Store),
            ("settings.xml", ToolchainComponent::Settings),
        ],
    ),
    (
        "GRADLE_USER_HOME",
        ".gradle",
        &[
            ("caches", ToolchainComponent::Store),
            ("wrapper", ToolchainComponent::Store),
            ("jdks", ToolchainComponent::Programs),
        ],
    ),
    ("SDKMAN_DIR", ".sdkman", &[("candidates", ToolchainComponent::Programs)]),
    ("RBENV_ROOT", ".rbenv", PROGRAMS),
    ("ASDF_DATA_DIR", ".asdf", PROGRAMS),
    ("MISE_DATA_DIR", ".local/share/mise", PROGRAMS),
    ("NUGET_PACKAGES", ".nuget/packages", STORE),
];

/// Whether the variable `name` locates a toolchain.
pub fn is_location_variable(name: &str) -> bool {
    matches!(name, "HOME" | "PATH") || TOOLCHAINS.iter().any(|(variable, ..)| *variable == name)
}

/// Returns this process's toolchain variables. A check gets no `XDG_` variables, since their
/// directories are not writable, so each is translated to the tools' own variables.
pub fn read_variables() -> BTreeMap<String, String> {
    const XDG_DIRECTORIES: [(&str, &str); 2] =
        [("XDG_CACHE_HOME", ".cache/"), ("XDG_DATA_HOME", ".local/share/")];
    let mut variables = BTreeMap::new();
    for (name, value) in super::read_process_variables() {
        if let Some((_, base)) = XDG_DIRECTORIES.iter().find(|(xdg_name, _)| *xdg_name == name) {
            for (variable, default_path, _) in TOOLCHAINS {
                let directory =
                    default_path.strip_prefix(base).map(|rest| format!("{value}/{rest}"));
                if let Some(directory) = directory.filter(|directory| Path::new(directory).is_dir())
                {
                    variables.entry(variable.to_string()).or_insert(directory);
                }
            }
        } else if is_location_variable(&name) {
            variables.insert(name, value);
        }
    }
    // `go env -w` stores these in a file, which the environment overrides.
    let go_settings = (variables.get("HOME"))
        .and_then(|home| std::fs::read_to_string(Path::new(home).join(".config/go/env")).ok());
    for line in go_settings.iter().flat_map(|text| text.lines()) {
        if let Some((name @ ("GOPATH" | "GOMODCACHE" | "GOCACHE"), value)) = line.split_once('=') {
            variables.entry(name.into()).or_insert(value.into());
        }
    }
    variables
}
