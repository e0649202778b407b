//! Compares a released JSON document with the present one, which may have gained fields.

use serde_json::Value;

/// Panics unless `actual` has every field of `expected`. `pointer` locates both in the message.
pub fn assert_subset(expected: &Value, actual: &Value, pointer: &str) {
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            for (key, value) in expected {
                let pointer = format!("{pointer}/{key}");
                let actual = actual.get(key).unwrap_or_else(|| panic!("{pointer} is missing"));
                assert_subset(value, actual, &pointer);
            }
        }
        (Value::Array(expected), Value::Array(actual)) => {
            assert_eq!(expected.len(), actual.len(), "length of {pointer}");
            for (index, (expected, actual)) in expected.iter().zip(actual).enumerate() {
                assert_subset(expected, actual, &format!("{pointer}/{index}"));
            }
        }
        _ => assert_eq!(expected, actual, "value of {pointer}"),
    }
}
