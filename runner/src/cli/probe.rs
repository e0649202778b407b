//! Detects the available sandbox tiers by running a command in each.

use std::path::Path;
use std::time::Duration;

use donegate_host::{Capabilities, Host, Job, Program, SandboxSpec, Termination, Tier};
use serde::Serialize;

/// The notice that `init` and `hook install` print if [`has_jail`] is false.
pub const NO_JAIL: &str = "This machine offers no jail for native programs; `donegate doctor` shows the reason. \
If it is a sandbox already, run `donegate allow --sandbox none`.";

#[derive(Serialize)]
pub struct Probe {
    pub sandbox: Tier,
    pub available: bool,
    /// The reason that the tier is unavailable.
    pub reason: Option<String>,
    /// Whether the scratch layer is an overlay and not a copy.
    pub overlay: bool,
    pub unenforced: Vec<String>,
}

impl Probe {
    pub fn from_tier(tier: Tier, state: &Path) -> Self {
        let mut probe = Self {
            sandbox: tier,
            available: false,
            reason: None,
            overlay: false,
            unenforced: Vec::new(),
        };
        probe.reason = probe.run(state).err().map(|termination| match termination {
            Termination::InternalError(reason) => reason,
            other => format!("a test command ended as {other:?}"),
        });
        probe.available = probe.reason.is_none();
        probe
    }

    fn run(&mut self, state: &Path) -> Result<(), Termination> {
        let directory = tempfile::tempdir()?;
        let workspace = directory.path().canonicalize()?;
        let capabilities = Capabilities { sandbox: Some(self.sandbox), ..Capabilities::default() };
        let host = Host::new(state);
        let mut sandbox = host.create_sandbox(SandboxSpec {
            workspace: workspace.clone(),
            capabilities,
            ..SandboxSpec::default()
        })?;
        sandbox.start_jail()?;
        let wrap = Program::builtin(&donegate_guests::WRAP);
        let job =
            Job { input: b": > probe", ..Job::new(&wrap, &workspace, Duration::from_secs(30)) };
        match sandbox.run_job(job, &mut |_| {}).termination {
            Termination::Exited(0) => {
                (self.overlay, self.unenforced) = (sandbox.has_overlay(), sandbox.list_unenforced())
            }
            other => return Err(other),
        }
        Ok(())
    }
}

pub fn has_jail(state: &Path) -> bool {
    [Tier::Namespaces, Tier::Landlock]
        .into_iter()
        .any(|tier| Probe::from_tier(tier, state).available)
}

/// Lets this executable create user namespaces on Ubuntu 24.04 and later.
pub fn build_apparmor_profile(executable: &Path) -> String {
    let escaped: String = executable
        .to_string_lossy()
        .chars()
        .flat_map(|letter| {
            "\"\\*?[]{}^@".contains(letter).then_some('\\').into_iter().chain([letter])
        })
        .collect();
    format!(
        "abi <abi/4.0>,\ninclude <tunables/global>\n\nprofile donegate \"{escaped}\" flags=(unconfined) {{\n  userns,\n}}\n"
    )
}
