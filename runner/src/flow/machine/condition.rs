//! The `condition` of a transition: `a op b`.

use std::cmp::Ordering;

use serde::Deserialize;

const OPERATORS: [(&str, &[Ordering]); 6] = [
    ("<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("==", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
];

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Condition {
    operands: [Operand; 2],
    accepted_orderings: &'static [Ordering],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    Number(i32),
    VisitCount,
    Visits,
    PollAttempts,
    PollMaxAttempts,
    Metadata(String),
}

impl Condition {
    pub fn get_operands(&self) -> &[Operand] {
        &self.operands
    }

    pub fn evaluate<E>(&self, value_of: impl Fn(&Operand) -> Result<f64, E>) -> Result<bool, E> {
        let [left, right] = &self.operands;
        let order = value_of(left)?.partial_cmp(&value_of(right)?);
        Ok(order.is_some_and(|order| self.accepted_orderings.contains(&order)))
    }
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if let [left, operator, right] = text.split_whitespace().collect::<Vec<_>>()[..]
            && let Some((_, accepted_orderings)) =
                OPERATORS.iter().find(|(known, _)| *known == operator)
        {
            return Ok(Self { operands: [left, right].map(Operand::from), accepted_orderings });
        }
        Err(format!(
            "`{text}` is not a condition; write `a op b` with spaces, such as `visitCount < visits`, \
             where op is <, <=, >, >=, == or !="
        ))
    }
}

impl From<&str> for Operand {
    fn from(word: &str) -> Self {
        match word {
            "visitCount" => Self::VisitCount,
            "visits" => Self::Visits,
            "pollAttempts" => Self::PollAttempts,
            "pollMaxAttempts" => Self::PollMaxAttempts,
            _ => word.parse().map_or_else(|_| Self::Metadata(word.to_owned()), Self::Number),
        }
    }
}
