//! Expands `$NAME`, `${NAME}` and `${NAME:-default}`, as shells and dotenv libraries do.

use std::collections::HashMap;

use super::parse::is_name_byte;

/// Values that refer to each other can grow exponentially.
const MAX_EXPANDED_BYTES: usize = 4 << 20;
const MAX_NESTING_DEPTH: usize = 8;

/// Returns the expansions of the `assignments` that have references. A default is also returned
/// alone, since the process that reads the file may not have the variable.
pub(super) fn expand_references(assignments: &[(String, String)]) -> Vec<(String, String)> {
    let mut expander = Expander { remaining_bytes: MAX_EXPANDED_BYTES, ..Expander::default() };
    let mut expanded = Vec::new();
    // The second pass resolves references to a file that is read later.
    for (name, value) in assignments.iter().chain(assignments) {
        let mut result = value.clone();
        if value.contains('$') {
            result = expander.expand_text(value, 0);
            let values = expander.defaults.drain(..).chain([result.clone()]);
            expanded.extend(values.map(|value| (name.clone(), value)));
        }
        expander.variables.insert(name, result);
    }
    expanded
}

#[derive(Default)]
struct Expander<'a> {
    variables: HashMap<&'a str, String>,
    defaults: Vec<String>,
    remaining_bytes: usize,
}

impl Expander<'_> {
    /// A reference to an unknown variable stays as it is written.
    fn expand_text(&mut self, text: &str, depth: usize) -> String {
        let mut result = String::new();
        let mut rest = text;
        while let Some(start) = rest.find('$').filter(|_| depth < MAX_NESTING_DEPTH) {
            result.push_str(&rest[..start]);
            let Some((name, default, length)) = parse_reference(&rest[start..]) else {
                return result + &rest[start..];
            };
            let default = default.map(|default| self.expand_text(default, depth + 1));
            let known =
                self.variables.get(name).filter(|value| !name.is_empty() && !value.is_empty());
            match known.or(default.as_ref()).filter(|value| value.len() <= self.remaining_bytes) {
                Some(value) => {
                    self.remaining_bytes -= value.len();
                    result.push_str(value);
                }
                None => result.push_str(&rest[start..start + length]),
            }
            self.defaults.extend(default.filter(|_| length == text.len()));
            rest = &rest[start + length..];
        }
        result + rest
    }
}

/// Returns the name, the default and the byte length of the reference that starts `text`, or
/// `None` if its brace is not closed.
fn parse_reference(text: &str) -> Option<(&str, Option<&str>, usize)> {
    let measure_name = |text: &str| text.bytes().take_while(|&byte| is_name_byte(byte)).count();
    let Some(body) = text.strip_prefix("${") else {
        let length = 1 + measure_name(&text[1..]);
        return Some((&text[1..length], None, length));
    };
    let mut depth = 1;
    let end = body.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })?;
    let (name, operation) = body[..end].split_at(measure_name(body));
    Some((name, operation.trim_start_matches(':').strip_prefix(['-', '=']), end + "${}".len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expand_references_of_doubling_values_stays_within_the_limit() {
        let mut assignments = vec![("A".to_owned(), "seed".to_owned())];
        assignments.resize(25, ("A".to_owned(), "$A${A}".to_owned()));
        let total: usize =
            expand_references(&assignments).iter().map(|(_, value)| value.len()).sum();
        assert!((MAX_EXPANDED_BYTES / 2..2 * MAX_EXPANDED_BYTES).contains(&total), "{total}");
    }
}
