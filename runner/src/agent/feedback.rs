//! Formats a hook's feedback for the agent and its notices for the user.

use std::io::Write;
use std::path::{Path, PathBuf};

use donegate_core::criteria::format_grant_flag;
use donegate_core::gate::Gate;
use donegate_core::report::{Report, Status, Violation, ViolationCode};
use donegate_core::support::text::{format_one_line, sanitize_text};
use donegate_fs::{StateDirectory, Subdirectory};
use donegate_host::Capabilities;
use indexmap::IndexSet;

use crate::goal::{Goal, GoalConfig, GoalStatus, Origin};
use crate::render::evidence::{
    format_feedback, format_full_output, format_violations, list_failed_checks,
};

/// Starts all feedback, so that the hook recognizes it when a harness resubmits it as a prompt.
pub const PREFIX: &str = "[donegate]";

/// The limit of one reply's feedback. Harnesses truncate at about 10,000 characters.
const MAX_FEEDBACK_BYTES: usize = 7900;
const MAX_EVIDENCE_BYTES: usize = 6000;
const MAX_NOTICE_BYTES: usize = 4000;

/// The refusal of one goal.
pub struct Refusal {
    pub goal: Goal,
    pub report: Report,
    /// Whether the tree and the failure are those of the previous refusal.
    pub is_repeat: bool,
    pub advice: String,
}

/// Builds one feedback for all `refusals`, which share its size limit, and saves their full output.
pub fn build_feedback(refusals: &[Refusal], state_directory: &Path) -> String {
    let advice: IndexSet<_> = refusals.iter().map(|refusal| refusal.advice.as_str()).collect();
    let mut footer = Vec::from_iter(advice).join("\n");
    footer.truncate(footer.floor_char_boundary(MAX_FEEDBACK_BYTES / 4));

    let mut text = String::new();
    for (index, Refusal { goal, report, is_repeat, .. }) in refusals.iter().enumerate() {
        let budget =
            MAX_FEEDBACK_BYTES.saturating_sub(footer.len() + text.len()) / (refusals.len() - index);
        let log = save_full_output(goal, report, state_directory)
            .map_or(String::new(), |path| format!("Full output: {}\n", path.display()));
        let mut section = format!("{PREFIX} Not done: {}\n", format_one_line(&goal.objective, 200));
        let evidence_budget = budget.saturating_sub(section.len() + log.len() + 2);
        section += &if *is_repeat {
            format!(
                "Nothing has changed since the last refusal.\n{}",
                format_violations(report, 300)
            )
        } else {
            format_feedback(report, evidence_budget.min(MAX_EVIDENCE_BYTES))
        };
        section = format!("{section}\n{log}");
        text += &section[..section.floor_char_boundary(budget.saturating_sub(1))];
        if index + 1 < refusals.len() {
            text.push('\n');
        }
    }
    text + &footer
}

/// Writes the full output to a file that the agent can read. Returns `None` on failure, which is
/// harmless because the ledger also stores the output.
pub fn save_full_output(goal: &Goal, report: &Report, state_directory: &Path) -> Option<PathBuf> {
    let state_directory = StateDirectory::new(state_directory);
    let path = state_directory.get_path(Subdirectory::OutputLogs).join(format!("{}.log", goal.id));
    state_directory
        .write_file(&path, |file| file.write_all(format_full_output(report).as_bytes()))
        .ok()
        .map(|()| path)
}

/// The notice that the agent stops while `goal` is incomplete.
pub fn format_incomplete_notice(goal: &Goal, reason: &str, report: Option<&Report>) -> String {
    let id = &goal.id;
    let first = report
        .and_then(|report| report.owed.first())
        .map_or(String::new(), |violation| format!(" Owed: {}.", format_one_line(violation, 300)));
    let resume = if goal.origin != Origin::SessionGate && goal.status != GoalStatus::Active {
        format!(", and `donegate goal resume {id}` gates the agent again")
    } else {
        String::new()
    };
    format!(
        "the goal is not complete: {reason}.{first} `donegate goal show {id}` has the details{resume}."
    )
}

