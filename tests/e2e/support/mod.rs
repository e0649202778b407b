//! A temporary home and workspace for each test, and the built binary to run in them.

#[macro_use]
pub mod harness;
mod run;
mod tools;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub use run::{Run, RunExt};
pub use tools::{
    find_installed, find_tool, get_repository_root, has_tools, ignore_test,
    list_toolchain_variables,
};

/// The user and group `nobody`.
const NOBODY: u32 = 65534;

/// One test's fixture: `home`, `state` and the workspace, side by side in a temporary directory.
pub struct Project {
    /// Contains the others. Anything else in it is outside the workspace and the home directory.
    pub base: PathBuf,
    /// The workspace.
    pub root: PathBuf,
    pub home: PathBuf,
    /// `DONEGATE_HOME`.
    pub state: PathBuf,
    /// The user that commands run as, if it is not the test's own.
    user: Option<u32>,
    _directory: TempDir,
}

impl Project {
    /// An empty workspace, with no git repository.
    pub fn new() -> Self {
        Self::owned_by(None)
    }

    /// As [`Project::new`], but commands never run as root.
    pub fn unprivileged() -> Self {
        Self::owned_by(rustix::process::geteuid().is_root().then_some(NOBODY))
    }

    /// One project for the test's own user and, if that is root, one for an ordinary user.
    pub fn for_each_user() -> Vec<Self> {
        let ordinary = rustix::process::geteuid().is_root().then(Self::unprivileged);
        [Self::new()].into_iter().chain(ordinary).collect()
    }

    fn owned_by(user: Option<u32>) -> Self {
        let directory = tempfile::Builder::new().prefix("donegate-test-").tempdir().unwrap();
        let base = directory.path().canonicalize().unwrap();
        let [root, home, state] = ["workspace", "home", "state"].map(|name| base.join(name));
        let project = Self { base, root, home, state, user, _directory: directory };
        for directory in [&project.root, &project.home, &project.state] {
            fs::create_dir(directory).unwrap();
        }
        // Compiling the guests anew for every test would take longer than the tests.
        let code = tools::create_shared_directory()
            .join(format!("code-{}", user.unwrap_or(rustix::process::geteuid().as_raw())));
        fs::create_dir_all(&code).unwrap();
        fs::set_permissions(&code, fs::Permissions::from_mode(0o700)).unwrap();
        lchown(&code, user, user).unwrap();
        symlink(code, project.state.join("code")).unwrap();
        project.chown_to_user(&project.base);
        project
    }

    /// Gives this project an empty code cache of its own, for a test that damages or times it.
    pub fn with_cold_cache(self) -> Self {
        fs::remove_file(self.state.join("code")).unwrap();
        self
    }

    /// The absolute path of `path`, which is relative to the workspace.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    /// Writes a file, and the directories above it. `path` is absolute or relative to the workspace.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        let topmost_new = path.ancestors().take_while(|part| !part.exists()).last();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        self.chown_to_user(topmost_new.unwrap_or(&path));
        self
    }

    /// As [`Project::write`], and makes the file executable.
    pub fn write_script(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Self {
        self.write(&path, contents);
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Writes the module that the WebAssembly text `wat` describes.
    pub fn write_module(&self, path: impl AsRef<Path>, wat: &str) -> &Self {
        self.write(path, wat::parse_str(wat).unwrap())
    }

    /// Writes `donegate.toml`.
    pub fn write_criteria(&self, toml: &str) -> &Self {
        self.write("donegate.toml", toml)
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))
    }

    /// Gives `path`, and everything below it, to the project's user.
    pub fn chown_to_user(&self, path: &Path) {
        if self.user.is_some() {
            lchown(path, self.user, self.user).unwrap();
            if !path.is_symlink() && path.is_dir() {
                fs::read_dir(path)
                    .unwrap()
                    .for_each(|entry| self.chown_to_user(&entry.unwrap().path()));
            }
        }
    }

    /// Commits everything, in a new git repository if there is none.
    pub fn commit(&self) -> &Self {
        self.sh("git init -q -b main && git add -A && git commit -q --allow-empty -m work")
            .expect_code(0);
        self
    }

    /// The path of donegate that the project's user can run.
    pub fn binary(&self) -> &'static Path {
        if self.user.is_some() { tools::get_public_binary() } else { tools::get_binary() }
    }

    /// Any program: in the workspace, as the project's user, with a clean environment and no input.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", tools::get_search_path())
            .env("HOME", &self.home)
            .env("DONEGATE_HOME", &self.state)
            .env("LANG", "C.UTF-8");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// donegate, to be adjusted and then started with [`RunExt::run`] or `spawn`.
    pub fn donegate(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.binary());
        command.args(args);
        command
    }

    /// Runs donegate to its end.
    pub fn run(&self, args: &[&str]) -> Run {
        self.donegate(args).run()
    }

    /// Runs `donegate check --json` with more arguments.
    pub fn check(&self, args: &[&str]) -> Run {
        self.donegate(&["check", "--json"]).args(args).run()
    }

    /// Runs a bash script outside the sandbox. In it, `$DONEGATE` is the binary.
    pub fn sh(&self, script: &str) -> Run {
        self.command("bash").args(["-c", script]).env("DONEGATE", self.binary()).run()
    }
}

/// Waits until `condition` is true, and fails the test if that takes a minute.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
