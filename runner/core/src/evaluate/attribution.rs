//! Separates a rollout's zero from an error, by measuring what happens without its files.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use donegate_host::{Sandbox, Termination, Tier};
use donegate_shell::prerequisites::{Prerequisite, PrerequisiteKind, list_prerequisites};

use super::denials::expand_denials;
use super::execute::{CheckSpec, execute};
use super::{BaseRun, Evaluator, Request};
use crate::gate::{Gate, Route};
use crate::report::{CheckReport, Engine, Report, Status, Verdict};
use crate::rules::base::Base;
use crate::secrets::Secrets;
use crate::support::time_limit::TimeLimit;

const PROBE_TIMEOUT: TimeLimit = TimeLimit(Duration::from_secs(60));
const COMMAND_NOT_FOUND: u8 = 127;
/// Each line of the probe that finds its prerequisite missing exits with this plus its index.
const FIRST_PROBE_EXIT_CODE: usize = 10;
const MAX_PROBED_PREREQUISITES: usize = 100;
/// These change where a program or a package is found.
const SEARCH_VARIABLES: [&str; 3] = ["BASH_ENV", "PATH", "PYTHONPATH"];
/// Each function is false for what the workspace controls: an entry of `PATH` that is relative or
/// in it, and a path that may resolve into it. The probe leaves the workspace, to load none of it.
const PROBE_FUNCTIONS: &str = r#"root=$PWD
cd /
has_external_path() {
  case ":$PATH:" in *":$root"[:/]* | *:[!/]*) return 1 ;; esac
}
lacks_program() { has_external_path && ! command -v "$1"; }
lacks_pytest() {
  has_external_path &&
    ! "$1" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("pytest"))'
}
lacks_path() {
  local path=$1 is_missing=
  [ -e "$path" ] || is_missing=$2
  while [ "$path" ]; do
    if [ -L "$path" ] || [ "$path" -ef "$root" ]; then return 1; fi
    if [ -d "$path" ] && ! [ -x "$path" ]; then is_missing=1; fi
    path=${path%/*}
  done
  [ "$is_missing" ] || { [ -e "$1" ] && ! [ -r "$1" ]; }
}
"#;

/// How far the setup of a sandbox gets.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SetupStage {
    Nothing,
    Sandbox,
    Jail,
}

impl Evaluator {
    /// The strongest tier whose jail starts on an empty workspace.
    #[doc(hidden)]
    pub fn find_jail_tier(&self, allow_net: bool) -> Option<Tier> {
        let empty = tempfile::tempdir().ok()?;
        let mut request = Request::new(empty.path().canonicalize().ok()?);
        request.capabilities.allow_net = allow_net;
        let mut sandbox = self.create_probe_sandbox(&request).ok()?;
        sandbox.start_jail().ok().map(|()| sandbox.tier())
    }

    /// Turns the errors that a rollout caused into failures, and the failures that it cannot have
    /// caused into errors.
    pub(super) fn attribute_results(
        &mut self,
        gate: &Gate,
        request: &Request,
        report: &mut Report,
    ) {
        if !request.is_rollout || request.base_overlay.is_some() || request.cancel.is_cancelled() {
            return;
        }
        let list_indexes = |report: &Report, status| -> Vec<usize> {
            (0..report.checks.len()).filter(|&it| report.checks[it].status == status).collect()
        };
        let errors = list_indexes(report, Status::Error);
        if report.verdict == Verdict::Error
            && !errors.is_empty()
            && self.is_setup_broken_by_rollout(request)
        {
            for index in errors {
                let reason = report.checks[index].reason.clone().unwrap_or_default();
                report.set_check_status(index, Status::Fail, reason);
            }
            return;
        }
        for index in 0..report.services.len() {
            if matches!(report.services[index].status, Status::Fail | Status::Timeout)
                && let Some(reason) = self.find_missing_service_prerequisite(gate, request, index)
            {
                report.set_service_error(index, reason);
            }
        }
        for index in list_indexes(report, Status::Fail) {
            let Some(reason) = self.find_missing_prerequisite(gate, request, index, report) else {
                continue;
            };
            report.set_check_status(index, Status::Error, reason);
            // An optional check's error would leave its required dependents with no score.
            if !report.checks[index].required {
                continue;
            }
            for dependent in gate.build_graph().list_descendants(index) {
                if report.checks[dependent].status == Status::Fail {
                    let reason =
                        format!("it follows {}, which cannot run", report.checks[index].id);
                    report.set_check_status(dependent, Status::Error, reason);
                }
            }
        }
    }

    fn create_probe_sandbox(&self, request: &Request) -> io::Result<Sandbox> {
        let (request, _) = expand_denials(request).map_err(io::Error::other)?;
        self.host.create_sandbox(request.create_sandbox_spec(Instant::now()))
    }

    fn measure_setup(&self, request: &Request) -> SetupStage {
        match self.create_probe_sandbox(request).map(|mut sandbox| sandbox.start_jail()) {
            Err(_) => SetupStage::Nothing,
            Ok(Err(_)) => SetupStage::Sandbox,
            Ok(Ok(())) => SetupStage::Jail,
        }
    }

    /// Whether the setup gets further on the base directory, or else on an empty one.
    fn is_setup_broken_by_rollout(&self, request: &Request) -> bool {
        // A patch is written after the setup, and a failure to write it is never an error.
        if request.patched.is_some() {
            return false;
        }
        let stage = self.measure_setup(request);
        let is_further =
            |root: &Path| stage < self.measure_setup(&replace_workspace(request, root));
        match &request.base {
            _ if stage == SetupStage::Jail => false,
            Base::Directory(directory) => is_further(directory),
            _ => tempfile::tempdir()
                .is_ok_and(|empty| empty.path().canonicalize().is_ok_and(|it| is_further(&it))),
        }
    }

    /// Describes what the failed check at `index` needs, and no workspace would provide.
    fn find_missing_prerequisite(
        &mut self,
        gate: &Gate,
        request: &Request,
        index: usize,
        report: &Report,
    ) -> Option<String> {
        let (check, result) = (&gate.criteria().checks[index], &report.checks[index]);
        let has_run_tests = |result: &CheckReport| {
            result.tests.as_ref().is_some_and(|it| it.counts.passed + it.counts.failed > 0)
        };
        let source = check.run.as_ref()?;
        if result.status != Status::Fail
            || result.exit_code.is_none()
            || has_run_tests(result)
            || result.engine == Engine::Compiled && !source.contains('/')
            || SEARCH_VARIABLES.iter().any(|name| check.env.contains_key(*name))
        {
            return None;
        }
        let mut dependencies = gate.build_graph().list_ancestors(index).into_iter();
        let is_first = dependencies.all(|it| report.checks[it].engine == Engine::Compiled);
        let mut prerequisites = list_prerequisites(source);
        prerequisites.iter_mut().for_each(|it| it.is_initial &= is_first);
        let probes = (prerequisites.iter())
            .filter_map(|it| Some((it, format_condition(it, result, request)?)));
        let probes: Vec<_> = probes.take(MAX_PROBED_PREREQUISITES).collect();
        let missing = self.find_missing(&probes, request)?;
        // An earlier command may install it from the workspace's files.
        if !missing.is_initial && request.base.is_explicit() {
            let check_ids = gate.list_ids_with_dependencies(vec![index]);
            let run = BaseRun { check_ids: Some(&check_ids), ..BaseRun::default() };
            let changes = self.load_changes(request).ok()?;
            let base_results = self.run_base(gate, request, &changes, run).ok()?;
            let differs = |base: &CheckReport| {
                base.status == Status::Pass
                    || base.exit_code != result.exit_code
                    || has_run_tests(base)
            };
            if base_results.iter().any(|base| base.id == check.id && differs(base)) {
                return None;
            }
        }
        Some(describe_missing(missing))
    }

    /// Describes what the failed service at `index` needs, and would lack with any workspace.
    fn find_missing_service_prerequisite(
        &mut self,
        gate: &Gate,
        request: &Request,
        index: usize,
    ) -> Option<String> {
        let service = &gate.criteria().services[index];
        // With no jail the rollout had the whole machine, and its task may be to install the program.
        if request.capabilities.sandbox == Some(Tier::None)
            || SEARCH_VARIABLES.iter().any(|name| service.env.contains_key(*name))
        {
            return None;
        }
        let mut prerequisites = list_prerequisites(&service.run);
        let ready = service.ready.iter().flat_map(|source| list_prerequisites(source));
        prerequisites.extend(ready.map(|it| Prerequisite { is_initial: false, ..it }));
        prerequisites.retain(|it| it.is_initial || request.base.is_explicit());
        let probes = prerequisites.iter().filter_map(|it| match it.kind {
            PrerequisiteKind::Program | PrerequisiteKind::Verifier => {
                Some((it, format!("lacks_program {}", it.name)))
            }
            PrerequisiteKind::Input if it.is_initial => {
                Some((it, format!("lacks_path {} 1", it.name)))
            }
            _ => None,
        });
        let probes: Vec<_> = probes.take(MAX_PROBED_PREREQUISITES).collect();
        let missing = self.find_missing(&probes, request)?;
        // An earlier command may install it. The base has no result unless its services start.
        if !missing.is_initial {
            let changes = self.load_changes(request).ok()?;
            if !self.run_base(gate, request, &changes, BaseRun::default()).ok()?.is_empty() {
                return None;
            }
        }
        Some(describe_missing(missing))
    }

    /// The first prerequisite whose condition is true, unless the base has it.
    fn find_missing<'a>(
        &self,
        probes: &[(&'a Prerequisite, String)],
        request: &Request,
    ) -> Option<&'a Prerequisite> {
        let missing = &probes[self.run_probes(probes, request)?..][..1];
        // The rollout may have removed it, as with a virtualenv.
        if let (Base::Directory(directory), None) = (&request.base, &request.patched) {
            self.run_probes(missing, &replace_workspace(request, directory))?;
        }
        Some(missing[0].0)
    }

    /// Returns the index of the first true condition, in a sandbox where no check has run.
    fn run_probes(&self, probes: &[(&Prerequisite, String)], request: &Request) -> Option<usize> {
        if probes.is_empty() {
            return None;
        }
        let mut script = PROBE_FUNCTIONS.to_owned();
        for (index, (_, condition)) in probes.iter().enumerate() {
            script += &format!("{condition} && exit {}\n", FIRST_PROBE_EXIT_CODE + index);
        }
        let gate = Gate::from_unvalidated_command(&script, PathBuf::new());
        let request = Request { timeout: Some(PROBE_TIMEOUT), deadline: None, ..request.clone() };
        let route = Route::Wrapped(String::new());
        let spec = CheckSpec { route, ..CheckSpec::new(&gate, 0, &request, None) };
        let mut sandbox = self.create_probe_sandbox(&request).ok()?;
        let outcome = execute(&spec, &mut sandbox, &Secrets::default(), &mut |_| {});
        let Termination::Exited(code) = outcome.job.termination else { return None };
        usize::from(code).checked_sub(FIRST_PROBE_EXIT_CODE).filter(|index| *index < probes.len())
    }
}

fn describe_missing(Prerequisite { kind, name, .. }: &Prerequisite) -> String {
    match kind {
        PrerequisiteKind::Verifier | PrerequisiteKind::Program => {
            format!("it needs `{name}`, which is not on the sandbox's PATH; install it")
        }
        PrerequisiteKind::Pytest => {
            format!("it needs pytest, which `{name}` does not have; install it")
        }
        PrerequisiteKind::Input | PrerequisiteKind::Operand => format!(
            "it needs {name}, which is absent or unreadable in the sandbox; correct its permissions, or pass --mount or --allow-read"
        ),
    }
}

/// `request` for the directory `root`, without the grants of paths in its own workspace.
fn replace_workspace(request: &Request, root: &Path) -> Request {
    let mut control = Request { workspace: root.into(), ..request.clone() };
    let capabilities = &mut control.capabilities;
    for grants in [&mut capabilities.allow_read, &mut capabilities.allow_write] {
        grants.retain(|path| !path.starts_with(&request.workspace));
    }
    for path in &mut capabilities.deny_read {
        if let Ok(relative) = path.strip_prefix(&request.workspace) {
            *path = root.join(relative);
        }
    }
    if let Some(roots) = &mut capabilities.read_within
        && roots.iter().any(|it| request.workspace.starts_with(it))
    {
        roots.push(root.into());
    }
    control
}

/// A bash condition that is true if `prerequisite` is missing. Returns `None` if that would not
/// explain `result`, or if the rollout may be responsible for it.
fn format_condition(
    prerequisite: &Prerequisite,
    result: &CheckReport,
    request: &Request,
) -> Option<String> {
    let Prerequisite { kind, name, is_initial } = prerequisite;
    // With no jail the rollout had the whole machine, and its task may be to create the file.
    let is_jailed = request.capabilities.sandbox != Some(Tier::None);
    match kind {
        PrerequisiteKind::Program if !is_jailed => None,
        PrerequisiteKind::Program if !is_initial && !request.base.is_explicit() => None,
        PrerequisiteKind::Program | PrerequisiteKind::Verifier => {
            // A pipeline or a list hides the exit status.
            let may_be_hidden = *is_initial && result.command.trim().contains(['|', ';', '\n']);
            (result.engine == Engine::Wrapped
                && (result.exit_code == Some(COMMAND_NOT_FOUND) || may_be_hidden))
                .then(|| format!("lacks_program {name}"))
        }
        PrerequisiteKind::Pytest => {
            (result.exit_code == Some(1)).then(|| format!("lacks_pytest {name}"))
        }
        _ if Path::new(name).starts_with("/dev") => None,
        PrerequisiteKind::Input | PrerequisiteKind::Operand => {
            let is_hidden = result.get_certain_denial().is_some() && Path::new(name).exists();
            let must_exist =
                is_jailed && *is_initial && (*kind == PrerequisiteKind::Input || is_hidden);
            Some(format!("lacks_path {name} {}", if must_exist { "1" } else { "" }))
        }
    }
}
