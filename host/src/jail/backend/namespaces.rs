//! The `namespaces` tier: a private root file system, with an overlay or a copy as the workspace.

use std::{fs, io};

use super::{JailBackend, JailBuilder, StartError};
use crate::capabilities::{Capabilities, ScratchMode, Tier};
use crate::helper::{Helper, Role};
use crate::jail::layer::LayerBacking;
use crate::jail::monitor::ResourceMonitor;
use crate::jail::ports::PortForwarder;
use crate::jail::protocol::IsolationMode;
use crate::jail::writes::JailRoot;
use crate::jail::{Jail, platform};
use crate::layout::Access;
use crate::scratch::build_cache::BuildCache;
use crate::scratch::copy::WorkspaceCopy;
use crate::scratch::tool_caches::find_go_cache;
use crate::scratch::{COPY, GO_UPPER, GO_WORK, ScratchDirectory, UPPER, WORK};
use crate::spec::SandboxSpec;
use crate::view::ViewScope;

pub struct NamespacesBackend;

impl JailBackend for NamespacesBackend {
    /// A kernel may allow the first setup steps and deny a later one, so only `start` is
    /// conclusive.
    fn probe(&self, _capabilities: &Capabilities) -> io::Result<Vec<String>> {
        platform::get_namespace_flags().map(|_| Vec::new())
    }

    fn start(
        &self,
        builder: &mut JailBuilder<'_>,
        unenforced: Vec<String>,
    ) -> Result<Jail, StartError> {
        let scratch_mode = builder.spec.capabilities.scratch.unwrap_or(ScratchMode::Overlay);
        match start_jail(builder, scratch_mode, &unenforced) {
            Err(StartError::Unavailable(error)) if error.is_overlay_error => {
                tracing::debug!(error.reason, "overlay is unavailable; copying the workspace");
                start_jail(builder, ScratchMode::Copy, &unenforced)
            }
            result => result,
        }
    }
}

fn start_jail(
    builder: &mut JailBuilder<'_>,
    scratch_mode: ScratchMode,
    unenforced: &[String],
) -> Result<Jail, StartError> {
    let SandboxSpec { workspace, capabilities, cache, tool_cache_key, .. } = builder.spec;
    let init = start_init(builder).map_err(StartError::unavailable)?;
    // This creates the state directory, which must exist for the layout to hide it.
    let scratch = match builder.template {
        Some(template) => template.staging.create_sibling(),
        None => ScratchDirectory::new(builder.state_directory),
    }?;
    let mut layout = builder.grants.build_layout();
    let is_copy = scratch_mode == ScratchMode::Copy;
    let mut copy = None;
    let mut build_cache = None;
    if builder.needs_scratch_layer(&layout)? {
        if is_copy {
            let copy_root = scratch.path.join(COPY);
            copy = Some(WorkspaceCopy::create(workspace, copy_root, &layout, true, builder.clock)?);
        } else {
            if !cache.is_empty() || tool_cache_key.is_some() {
                build_cache =
                    Some(BuildCache::take(builder.spec, builder.state_directory, &scratch.path)?);
            }
            if builder.spec.retains_go_cache {
                layout.go_cache = find_go_cache(builder.env).filter(|path| {
                    !path.starts_with(workspace)
                        && matches!(
                            layout.get_access(path),
                            Some(Access::Scratch | Access::Private)
                        )
                        && layout.list_rules_under(path).next().is_none()
                });
            }
            let go_directories = layout.go_cache.iter().flat_map(|_| [GO_UPPER, GO_WORK]);
            for name in [UPPER, WORK].into_iter().chain(go_directories) {
                fs::create_dir_all(scratch.path.join(name))?;
            }
        }
    }

    let go_cache = layout.go_cache.clone().filter(|_| capabilities.root.is_none());
    let mut layout = builder.grants.relocate_layout(layout);
    layout.go_cache = go_cache.filter(|path| layout.to_host_path(path).as_ref() == Some(path));
    let workspace_inside = layout.to_jail_path(workspace);
    let isolation = IsolationMode::Namespaces { scratch: scratch.path.clone(), is_copy };
    let (ready, descriptors) =
        builder.configure_init(&init, isolation, &layout, &workspace_inside)?;
    let mut descriptors = descriptors.into_iter();
    let (root, staging) = (descriptors.next().zip(descriptors.next()))
        .ok_or_else(|| io::Error::other("jail init sent no root descriptor"))?;
    let forwarders = start_forwarders(&init, capabilities)?;

    let root_path = donegate_fs::get_proc_fd_path(&root);
    let layer_root =
        root_path.join(workspace_inside.strip_prefix("/").unwrap_or(&workspace_inside));
    let copied_bytes = copy.as_ref().map_or(0, |copy| copy.bytes);
    let monitor = ResourceMonitor::new(
        capabilities.limits,
        init.pid,
        Some(root_path),
        scratch.path.clone(),
        copied_bytes,
    );
    let backing = copy.map(LayerBacking::Copy).or(descriptors.next().map(LayerBacking::Upper));
    let layer = backing
        .map(|backing| builder.open_layer(&layer_root, backing, build_cache, &layout))
        .transpose()?;
    Ok(Jail {
        tier: Tier::Namespaces,
        unenforced: [unenforced, &ready.unenforced].concat(),
        scope: ViewScope::Mounts(layout),
        root: Some(JailRoot { directory: root, staging }),
        env: builder.env.clone(),
        layer,
        poisoned_by: None,
        workspace: workspace.clone(),
        workspace_inside,
        monitor: Some(monitor),
        _forwarders: forwarders,
        scratch: Some(scratch),
        init,
    })
}

fn start_init(builder: &mut JailBuilder<'_>) -> io::Result<Helper> {
    let namespaces = platform::get_namespace_flags()?;
    let private_network = !builder.spec.capabilities.allow_net;
    // An image's files and programs expect it.
    let is_root = builder.spec.capabilities.root.is_some();
    #[cfg(target_os = "linux")]
    if private_network && let Some(network) = &builder.spec.network {
        return crate::jail::network::start_init_in_network(network, builder.launcher, is_root);
    }
    #[cfg(target_os = "linux")]
    if let Some(submission_time) = builder.spec.submission_time
        && !builder.spec.is_service
    {
        let kind = (private_network, is_root);
        return crate::jail::template::start_init(builder, submission_time, kind);
    }
    let init =
        builder.launcher.start(Role::Init { namespaces, private_network }).map_err(|error| {
            io::Error::other(format!("cannot create user, PID and IPC namespaces: {error}"))
        })?;
    platform::map_identity(init.pid, is_root)?;
    Ok(init)
}

/// Receives the listeners that `init` bound for each granted port. In a shared network, only the
/// first jail has any.
fn start_forwarders(init: &Helper, capabilities: &Capabilities) -> io::Result<Vec<PortForwarder>> {
    let mut forwarders = Vec::new();
    for &port in capabilities.allow_port.iter().filter(|_| !capabilities.allow_net) {
        let ((), listeners) = init.channel.receive_with()?;
        for listener in listeners {
            forwarders.push(PortForwarder::start(listener.into(), port)?);
        }
    }
    Ok(forwarders)
}
