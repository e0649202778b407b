use std::os::unix::fs::symlink;

use super::*;

/// A temporary directory with a workspace, a home directory, a state directory and other data.
struct LayoutFixture {
    root: PathBuf,
    _directory: tempfile::TempDir,
}

impl LayoutFixture {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        for name in ["workspace/keys", "home/state", "home/.cargo/bin", "data/inner/leaf"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        Self { root, _directory: directory }
    }

    fn create_grants(&self, mut capabilities: Capabilities) -> io::Result<LayoutInputs> {
        capabilities.resolve_paths(&self.root);
        let spec = SandboxSpec {
            workspace: self.root.join("workspace"),
            capabilities,
            ..SandboxSpec::default()
        };
        let mut grants = LayoutInputs::new(&spec, &self.root.join("home/state"), None)?;
        grants.variables = [("HOME".into(), self.root.join("home").display().to_string())].into();
        Ok(grants)
    }

    /// An expected access of `None` means that the real content is not visible.
    #[track_caller]
    fn assert_access(&self, capabilities: Capabilities, cases: &[(&str, Option<Access>)]) {
        let layout = self.create_grants(capabilities).unwrap().build_layout();
        for (name, expected) in cases {
            let access = layout.get_access(&self.root.join(name));
            assert_eq!(access.filter(|access| *access != Access::Private), *expected, "{name}");
        }
    }
}

fn to_paths(names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(PathBuf::from).collect()
}

#[test]
fn layout_without_grants_exposes_only_workspace_and_toolchains() {
    LayoutFixture::new().assert_access(
        Capabilities::default(),
        &[
            ("workspace/keys", Some(Access::Scratch)),
            ("home/.cargo/bin/cargo", Some(Access::Installed)),
            ("home/.cargo/credentials.toml", None),
            ("home/state", None),
            ("data", None),
        ],
    );
}

#[test]
fn denials_override_grants_at_any_depth() {
    let capabilities = Capabilities {
        allow_write: to_paths(&["data", "data/inner/leaf", "workspace", "workspace/keys"]),
        deny_read: to_paths(&["data/inner"]),
        deny_write: to_paths(&["workspace/keys"]),
        ..Capabilities::default()
    };
    LayoutFixture::new().assert_access(
        capabilities,
        &[
            ("data/file", Some(Access::Write)),
            ("data/inner/leaf", Some(Access::Denied)),
            ("workspace/file", Some(Access::Write)),
            ("workspace/keys/file", Some(Access::Read)),
        ],
    );
}

#[test]
fn read_grant_does_not_narrow_the_workspace() {
    LayoutFixture::new().assert_access(
        Capabilities { allow_read: to_paths(&[".", "workspace/keys"]), ..Capabilities::default() },
        &[("data", Some(Access::Read)), ("workspace/keys", Some(Access::Scratch))],
    );
}

#[test]
fn state_directory_under_a_grant_is_masked() {
    LayoutFixture::new().assert_access(
        Capabilities { allow_write: to_paths(&["home", "home/state"]), ..Capabilities::default() },
        &[("home/file", Some(Access::Write)), ("home/state/file", Some(Access::Masked))],
    );
}

#[test]
fn read_within_limits_grants_and_toolchains() {
    let capabilities = Capabilities {
        allow_read: to_paths(&["data"]),
        read_within: Some(to_paths(&["workspace", "data/inner"])),
        ..Capabilities::default()
    };
    LayoutFixture::new().assert_access(
        capabilities,
        &[("data/inner", Some(Access::Read)), ("data/file", None), ("home/.cargo/bin", None)],
    );
}

#[test]
fn unenforceable_capabilities_are_rejected() {
    let fixture = LayoutFixture::new();
    symlink("../data", fixture.root.join("workspace/link")).unwrap();
    symlink("workspace/link", fixture.root.join("alias")).unwrap();
    let allow_write =
        |name| Capabilities { allow_write: to_paths(&[name]), ..Capabilities::default() };
    for (capabilities, expected) in [
        (allow_write("workspace/link"), "symbolic link"),
        (allow_write("alias/inner"), "symbolic link"),
        (allow_write("missing"), "cannot grant"),
        (
            Capabilities { deny_write: to_paths(&["data/missing"]), ..allow_write("data") },
            "does not exist",
        ),
        (Capabilities { deny_read: to_paths(&["."]), ..Capabilities::default() }, "denies reading"),
    ] {
        let message = fixture.create_grants(capabilities).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn rule_lookups_compare_whole_components() {
    let rules = [("/a", Access::Read), ("/a/b", Access::Write), ("/a-b", Access::Denied)];
    let rules = rules.map(|(path, access)| (path.into(), access));
    let layout = Layout { rules: rules.into(), ..Layout::default() };
    assert_eq!(layout.get_access(Path::new("/a/b/c")), Some(Access::Write));
    assert_eq!(layout.get_access(Path::new("/a/bc")), Some(Access::Read));
    assert_eq!(layout.get_access(Path::new("/ab")), None);
    let descendants: Vec<_> = layout.list_rules_under(Path::new("/a")).collect();
    assert_eq!(descendants, [(&PathBuf::from("/a/b"), Access::Write)]);
}
