//! MoltNet's assertions, which have JavaScript's meaning of numbers, lengths and patterns.

use regress::{Flags, Regex};
use serde_json::Value;

use crate::text::truncate_text;

type Predicate<'a> = Box<dyn Fn(&Value) -> bool + 'a>;

/// Returns the failure message if `output` violates `assertion`, a `{"path", "op", "value"}` object.
pub fn check_assertion(assertion: &Value, output: &Value) -> Option<String> {
    let get_field = |field: &str| assertion[field].as_str().unwrap_or_default();
    let (path, op, expected) = (get_field("path"), get_field("op"), assertion.get("value"));
    let expectation = expected.map_or(op.into(), |value| format!("{op} {}", truncate_text(value)));
    let Some(is_satisfied) = build_predicate(op, expected) else {
        return Some(format!("{expectation}: the assertion's value does not suit its op"));
    };
    let values = path.split('.').fold(vec![output], |values, segment| {
        values.into_iter().flat_map(|value| select_children(value, segment)).collect()
    });
    if values.is_empty() {
        return Some(format!("{}: nothing is there", truncate_text(path)));
    }
    let mismatch = values.into_iter().find(|value| !is_satisfied(value))?;
    Some(format!("{}: {} fails {expectation}", truncate_text(path), truncate_text(mismatch)))
}

fn select_children<'a>(value: &'a Value, segment: &str) -> &'a [Value] {
    let child = match value {
        Value::Array(items) if segment == "*" => return items,
        Value::Array(items) => parse_index(segment).and_then(|index| items.get(index)),
        Value::Object(fields) if segment != "*" => fields.get(segment).filter(|v| !v.is_null()),
        _ => None,
    };
    child.map_or(&[], std::slice::from_ref)
}

/// JavaScript's `Number(segment)`, where that is a whole number and not negative.
fn parse_index(segment: &str) -> Option<usize> {
    let text =
        segment.trim_matches(|c: char| c == '\u{feff}' || c.is_whitespace() && c != '\u{85}');
    let radix = match text.as_bytes() {
        [] => return Some(0),
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => {
            let number: f64 = text.parse().ok()?;
            return (number >= 0.0 && number.fract() == 0.0).then_some(number as usize);
        }
    };
    usize::from_str_radix(&text[2..], radix).ok().filter(|_| !text.contains('+'))
}

fn build_predicate<'a>(op: &str, expected: Option<&'a Value>) -> Option<Predicate<'a>> {
    Some(match (op, expected) {
        ("exists", _) => Box::new(|value| !value.is_null()),
        ("equals", Some(Value::Number(number))) => {
            Box::new(|value| value.as_f64() == number.as_f64())
        }
        ("equals", Some(scalar @ (Value::Null | Value::Bool(_) | Value::String(_)))) => {
            Box::new(move |value| value == scalar)
        }
        ("matches", Some(Value::String(pattern))) => {
            // Without the `u` flag, both pattern and text are UTF-16 code units.
            let regex =
                Regex::from_unicode(pattern.encode_utf16().map(u32::from), Flags::default());
            let regex = regex.ok().filter(|_| !has_quantified_boundary(pattern))?;
            Box::new(move |value| {
                let units = value.as_str().map(|text| text.encode_utf16().collect::<Vec<_>>());
                units.is_some_and(|units| regex.find_from_ucs2(&units, 0).next().is_some())
            })
        }
        ("in-range", Some(Value::Array(bounds))) if bounds.len() == 2 => {
            let range = bounds[0].as_f64()?..=bounds[1].as_f64()?;
            Box::new(move |value| value.as_f64().is_some_and(|number| range.contains(&number)))
        }
        ("min-length", Some(Value::Number(min_length))) => {
            let min_length = min_length.as_f64()?;
            Box::new(move |value| match value {
                Value::Array(items) => items.len() as f64 >= min_length,
                Value::String(text) => text.encode_utf16().count() as f64 >= min_length,
                _ => false,
            })
        }
        _ => return None,
    })
}

/// JavaScript rejects a pattern such as `\b+`, which regress accepts.
fn has_quantified_boundary(pattern: &str) -> bool {
    let mut rest = pattern.as_bytes();
    let mut in_class = false;
    loop {
        rest = match rest {
            [] => return false,
            [b'\\', b'b' | b'B', b'*' | b'+' | b'?', ..]
            | [b'\\', b'b' | b'B', b'{', b'0'..=b'9', ..]
                if !in_class =>
            {
                return true;
            }
            [b'\\', _, after @ ..] => after,
            [byte, after @ ..] => {
                in_class = *byte == b'[' || in_class && *byte != b']';
                after
            }
        };
    }
}
