//! What tests use from the machine: the binary, outside tools and a directory that they share.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Whether all of `tools` are installed. If not, the test should return: see [`ignore_test`].
#[must_use]
pub fn has_tools(tools: &[&str]) -> bool {
    let missing = tools.iter().find(|tool| find_tool(tool).is_none());
    missing.inspect(|tool| ignore_test(&format!("`{tool}` is not installed"))).is_none()
}

/// Reports the test as ignored with `reason`, or fails it under `CI=true`.
#[track_caller]
pub fn ignore_test(reason: &str) {
    assert!(env::var_os("CI").is_none_or(|ci| ci != "true"), "the test cannot run: {reason}");
    super::harness::mark_ignored(reason);
}

pub fn find_tool(name: &str) -> Option<PathBuf> {
    env::split_paths(&get_search_path())
        .map(|directory| directory.join(name))
        .find(|path| path.exists())
}

/// What a script in `.ci/setup.d` installs at `path`. If it is not there, the test should return.
pub fn find_installed(path: &str) -> Option<PathBuf> {
    let path = get_tools_directory().join(path);
    if !path.exists() {
        ignore_test(&format!("{} is missing; `.ci/run` installs it", path.display()));
    }
    path.exists().then_some(path)
}

/// The variables that locate the toolchains, since a test's home directory is not the one
/// that they were installed in.
pub fn list_toolchain_variables() -> [(&'static str, PathBuf); 3] {
    [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")].map(
        |(variable, default_path)| {
            let default_path = || env::home_dir().unwrap().join(default_path);
            (variable, env::var_os(variable).map_or_else(default_path, PathBuf::from))
        },
    )
}

fn get_tools_directory() -> PathBuf {
    env::var_os("DONEGATE_TOOLS").map_or("/var/tmp/donegate-tools".into(), PathBuf::from)
}

/// The root of this repository.
pub fn get_repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// `PATH`, with the tools that CI installs at its end.
pub(super) fn get_search_path() -> OsString {
    env::join_paths(
        env::split_paths(&env::var_os("PATH").unwrap()).chain([get_tools_directory().join("bin")]),
    )
    .unwrap()
}

/// A directory that outlives a test run, and that every user can enter.
pub(super) fn create_shared_directory() -> PathBuf {
    let user = rustix::process::geteuid().as_raw();
    let directory = env::temp_dir().join(format!("donegate-tests-{user}"));
    fs::create_dir_all(&directory).unwrap();
    assert_eq!(
        directory.symlink_metadata().unwrap().uid(),
        user,
        "{} is someone else's",
        directory.display()
    );
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    directory
}

pub(super) fn get_binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_donegate"))
}

/// The binary where any user can run it, since the build directory may be closed to others.
pub(super) fn get_public_binary() -> &'static Path {
    static COPY: LazyLock<PathBuf> = LazyLock::new(|| {
        let checkout =
            donegate_core::support::digest::Digest::from_content(env!("CARGO_MANIFEST_DIR"))
                .to_hex();
        let copy = create_shared_directory().join(&checkout[..16]).join("donegate");
        // Another test process may be running the last copy, so it is replaced whole.
        let staged = copy.with_extension(std::process::id().to_string());
        // A child copies it: a file that this process had open for writing could not be run.
        let installed =
            std::process::Command::new("install").arg("-D").args([get_binary(), &staged]).status();
        assert!(installed.unwrap().success());
        fs::rename(staged, &copy).unwrap();
        copy
    });
    &COPY
}