/// A remedy for the failure that only the user can apply, if there is one. `granted` is what the
/// user has granted by now.
pub fn suggest_remedy(
    goal: &Goal,
    config: &GoalConfig,
    report: &Report,
    granted: &Capabilities,
) -> Option<String> {
    let amend = format!("donegate goal amend {}", goal.id);
    let find_missing =
        |granted| suggest_grant_flags(&config.gate, report, granted, &goal.workspace);
    if let Some(flags) = find_missing(granted) {
        return Some(format!(
            "A check seems to need more than the sandbox allows. To grant it, as far as the session's own sandbox allows: \
             `donegate allow {flags} && {amend}`"
        ));
    }
    if find_missing(&config.capabilities).is_some() {
        return Some(format!(
            "A check seems to need a grant that is newer than its frozen criteria. `{amend}` applies it."
        ));
    }
    if !list_requested_flags(&config.gate, report).is_empty() {
        return Some(
            "What a check seems to need is already granted, so the session's own sandbox withholds it, or the cause is another."
                .to_owned(),
        );
    }
    if let Some(denied) = list_failed_checks(report).find_map(|check| check.get_certain_denial()) {
        return Some(format!(
            "A check was denied {}. Allow that in the session's settings or `donegate allow`, and run `{amend}`.",
            denied.what
        ));
    }
    let is_removal = |violation: &Violation| violation.code == ViolationCode::TestsRemoved;
    if goal.origin != Origin::SessionGate && report.violations.iter().any(is_removal) {
        return Some(format!(
            "Tests were removed or skipped. If you meant that, `{amend} --baseline` accepts it."
        ));
    }
    has_protected_change(report).then(|| {
        format!("A protected file has changed. If you meant it to, `{amend}` accepts that.")
    })
}

pub fn has_protected_change(report: &Report) -> bool {
    report.violations.iter().any(|violation| violation.code == ViolationCode::ProtectedChanged)
}

/// The flags for what `report` lacked, except those that `granted` covers in the workspace `root`.
pub fn suggest_grant_flags(
    gate: &Gate,
    report: &Report,
    granted: &Capabilities,
    root: &Path,
) -> Option<String> {
    let mut flags = list_requested_flags(gate, report);
    flags.retain(|flag| !is_flag_granted(flag, granted, &root.join(gate.start())));
    (!flags.is_empty()).then(|| flags.join(" "))
}

/// A relative path in `flag` starts at `directory`.
fn is_flag_granted(flag: &str, granted: &Capabilities, directory: &Path) -> bool {
    let covers = |roots: &[PathBuf], path: &str| {
        let mut requested =
            Capabilities { allow_read: vec![path.into()], ..Capabilities::default() };
        requested.resolve_paths(directory);
        roots.iter().any(|root| requested.allow_read[0].starts_with(root))
    };
    let words = shlex::split(flag).unwrap_or_default();
    match *words.iter().map(String::as_str).collect::<Vec<_>>() {
        ["--allow-net"] => granted.allow_net,
        ["--allow-port", port] => port.parse().is_ok_and(|port| granted.allows_port(port)),
        ["--allow-env", name] => granted.allow_env.iter().any(|granted| granted == name),
        ["--allow-read", path] => {
            covers(&granted.allow_read, path) || covers(&granted.allow_write, path)
        }
        ["--allow-write", path] => covers(&granted.allow_write, path),
        ["--scratch", mode] => granted.scratch.is_some_and(|granted| granted.to_string() == mode),
        _ => false,
    }
}

/// The flags for the denied capabilities in `report`, and for the `needs` of checks that did not run.
fn list_requested_flags(gate: &Gate, report: &Report) -> Vec<String> {
    let mut flags = Vec::new();
    for (check, result) in gate.criteria().checks.iter().zip(&report.checks) {
        let needs =
            check.needs.iter().filter(|_| result.status == Status::Error).map(format_grant_flag);
        let required = needs.chain(result.get_certain_denial().map(|denied| denied.flag.clone()));
        flags.extend(required.filter(|flag| flag.starts_with("--")));
    }
    flags.sort();
    flags.dedup();
    flags
}

/// Escapes and truncates `text` for the user's terminal.
pub fn format_notice(text: &str) -> String {
    let text = sanitize_text(text);
    format!("donegate: {}", &text[..text.floor_char_boundary(MAX_NOTICE_BYTES)])
}
