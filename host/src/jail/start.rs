//! Selects the strongest jail back end that starts.

use super::Jail;
use super::backend::{JailBackend, JailBuilder, NamespacesBackend, StartError, get_backend};
use crate::capabilities::Tier;
use crate::job::Termination;

/// The tiers to try, in order, when the capability set selects none.
const DEFAULT_TIERS: [Tier; 2] = [Tier::Namespaces, Tier::Landlock];

impl JailBuilder<'_> {
    /// The inner error lists why each tier is unavailable.
    pub fn start(&mut self) -> Result<Result<Jail, Vec<(Tier, String)>>, Termination> {
        let selected_tier = self.spec.capabilities.sandbox.or(self.spec.jail_tier);
        if self.spec.capabilities.relocates_paths() {
            return self.start_relocated().map(Ok);
        }
        let tiers = selected_tier.as_ref().map_or(&DEFAULT_TIERS[..], std::slice::from_ref);
        let mut reasons = Vec::new();
        for &tier in tiers {
            let reason = match get_backend(tier).map(|backend| self.start_backend(backend)) {
                Some(Ok(jail)) => return Ok(Ok(jail)),
                Some(Err(StartError::Fatal(termination))) => return Err(termination),
                Some(Err(StartError::Unavailable(error))) => error.reason,
                None => "it runs WebAssembly only".into(),
            };
            tracing::debug!(%tier, reason, "jail back end is unavailable");
            reasons.push((tier, reason));
        }
        Ok(Err(reasons))
    }

    /// Any other tier, and a compiled check without a jail, would see the host's files instead.
    fn start_relocated(&mut self) -> Result<Jail, Termination> {
        let reason = match self.spec.capabilities.sandbox {
            None | Some(Tier::Namespaces) => match self.start_backend(&NamespacesBackend) {
                Ok(jail) => return Ok(jail),
                Err(StartError::Fatal(termination)) => return Err(termination),
                Err(StartError::Unavailable(error)) => {
                    format!("which did not start: {}; see `donegate doctor`", error.reason)
                }
            },
            Some(tier) => format!("and the sandbox is `{tier}`; remove --sandbox"),
        };
        Err(Termination::InternalError(format!(
            "--root, --mount and --workspace-path need the namespaces sandbox, {reason}"
        )))
    }

    fn start_backend(&mut self, backend: &dyn JailBackend) -> Result<Jail, StartError> {
        let unenforced = backend.probe(&self.spec.capabilities).map_err(StartError::unavailable)?;
        backend.start(self, unenforced)
    }
}
