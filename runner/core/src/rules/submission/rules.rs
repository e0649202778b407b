//! MoltNet's constraints on an output beyond its JSON Schema.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::diagnostic::OutputDiagnostic;
use crate::criteria::{MoltnetTask, TaskType};
use crate::support::serde_helpers::get_array_items;

/// The diagnostics for `output`, which conforms to its task type's schema.
pub(super) fn validate_task_output(task: &MoltnetTask, output: &Value) -> Vec<OutputDiagnostic> {
    let mut problems = Vec::new();
    let mut add = |pointer: &str, reason: String| {
        problems.push(OutputDiagnostic::new(format!("output/{pointer}"), reason))
    };
    let scores = get_array_items(&output["scores"]);
    match task.task_type {
        Some(TaskType::JudgePack) => validate_checklists(scores, &mut add),
        Some(TaskType::JudgeEvalAttempt) => {
            validate_checklists(scores, &mut add);
            for field in ["targetTaskId", "targetAttemptN"] {
                let actual = &output[field];
                let expected = task.input.get(field).unwrap_or(&Value::Null);
                if actual != expected
                    && (actual.as_f64().is_none() || actual.as_f64() != expected.as_f64())
                {
                    add(field, format!("must be the task's, {expected}"));
                }
            }
            let sum = compute_weighted_sum(task, scores, &mut add);
            validate_composite(output, (sum * 1000.0).round() / 1000.0, 0.001, &mut add);
        }
        Some(TaskType::PrReview) => {
            let ids: Vec<_> = task
                .success_criteria
                .get_rubric_criteria()
                .iter()
                .map(|criterion| &*criterion.id)
                .collect();
            if scores.iter().map(get_criterion_id).ne(ids.iter().copied()) {
                add(
                    "scores",
                    format!(
                        "needs one score for each criterion, in this order: {}",
                        ids.join(", ")
                    ),
                );
            } else {
                validate_composite(
                    output,
                    compute_weighted_sum(task, scores, &mut add),
                    1e-6,
                    &mut add,
                );
            }
        }
        Some(TaskType::Classify) => validate_probabilities(&output["answers"], &mut add),
        Some(producer) if producer.is_producer() => {
            validate_verification(task, &output["verification"], &mut add)
        }
        _ => {}
    }
    problems
}

fn validate_verification(task: &MoltnetTask, record: &Value, add: &mut impl FnMut(&str, String)) {
    if record.is_null() {
        return;
    }
    if record["inputCid"] != task.input_cid {
        add("verification/inputCid", format!("must be the task's, {}", task.input_cid));
    }
    if record["passed"]
        == get_array_items(&record["results"]).iter().any(|result| result["status"] == "fail")
    {
        add("verification/passed", "must be true exactly when no result is `fail`".into());
    }
}

fn validate_probabilities(answers: &Value, add: &mut impl FnMut(&str, String)) {
    for (name, answer) in answers.as_object().into_iter().flatten() {
        if let Some(probabilities) = answer["probabilities"].as_object() {
            let sum: f64 = probabilities.values().filter_map(Value::as_f64).sum();
            if (sum - 1.0).abs() > 0.001 {
                add(&format!("answers/{name}/probabilities"), format!("add up to {sum}, not 1"));
            }
        }
    }
}

fn validate_checklists(scores: &[Value], add: &mut impl FnMut(&str, String)) {
    for (index, score) in
        scores.iter().enumerate().filter(|(_, score)| score["assertions"].is_array())
    {
        let all_pass = get_array_items(&score["assertions"])
            .iter()
            .all(|assertion| assertion["passed"] == true);
        if score["score"].as_f64() != Some(all_pass.into()) {
            let reason = if all_pass {
                "must be 1, as all its assertions pass"
            } else {
                "must be 0, as an assertion fails"
            };
            add(&format!("scores/{index}/score"), reason.into());
        }
    }
}

fn compute_weighted_sum(
    task: &MoltnetTask,
    scores: &[Value],
    add: &mut impl FnMut(&str, String),
) -> f64 {
    let rubric = task.success_criteria.get_rubric_criteria().iter();
    let weights: HashMap<_, _> =
        rubric.map(|criterion| (&*criterion.id, criterion.weight)).collect();
    let mut seen = HashSet::new();
    let mut sum = 0.0;
    for (index, score) in scores.iter().enumerate() {
        let id = get_criterion_id(score);
        match weights.get(id) {
            Some(weight) if seen.insert(id) => {
                sum += weight * score["score"].as_f64().unwrap_or_default()
            }
            Some(_) => add(&format!("scores/{index}/criterionId"), "is scored twice".into()),
            None => add(&format!("scores/{index}/criterionId"), "is not in the rubric".into()),
        }
    }
    sum
}

fn validate_composite(
    output: &Value,
    expected: f64,
    tolerance: f64,
    add: &mut impl FnMut(&str, String),
) {
    if output["composite"].as_f64().is_none_or(|actual| (actual - expected).abs() > tolerance) {
        add("composite", format!("must be the sum of weight times score, {expected}"));
    }
}

fn get_criterion_id(score: &Value) -> &str {
    score["criterionId"].as_str().unwrap_or_default()
}
