//! The `landlock` tier: the host's file system under Landlock rules, with a copy as the workspace.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::{INIT_WITHOUT_NAMESPACES, JailBackend, JailBuilder, StartError};
use crate::capabilities::{Capabilities, Tier};
use crate::jail::monitor::ResourceMonitor;
use crate::jail::protocol::IsolationMode;
use crate::jail::remap::PathRemapper;
use crate::jail::{Jail, platform};
use crate::scratch::ScratchDirectory;
use crate::spec::SandboxSpec;
use crate::view::ViewScope;

/// A socket's path has at most 107 bytes. Chromium appends 45 to `TMPDIR`.
const MAX_TMPDIR_BYTES: usize = 62;
/// Leaves room for a short file name.
const MAX_COPY_PATH_BYTES: usize = 90;

pub struct LandlockBackend;

impl JailBackend for LandlockBackend {
    fn probe(&self, capabilities: &Capabilities) -> io::Result<Vec<String>> {
        let has_ports = !capabilities.allow_port.is_empty();
        platform::list_landlock_limitations(capabilities.allow_net, has_ports)
    }

    fn start(
        &self,
        builder: &mut JailBuilder<'_>,
        mut unenforced: Vec<String>,
    ) -> Result<Jail, StartError> {
        let SandboxSpec { workspace, capabilities, .. } = builder.spec;
        let scratch = ScratchDirectory::new(builder.state_directory)?;
        let init = builder.launcher.start(INIT_WITHOUT_NAMESPACES)?;
        let mut layout = builder.grants.build_layout();
        let remapper = PathRemapper::new(&scratch.path);
        let (workspace_inside, layer, copied_bytes) = if builder.needs_scratch_layer(&layout)? {
            let copy_root = remapper.remap_path(workspace);
            let (layer, copied_bytes) = builder.create_copy_layer(&copy_root, &layout)?;
            (copy_root, Some(layer), copied_bytes)
        } else {
            (workspace.clone(), None, 0)
        };
        let mut env = builder.env.clone();
        let mounted_layout = layout.clone();
        remapper.create_remapped_paths(&mut layout, workspace, layer.is_some(), &mut env)?;
        if layer.is_some() && !capabilities.allow_net {
            unenforced.extend(disable_dependency_sync(workspace, &mut env));
        }
        unenforced.extend(find_long_path(&env, layer.as_ref().map(|_| &*workspace_inside)));
        let shared_memory = scratch.path.join("shm");
        std::fs::create_dir(&shared_memory)?;
        let isolation = IsolationMode::Landlock { shared_memory, mounted_layout };
        builder.configure_init(&init, isolation, &layout, &workspace_inside)?;
        let monitor = ResourceMonitor::new(
            capabilities.limits,
            init.pid,
            None,
            scratch.path.clone(),
            copied_bytes,
        );
        Ok(Jail {
            tier: Tier::Landlock,
            unenforced,
            scope: ViewScope::Rules(layout),
            root: None,
            env,
            layer,
            poisoned_by: None,
            workspace: workspace.clone(),
            workspace_inside,
            monitor: Some(monitor),
            _forwarders: Vec::new(),
            scratch: Some(scratch),
            init,
        })
    }
}

/// Programs reject an overlong socket path before any system call, so the broker cannot report it.
fn find_long_path(env: &BTreeMap<String, String>, copy: Option<&Path>) -> Option<String> {
    let paths = [
        ("TMPDIR", env.get("TMPDIR").map(Path::new), MAX_TMPDIR_BYTES),
        ("workspace path", copy, MAX_COPY_PATH_BYTES),
    ];
    paths.into_iter().find_map(|(name, path, max_bytes)| {
        let length = path?.as_os_str().len();
        (length > max_bytes).then(|| {
            format!("the landlock tier's {name} has {length} bytes, which can be too long for a Unix socket; shorten DONEGATE_HOME")
        })
    })
}

/// uv and pnpm reinstall a project whose path changed, which needs the network. Returns an entry of
/// `unenforced` for each of them that `workspace` uses.
fn disable_dependency_sync(workspace: &Path, env: &mut BTreeMap<String, String>) -> Vec<String> {
    let tools = [
        ("uv", "uv.lock", "UV_NO_SYNC", "1"),
        ("pnpm", "pnpm-lock.yaml", "pnpm_config_verify_deps_before_run", "false"),
    ];
    let used_tools =
        tools.into_iter().filter(|(_, lock_file, ..)| workspace.join(lock_file).exists());
    used_tools
        .map(|(tool, _, name, value)| {
            env.entry(name.into()).or_insert(value.into());
            format!("{tool} does not compare the installed dependencies with the manifest")
        })
        .collect()
}
