//! Human-readable durations.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// Prevents overflow when a limit is added to an `Instant`.
pub const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

/// A positive duration: `500ms`, `1m 30s`, or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeLimit(
    /// The duration.
    pub Duration,
);

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not a time limit; write one above zero and up to a year, such as \"30s\" or \"5m\""
)]
/// The error of parsing a [`TimeLimit`].
pub struct ParseTimeLimitError(String);

impl FromStr for TimeLimit {
    type Err = ParseTimeLimitError;

    fn from_str(text: &str) -> Result<Self, ParseTimeLimitError> {
        parse_duration(text)
            .filter(|duration| !duration.is_zero() && *duration <= MAX_DURATION)
            .map(Self)
            .ok_or_else(|| ParseTimeLimitError(text.to_owned()))
    }
}

/// Parses a number of seconds, or terms with units such as `1m 30s`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    // humantime reads `5M` as five months, and panics on some sums that overflow.
    let characters: Vec<char> =
        text.to_lowercase().chars().filter(|c| !c.is_whitespace()).collect();
    characters
        .chunk_by(|left, right| !(left.is_alphabetic() && right.is_ascii_digit()))
        .map(|term| humantime::parse_duration(&String::from_iter(term)).ok())
        .reduce(|sum, term| sum?.checked_add(term?))?
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Serialize for TimeLimit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for TimeLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

impl JsonSchema for TimeLimit {
    fn schema_name() -> Cow<'static, str> {
        "TimeLimit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"], "examples": ["30s", "5m", 90]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_accepts_units_and_bare_seconds() {
        for (text, millis) in [("5m", 300_000), ("5M", 300_000), ("0.5", 500), ("1m 1.5s", 61_500)]
        {
            let limit: TimeLimit = text.parse().unwrap();
            assert_eq!(limit.0.as_millis(), millis, "{text}");
            assert_eq!(limit.to_string().parse::<TimeLimit>().unwrap(), limit);
        }
    }

    #[test]
    fn parse_rejects_zero_negative_and_excessive_values() {
        for text in ["", "0", "0s", "-1", "soon", "nan", "inf", "1e30", "9999years"] {
            assert!(text.parse::<TimeLimit>().is_err(), "{text}");
        }
    }
}
