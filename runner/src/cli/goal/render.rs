//! A goal as terminal text: its criteria and its latest evaluation.

use std::fmt::Write;

use donegate_core::report::OutputRequirement;
use donegate_core::rules::submission;
use donegate_core::support::capabilities::list_non_default_capabilities;
use donegate_core::support::text::{format_list, format_one_line};

use crate::goal::{Evaluation, Summary, format_timestamp};
use crate::render::terminal::{SUMMARY_WIDTH, TextFormat, format_duration};

impl TextFormat {
    pub fn format_summary(self, summary: &Summary) -> String {
        let goal = &summary.case.goal;
        let of =
            |limit: Option<String>| limit.map_or(String::new(), |limit| format!(" of {limit}"));
        let mut text = String::new();
        let mut add_field = |name: &str, value: &str| {
            text += &format!("  {name:<10} {}\n", format_one_line(value, 4000))
        };
        if goal.objective.chars().count() > 200 {
            add_field("objective", &goal.objective);
        }
        add_field("workspace", &goal.workspace.to_string_lossy());
        add_field("created", &format_timestamp(goal.created));
        goal.session.iter().for_each(|session| add_field("session", session));
        add_field(
            "turns",
            &format!("{}{}", goal.turns_used, of(goal.budget.turns.map(|turns| turns.to_string()))),
        );
        add_field(
            "time",
            &(format_duration(goal.time_used().as_millis() as f64)
                + &of(goal.budget.time.map(|time| time.to_string()))),
        );
        if let Some(ticket) = &summary.ticket {
            if ticket.flow.is_some() {
                add_field("state", &format!("{}, visit {}", ticket.state, ticket.visit));
            }
            if let Some(last) = &ticket.last_spawn {
                let limit = of(ticket.attempts.map(|attempts| attempts.to_string()));
                add_field(
                    "attempts",
                    &format!("{}{limit}; the last {}", ticket.used_attempts, last.exit),
                );
                add_field("log", &last.log.to_string_lossy());
            }
        }
        for capability in list_non_default_capabilities(&summary.case.terms.capabilities) {
            add_field("frozen", &capability);
        }
        let since = if goal.proof.is_some() { "the proof" } else { "the last evaluation" };
        match summary.tree_changed {
            Some(false) => add_field("tree", &format!("unchanged since {since}")),
            Some(true) if summary.changes.is_empty() => {
                add_field("tree", &format!("changed since {since}"))
            }
            Some(true) => add_field(
                "tree",
                &format!("changed since {since}: {}", format_list(&summary.changes)),
            ),
            None => {}
        }
        text += &self.format_criteria(summary);
        if let Some(evaluation) = &summary.evaluation {
            let _ = write!(
                text,
                "{}:\n{}",
                if goal.proof.is_some() { "proof" } else { "last evaluation" },
                self.format_evaluation(evaluation)
            );
        }
        text
    }

    /// Formats the goal's criteria, one per line.
    pub fn format_criteria(self, summary: &Summary) -> String {
        let gate = &summary.case.terms.gate;
        let criteria = gate.criteria();
        let mut text = "criteria:\n".to_owned();
        let mut add = |kind: &str, description: &str, required: bool| {
            let _ = writeln!(
                text,
                "  {kind:<10} {}{}",
                format_one_line(description, SUMMARY_WIDTH),
                if required { "" } else { " (not required)" }
            );
        };
        criteria.criterion.iter().for_each(|words| add("in words", words, true));
        criteria.checks.iter().for_each(|check| {
            add("check", &format!("{}: {}", check.id, check.command()), check.is_required())
        });
        criteria.outputs.iter().for_each(|output| add("output", &output.to_string_lossy(), true));
        let terms = &summary.case.terms;
        for line in terms.protection.describe(gate) {
            add("protected", &line, true);
        }
        for injection in &criteria.inject {
            add("injected", &injection.to, true);
        }
        for (id, tests) in &terms.baseline {
            add("baseline", &format!("{id}: {}", tests.counts), true);
        }
        if criteria.require_result {
            add("result", "the worker writes a result", true);
        }
        for OutputRequirement { id, kind, description, required, measurable, .. } in
            submission::list_requirements(gate)
        {
            let trust = if measurable { "" } else { " (self-reported)" };
            add(
                &kind.to_string(),
                &format!("{id}: {}{trust}", format_one_line(&description, SUMMARY_WIDTH / 2)),
                required || !measurable,
            );
        }
        if let Some(flow) = summary.ticket.as_ref().and_then(|ticket| ticket.flow.as_ref()) {
            add("flow", &flow.to_string_lossy(), true);
        } else if !criteria.is_measurable() {
            text += "  nothing is measured, so the goal will complete on the agent's word, unverified\n";
        }
        if let Some(task) = &criteria.moltnet {
            let _ = writeln!(text, "inputCid {}", format_one_line(&task.input_cid, SUMMARY_WIDTH));
        }
        if let Some(submission) = &summary.case.submission {
            let _ = writeln!(text, "outputCid {}", submission.cid());
        }
        text
    }

    pub fn format_evaluation(self, evaluation: &Evaluation) -> String {
        let note =
            if evaluation.pruned { "note: the checks' output has been pruned\n" } else { "" };
        format!("{note}{}", self.format_report(&evaluation.report))
    }
}
