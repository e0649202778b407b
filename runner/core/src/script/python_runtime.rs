//! The component that runs Python scripts: CPython, its standard library and the files in
//! `runtime/`. `componentize-py` builds it once, and no script or dependency is part of the build.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use donegate_fs::{StateDirectory, Subdirectory};
use donegate_host::{Cancel, Program};

use super::SUPPORT_DIRECTORY;
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, Result};

const TOOL_NAME: &str = "componentize-py";
const TOOL_REQUIREMENT: &str = "componentize-py==0.26.*";
const BUILD_TIMEOUT: Duration = Duration::from_secs(300);
const COMPONENT_NAME: &str = "python.wasm";
/// Holds the component's digest, so that no run has to read the component.
const DIGEST_NAME: &str = "python.sha256";
const SOURCES: [(&str, &str); 3] = [
    ("donegate.py", include_str!("runtime/donegate.py")),
    ("donegate_runtime.py", include_str!("runtime/donegate_runtime.py")),
    ("runtime.wit", include_str!("runtime/runtime.wit")),
];

/// What building the runtime needs.
pub struct RuntimeRequest<'a> {
    pub state_directory: &'a Path,
    /// No program is run from this directory, since the agent can write it.
    pub workspace: Option<&'a Path>,
    pub cancel: &'a Cancel,
    pub deadline: Option<Instant>,
    /// Called before a build, which takes several seconds.
    pub on_build: &'a mut dyn FnMut(),
}

pub struct PythonRuntime {
    directory: PathBuf,
}

impl PythonRuntime {
    pub(super) fn from_bundle(bundle_directory: &Path) -> Self {
        Self { directory: bundle_directory.join(SUPPORT_DIRECTORY) }
    }

    /// The runtime in the state directory, which is keyed by the content of `runtime/`.
    pub fn find_or_build(request: RuntimeRequest<'_>) -> Result<Self> {
        let state = StateDirectory::new(request.state_directory);
        let key = SOURCES.map(|(_, text)| text).concat();
        let directory = state.get_entry_path(Subdirectory::PythonRuntimes, key);
        if !directory.is_dir() {
            let tool = find_tool(request.workspace)?;
            (request.on_build)();
            build_runtime(&tool, &directory, &request).or_fault(format_args!(
                "cannot build the Python runtime with {}",
                tool.display()
            ))?;
        }
        Ok(Self { directory })
    }

    /// The name in a bundle and the path of each of the runtime's files.
    pub fn list_files(&self) -> [(String, PathBuf); 2] {
        [COMPONENT_NAME, DIGEST_NAME]
            .map(|name| (format!("{SUPPORT_DIRECTORY}/{name}"), self.directory.join(name)))
    }

    pub(super) fn load_program(&self) -> Result<Program> {
        let path = self.directory.join(DIGEST_NAME);
        let context = format_args!("cannot read the Python runtime's digest, {}", path.display());
        let digest: Digest =
            fs::read_to_string(&path).or_fault(context)?.parse().or_fault(context)?;
        Ok(Program::from_component_file(self.directory.join(COMPONENT_NAME), digest.to_hex()))
    }
}

/// Searches the directory of this executable, where the `python` extra installs it, and `PATH`.
fn find_tool(workspace: Option<&Path>) -> Result<PathBuf> {
    let is_outside = |path: &Path| {
        let is_inside = |path: PathBuf| workspace.is_some_and(|root| path.starts_with(root));
        path.is_absolute() && !path.ancestors().flat_map(Path::canonicalize).any(is_inside)
    };
    let sibling = env::current_exe().map(|executable| executable.with_file_name(TOOL_NAME));
    let search_path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&search_path).map(|directory| directory.join(TOOL_NAME));
    let mut candidates = sibling.into_iter().chain(on_path.filter(|path| is_outside(path)));
    candidates.find(|path| path.is_file()).ok_or_else(|| {
        Error::fault(format!(
            "a Python script needs {TOOL_NAME} on PATH, outside the workspace; \
             run `pipx install '{TOOL_REQUIREMENT}'`, or use a packed bundle"
        ))
    })
}

fn build_runtime(tool: &Path, directory: &Path, request: &RuntimeRequest<'_>) -> io::Result<()> {
    let state = StateDirectory::new(request.state_directory);
    let parent = state.get_path(Subdirectory::PythonRuntimes);
    state.create_directory(&parent)?;
    let deadline = Instant::now() + BUILD_TIMEOUT;
    let deadline = request.deadline.map_or(deadline, |other| other.min(deadline));
    let wait_briefly = || {
        thread::sleep(Duration::from_millis(20));
        match (request.cancel.is_cancelled(), Instant::now() >= deadline) {
            (true, _) => Err(io::Error::other("interrupted")),
            (_, true) => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(()),
        }
    };
    // Concurrent evaluations share one build.
    let lock = File::open(&parent)?;
    while let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
        wait_briefly()?;
    }
    if directory.is_dir() {
        return Ok(());
    }
    state.evict_oldest(Subdirectory::PythonRuntimes);
    let temporary =
        tempfile::Builder::new().suffix(StateDirectory::TEMPORARY_SUFFIX).tempdir_in(&parent)?;
    let [source, output, log] = ["source", "output", "log"].map(|it| temporary.path().join(it));
    fs::create_dir(&source)?;
    fs::create_dir(&output)?;
    SOURCES.iter().try_for_each(|(name, text)| fs::write(source.join(name), text))?;
    let component = output.join(COMPONENT_NAME);
    // The tool would otherwise search the user's site-packages for more inputs.
    let mut child = Command::new(tool)
        .args(["--quiet", "--no-default-registries", "--wit-path=runtime.wit", "--world=runtime"])
        .args(["componentize", "donegate_runtime", "--output"])
        .arg(&component)
        .current_dir(&source)
        .env_clear()
        .env("VIRTUAL_ENV", &source)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(&log)?)
        .spawn()?;
    while child.try_wait()?.is_none() {
        if let Err(error) = wait_briefly() {
            return child.kill().and_then(|()| child.wait()).and(Err(error));
        }
    }
    if !child.wait()?.success() {
        let log = String::from_utf8_lossy_owned(fs::read(log)?);
        return Err(io::Error::other(format!("donegate needs {TOOL_REQUIREMENT}\n{log}")));
    }
    fs::write(output.join(DIGEST_NAME), Digest::from_content(fs::read(&component)?).to_string())?;
    [COMPONENT_NAME, DIGEST_NAME]
        .iter()
        .try_for_each(|it| File::open(output.join(it))?.sync_all())?;
    fs::rename(output, directory)
}
