//! The `none` tier: checks run in the real workspace, or in a copy if files are injected.

use std::io;

use super::{INIT_WITHOUT_NAMESPACES, JailBackend, JailBuilder, StartError};
use crate::capabilities::{Capabilities, Tier};
use crate::jail::Jail;
use crate::jail::protocol::IsolationMode;
use crate::jail::remap::PathRemapper;
use crate::layout::Layout;
use crate::scratch::ScratchDirectory;
use crate::spec::SandboxSpec;
use crate::view::ViewScope;

pub struct UnconfinedBackend;

impl JailBackend for UnconfinedBackend {
    fn probe(&self, _capabilities: &Capabilities) -> io::Result<Vec<String>> {
        Ok(Tier::list_unconfined_limitations())
    }

    fn start(
        &self,
        builder: &mut JailBuilder<'_>,
        unenforced: Vec<String>,
    ) -> Result<Jail, StartError> {
        let SandboxSpec { workspace, inject, .. } = builder.spec;
        let init = builder.launcher.start(INIT_WITHOUT_NAMESPACES)?;
        let layout = Layout::unconfined();
        builder.configure_init(&init, IsolationMode::None, &layout, workspace)?;
        let (workspace_inside, layer, scratch) = if inject.is_empty() {
            (workspace.clone(), None, None)
        } else {
            let scratch = ScratchDirectory::new(builder.state_directory)?;
            let copy_root = PathRemapper::new(&scratch.path).remap_path(workspace);
            let (layer, _) = builder.create_copy_layer(&copy_root, &Layout::default())?;
            (copy_root, Some(layer), Some(scratch))
        };
        Ok(Jail {
            tier: Tier::None,
            unenforced,
            scope: ViewScope::Rules(layout),
            root: None,
            env: builder.env.clone(),
            layer,
            poisoned_by: None,
            workspace: workspace.clone(),
            workspace_inside,
            monitor: None,
            _forwarders: Vec::new(),
            scratch,
            init,
        })
    }
}
