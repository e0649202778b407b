//! Prepares a gate's scripts for an evaluation.

use std::path::Path;
use std::time::Instant;

use super::request::Request;
use crate::bundle::BundleDirectories;
use crate::criteria::find_bundle_directory;
use crate::gate::Gate;
use crate::report::Event;
use crate::script::RuntimeRequest;
use crate::support::error::{Error, Result};

/// Loads each script's runtime. Fails if a script has frozen a file that checks may not read.
pub(super) fn prepare_scripts(
    gate: &Gate,
    request: &Request,
    bundles: &BundleDirectories,
    state_directory: &Path,
    start_time: Instant,
    on_event: &mut dyn FnMut(Event<'_>),
) -> Result<()> {
    for (check, prepared) in gate.criteria().checks.iter().zip(gate.prepared()) {
        let Some(script) = &prepared.frozen_script else { continue };
        let denied = &request.capabilities.deny_read;
        if let Some(path) = script.find_denied_file(&request.workspace, denied) {
            return Err(Error::invalid(format!(
                "`{}` imports {}, which checks may not read",
                check.command(),
                path.display()
            )));
        }
        let env = bundles.resolve_environment(&check.env);
        let runtime_request = RuntimeRequest {
            state_directory,
            workspace: Some(&request.workspace),
            cancel: &request.cancel,
            deadline: request.deadline.map(|limit| start_time + limit.0),
            on_build: &mut || on_event(Event::Compiling("python")),
        };
        script.load_runtime(find_bundle_directory(&env), runtime_request)?;
    }
    Ok(())
}
