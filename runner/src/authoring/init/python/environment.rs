//! Finds the Python environment in which a project is installed.

use std::env;
use std::path::{Path, PathBuf};

use data_encoding::{BASE64URL, HEXLOWER};
use donegate_core::support::digest::Digest;
use donegate_core::support::paths::find_on_path;

use crate::authoring::init::directory::Directory;
use crate::authoring::init::project::quote_word;

pub(super) enum Environment {
    /// A virtualenv or conda prefix in the workspace, with its path from the project.
    Local { prefix: PathBuf, relative_path: String },
    /// Started through `launcher`. `prefix` is `None` if the environment was not found.
    Managed { launcher: &'static str, prefix: Option<PathBuf> },
    /// Whatever `PATH` has.
    System,
}

impl Environment {
    /// The first existing environment that has one of `tools`, else the first that exists.
    pub fn select(directory: Directory, tools: &[&str]) -> Self {
        let mut candidates: Vec<_> =
            list_local(directory, &[""]).into_iter().chain(find_poetry(directory)).collect();
        if ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().any(|name| env::var_os(name).is_some()) {
            candidates.push(Self::System);
        }
        let has_tool = |it: &Self| tools.iter().any(|tool| it.has_tool(tool));
        // Some of a task runner's environments are for linting or documentation.
        let task_environments = list_local(directory, &[".tox/", ".nox/", ".pixi/envs/"]);
        candidates
            .extend(task_environments.into_iter().filter(|it| has_tool(it) || it.is_tox_default()));
        let index = candidates.iter().position(has_tool).unwrap_or(0);
        candidates.into_iter().nth(index).unwrap_or_else(|| Self::select_by_lock_file(directory))
    }

    fn select_by_lock_file(directory: Directory) -> Self {
        let launchers = [
            ("uv.lock", "uv run --frozen --offline"),
            ("poetry.lock", "poetry run"),
            ("Pipfile.lock", "pipenv run"),
        ];
        let is_locked = |file| directory.list_ancestors().any(|it| it.has_file(file));
        let launcher = launchers.into_iter().find(|(file, _)| is_locked(file));
        match launcher.filter(|_| !Self::System.has_tool("pytest")) {
            Some((_, launcher)) => Self::Managed { launcher, prefix: None },
            None => Self::System,
        }
    }

    fn is_tox_default(&self) -> bool {
        matches!(self, Self::Local { relative_path, .. }
            if relative_path.contains(".tox/py3") || relative_path.ends_with(".tox/py"))
    }

    pub fn get_prefix(&self) -> Option<&Path> {
        match self {
            Self::Local { prefix, .. } => Some(prefix),
            Self::Managed { prefix, .. } => prefix.as_deref(),
            Self::System => None,
        }
    }

    pub fn has_tool(&self, tool: &str) -> bool {
        match self {
            Self::System => find_on_path(tool).is_some(),
            _ => self.get_prefix().is_some_and(|prefix| prefix.join("bin").join(tool).exists()),
        }
    }

    pub fn format_python(&self) -> String {
        match self {
            Self::Local { relative_path, .. } => quote_word(&format!("{relative_path}/bin/python")),
            Self::Managed { launcher, .. } => format!("{launcher} python"),
            Self::System => "python3".to_owned(),
        }
    }

    /// The command that starts `tool`, which is both a module and a program.
    pub fn format_tool(&self, tool: &str) -> String {
        // pipx and uv install each tool with an interpreter of its own.
        let get_directory = |name| Some(find_on_path(name)?.parent()?.to_owned());
        let is_separate = matches!(self, Self::System)
            && get_directory(tool).is_some_and(|it| Some(it) != get_directory("python3"));
        if is_separate { tool.to_owned() } else { format!("{} -m {tool}", self.format_python()) }
    }

    /// The assignment that puts a local environment's programs on `PATH`.
    pub fn format_search_path(&self) -> Option<String> {
        let Self::Local { relative_path, .. } = self else { return None };
        Some(format!("PATH=\"$PWD\"/{}:\"$PATH\"", quote_word(&format!("{relative_path}/bin"))))
    }

    /// Whether imports resolve to the sources in `directory`, rather than to an installed copy.
    pub fn has_editable_install(&self, directory: Directory) -> bool {
        // uv and Poetry install the project in editable mode.
        let Self::Local { relative_path, .. } = self else { return !matches!(self, Self::System) };
        let path = directory.path.to_string_lossy();
        directory.list_names(&format!("{relative_path}/lib")).iter().any(|version| {
            let packages = format!("{relative_path}/lib/{version}/site-packages");
            directory.list_names(&packages).iter().any(|name| {
                (name.ends_with(".pth") || name.contains("editable"))
                    && directory.read_text(&format!("{packages}/{name}")).contains(&*path)
            })
        })
    }
}

/// The environments in each of `parents`, in `directory` and then in its ancestors.
fn list_local(directory: Directory, parents: &[&str]) -> Vec<Environment> {
    let mut environments = Vec::new();
    for (depth, ancestor) in directory.list_ancestors().enumerate() {
        for parent in parents {
            let mut names = ancestor.list_names(parent);
            names.sort_by_key(|name| (name != ".venv", name != "venv", !name.starts_with("py3")));
            // tox builds packages in `.pkg`, and provisions itself in `.tox`.
            for name in names.iter().filter(|name| parent.is_empty() || !name.starts_with('.')) {
                let path = format!("{parent}{name}");
                if ["pyvenv.cfg", "conda-meta"]
                    .iter()
                    .any(|it| ancestor.has_file(&format!("{path}/{it}")))
                {
                    environments.push(Environment::Local {
                        prefix: ancestor.path.join(&path),
                        relative_path: "../".repeat(depth) + &path,
                    });
                }
            }
        }
    }
    environments
}

/// Poetry names an environment `NAME-HASH-pyVERSION`, by a hash of the project's path.
fn find_poetry(directory: Directory) -> Option<Environment> {
    let get_variable =
        |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = get_variable("POETRY_CACHE_DIR").or_else(|| {
        let base = get_variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        Some(base?.join("pypoetry"))
    })?;
    let digest = Digest::from_content(directory.path.as_os_str().as_encoded_bytes()).to_hex();
    let hash = BASE64URL.encode(&HEXLOWER.decode(digest.as_bytes()).ok()?[..6]);
    let mut entries = cache.join("virtualenvs").read_dir().ok()?.flatten();
    let entry =
        entries.find(|it| it.file_name().to_string_lossy().contains(&format!("-{hash}-py")))?;
    Some(Environment::Managed { launcher: "poetry run", prefix: Some(entry.path()) })
}
