use std::os::unix::fs::symlink;

use super::*;
use crate::capabilities::Capabilities;
use crate::spec::SandboxSpec;

/// A workspace, with a readable sibling `granted` and an inaccessible sibling `workspace-hidden`.
struct Fixture {
    root: PathBuf,
    view: View,
    _directory: tempfile::TempDir,
}

impl Fixture {
    fn new(scope: impl FnOnce(&LayoutInputs) -> ViewScope) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        for name in ["workspace/a/b", "workspace/denied", "granted", "workspace-hidden"] {
            std::fs::create_dir_all(root.join(name)).unwrap();
            std::fs::write(root.join(name).join("file"), "canary").unwrap();
        }
        let capabilities = Capabilities {
            allow_read: vec![root.join("granted")],
            deny_read: vec![root.join("workspace/denied")],
            ..Capabilities::default()
        };
        let spec = SandboxSpec {
            workspace: root.join("workspace"),
            capabilities,
            ..SandboxSpec::default()
        };
        let grants = LayoutInputs::new(&spec, &root.join("state"), None).unwrap();
        let scope = scope(&grants);
        Self { view: View::new(grants, scope, None).unwrap(), root, _directory: directory }
    }

    fn before_jail() -> Self {
        Self::new(|_| ViewScope::BeforeJail)
    }

    fn create_link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.root.join("workspace").join(name)).unwrap();
    }

    /// `path` is relative to the workspace, and the result to its parent. The error is `None` if
    /// only the jail can resolve `path`.
    fn resolve_path(&self, path: &str, follow: bool) -> Result<String, Option<Errno>> {
        match self.view.find(&self.root.join("workspace").join(path), follow) {
            Ok(entry) => Ok(entry.path.strip_prefix(&self.root).unwrap().display().to_string()),
            Err(ViewError::Os(errno)) => Err(Some(errno)),
            Err(ViewError::Unsupported(_)) => Err(None),
        }
    }
}

#[test]
fn find_in_the_workspace_matches_the_kernel() {
    let fixture = Fixture::before_jail();
    fixture.create_link("relative", "a/b");
    fixture.create_link("absolute", fixture.root.join("workspace/a/b/file"));
    fixture.create_link("dangling", "missing");
    fixture.create_link("cycle", "cycle");
    fixture.create_link("slash", "a/b/file/");
    let components = [
        "",
        ".",
        "a",
        "b",
        "file",
        "missing",
        "relative",
        "absolute",
        "dangling",
        "cycle",
        "slash",
        "a/..",
        "relative/..",
    ];
    for first in components.into_iter().skip(1) {
        for second in components {
            for (suffix, follow) in [("", true), ("", false), ("/", true), ("/", false)] {
                let relative_path = match second {
                    "" => format!("{first}{suffix}"),
                    _ => format!("{first}/{second}{suffix}"),
                };
                let path = fixture.root.join("workspace").join(relative_path);
                let expected = if follow { fs::stat(&path) } else { fs::lstat(&path) };
                let actual = fixture.view.find(&path, follow).map_err(io::Error::from);
                assert_eq!(
                    actual.map(|entry| entry.stat.st_ino).map_err(|error| error.raw_os_error()),
                    expected.map(|stat| stat.st_ino).map_err(|errno| Some(errno.raw_os_error())),
                    "{} with follow = {follow}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn find_outside_the_workspace_resolves_only_granted_paths() {
    let before_jail = (Fixture::before_jail(), Some(Errno::NOENT));
    let landlock = (Fixture::new(|grants| ViewScope::Rules(grants.build_layout())), None);
    for (fixture, expected_error) in [before_jail, landlock] {
        fixture.create_link("granted", "../granted");
        fixture.create_link("hidden", fixture.root.join("workspace-hidden"));
        for path in ["../granted/file", "granted/file"] {
            assert_eq!(fixture.resolve_path(path, true).unwrap(), "granted/file");
        }
        let absolute_path = format!("{}/workspace-hidden/file", fixture.root.display());
        for path in ["../workspace-hidden/file", "hidden/file", "hidden/../granted", &absolute_path]
        {
            assert_eq!(fixture.resolve_path(path, true), Err(expected_error), "{path}");
        }
        assert_eq!(fixture.resolve_path("hidden", false).unwrap(), "workspace/hidden");
    }
}

#[test]
fn find_under_a_denied_directory_fails_with_eacces() {
    let fixture = Fixture::before_jail();
    fixture.create_link("link", "denied/file");
    for path in ["denied/file", "denied/missing", "link", "a/../denied/file"] {
        assert_eq!(fixture.resolve_path(path, true), Err(Some(Errno::ACCESS)), "{path}");
    }
    let directory = fixture.view.find(&fixture.root.join("workspace/denied"), true).unwrap();
    assert!(matches!(fixture.view.open(&directory), Err(ViewError::Os(Errno::ACCESS))));
}

#[test]
fn find_in_a_kernel_directory_defers_to_the_jail() {
    let fixture = Fixture::before_jail();
    fixture.create_link("process", "/proc/self");
    for path in ["/proc/self/status", "process/status"] {
        assert_eq!(fixture.resolve_path(path, true), Err(None), "{path}");
    }
}

#[test]
fn find_enforces_the_link_count_and_path_length_limits() {
    let fixture = Fixture::before_jail();
    fixture.create_link("1", "a");
    for link_count in 2..=MAX_LINKS + 1 {
        fixture.create_link(&link_count.to_string(), (link_count - 1).to_string());
    }
    assert_eq!(fixture.resolve_path("40", true).unwrap(), "workspace/a");
    assert_eq!(fixture.resolve_path("41", true), Err(Some(Errno::LOOP)));
    let long_path = "./".repeat(libc::PATH_MAX as usize / 2);
    assert_eq!(fixture.resolve_path(&long_path, true), Err(Some(Errno::NAMETOOLONG)));
}
