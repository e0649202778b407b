//! The capabilities that the caller grants to checks.

use donegate_core::evaluate::Request;
use donegate_core::signing::TrustedKeys;
use donegate_core::support::error::Result;
use donegate_core::support::input_file;
use donegate_core::support::path_pattern::validate_glob;
use donegate_core::support::state::state_dir;
use donegate_core::support::workspace::Workspace;
use donegate_host::Capabilities;

use super::session::Session;
use super::session::settings::Snapshot;
use super::stored_grants::StoredGrants;
use crate::image;

/// The sources of a capability set, before they are resolved for a workspace.
///
/// The default adds nothing to the grants that `donegate allow` has stored for the workspace.
///
/// ```no_run
/// use donegate::grants::Grants;
/// use donegate::{Capabilities, Workspace};
///
/// # fn main() -> donegate::Result<()> {
/// let policy = Capabilities { allow_port: vec![5432], ..Capabilities::default() };
/// let grants = Grants { policy, ..Grants::default() };
/// let capabilities = grants.resolve(&Workspace::at("project".as_ref())?)?;
/// assert!(capabilities.allow_port.contains(&5432));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// The capabilities of a policy file. Relative paths are resolved against [`Workspace::root`].
    pub policy: Capabilities,
    /// The capabilities of command-line flags. Relative paths are resolved against [`Workspace::start`].
    pub flags: Capabilities,
    /// The agent session whose sandbox is an upper bound on the capabilities. `None` applies no bound.
    pub session: Option<Session>,
    /// The signers that bundles must be signed by. It becomes [`Request::trust`].
    pub trust: TrustedKeys,
}

impl Grants {
    /// Merges `policy` and `flags`, and makes their paths absolute. Ignores stored grants and `session`.
    ///
    /// # Errors
    ///
    /// Fails if a `deny_read` glob is invalid.
    pub fn merge_policy_and_flags(&self, workspace: &Workspace) -> Result<Capabilities> {
        let mut policy = self.policy.clone();
        let mut flags = self.flags.clone();
        image::resolve_paths(&mut policy, &workspace.root);
        image::resolve_paths(&mut flags, &workspace.start);
        let merged = policy.merge(&flags);
        merged.deny_read.iter().try_for_each(|path| validate_glob(path, &workspace.root))?;
        Ok(merged)
    }

    /// Returns the effective capabilities in `workspace`: `policy`, `flags` and the grants stored by
    /// `donegate allow`, restricted to what `session` allows. An image in `root` is pulled and unpacked.
    ///
    /// # Errors
    ///
    /// Fails if a `deny_read` glob is invalid, if the stored grants or the session's settings cannot
    /// be read, if the session's sandbox can write the state directory, or if this thread has read
    /// an input through a workspace link to a denied file, or if the image cannot be loaded.
    pub fn resolve(&self, workspace: &Workspace) -> Result<Capabilities> {
        self.resolve_since(workspace, None)
    }

    /// Builds a [`Request`] for `workspace`, with `trust` and the result of [`Grants::resolve_since`].
    ///
    /// # Errors
    ///
    /// The same as [`Grants::resolve`].
    pub fn build_request(
        &self,
        workspace: &Workspace,
        snapshot: Option<&Snapshot>,
    ) -> Result<Request> {
        Ok(Request {
            capabilities: self.resolve_since(workspace, snapshot)?,
            trust: self.trust.clone(),
            ..Request::new(workspace.root.clone())
        })
    }

    /// Like [`Grants::resolve`], and also restricted to what `session` allows under the settings files
    /// in `snapshot`. An agent therefore gains no capability by editing the workspace's settings.
    ///
    /// # Errors
    ///
    /// The same as [`Grants::resolve`].
    pub fn resolve_since(
        &self,
        workspace: &Workspace,
        snapshot: Option<&Snapshot>,
    ) -> Result<Capabilities> {
        let state_directory = state_dir()?;
        let mut stored = StoredGrants::load(&state_directory, &workspace.root)?.capabilities;
        if let Some(inherited) = StoredGrants::load_inherited(&state_directory, &workspace.root)? {
            stored = inherited.capabilities.merge(&stored);
        }
        let granted = stored.merge(&self.merge_policy_and_flags(workspace)?);
        let mut capabilities = match &self.session {
            Some(session) => session.restrict_capabilities(&granted, workspace, snapshot)?,
            None => granted,
        };
        input_file::apply_denials(&capabilities.deny_read, &workspace.root)?;
        image::load_root(&mut capabilities, &state_directory)?;
        Ok(capabilities)
    }
}
