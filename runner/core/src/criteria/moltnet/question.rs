//! The questions of a `classify` task.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Question {
    /// `criteria` maps each label to its meaning.
    Choice { instructions: String, criteria: BTreeMap<String, String> },
    /// `criteria` lists the levels, lowest first.
    Score { instructions: String, criteria: Vec<String> },
    /// `criteria` has the meanings of `true` and `false`.
    Bool { instructions: String, criteria: BTreeMap<String, String> },
}

impl Question {
    /// Returns the reason why MoltNet would reject this question.
    pub fn find_error(&self) -> Option<&'static str> {
        let (Self::Choice { instructions, .. }
        | Self::Score { instructions, .. }
        | Self::Bool { instructions, .. }) = self;
        match self {
            _ if instructions.is_empty() => Some("`instructions` must not be empty"),
            Self::Choice { criteria, .. } if criteria.len() < 2 => {
                Some("`criteria` needs at least two labels")
            }
            Self::Score { criteria, .. } if criteria.len() < 2 => {
                Some("`criteria` needs at least two levels")
            }
            Self::Bool { criteria, .. } if criteria.keys().ne(["false", "true"]) => {
                Some("`criteria` needs exactly the keys `true` and `false`")
            }
            _ => None,
        }
    }
}

/// The named questions in `input`, which were validated when the task was loaded.
pub(super) fn list_questions(
    input: &Map<String, Value>,
) -> impl Iterator<Item = (&String, Question)> {
    let questions = input.get("questions").and_then(Value::as_object).into_iter().flatten();
    questions.filter_map(|(name, question)| Some((name, Question::deserialize(question).ok()?)))
}
