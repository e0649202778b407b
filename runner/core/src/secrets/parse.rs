//! Reads the assignments of dotenv files and git configuration files.

/// Returns each name with every interpretation of its value: `cat` prints the source text, and
/// dotenv libraries, shells and git disagree about escapes and comments.
pub(super) fn parse_assignments(text: &str) -> Vec<(&str, String)> {
    let mut assignments = Vec::new();
    let mut offset = 0;
    // The lines inside a quoted value are parsed too, so that an unbalanced quote hides nothing.
    for line in text.split_inclusive('\n') {
        offset += line.len();
        // A git section header, a comment or a line of `.git-credentials` can contain a URL.
        if line.contains("://") {
            assignments.push(("", line.trim().to_owned()));
        }
        assignments.extend(parse_shell_words(line));
        let Some((left, right)) = line.split_once(['=', ':']) else { continue };
        let mut words = left.rsplit([' ', '\t', '#', ']', '\u{feff}']).filter(|w| !w.is_empty());
        let Some(name) = words.next() else { continue };
        // A commented-out assignment is often a live credential, but `# The key: ...` is prose.
        if words.next().is_some() && line[left.len()..].starts_with(':') {
            continue;
        }
        let right = right.trim_start();
        let values =
            parse_quoted(&text[offset - right.len()..offset], &text[offset - right.len()..])
                .unwrap_or_else(|| parse_unquoted(right.trim_end()));
        assignments.extend(values.into_iter().map(|value| (name, value)));
    }
    assignments
}

/// Returns the `NAME=value` words of `line` as a shell reads them: a line can have several, and a
/// value can join quoted and unquoted parts.
fn parse_shell_words(line: &str) -> Vec<(&str, String)> {
    let mut assignments = Vec::new();
    let mut rest = line;
    while let Some((left, right)) = rest.split_once('=') {
        let name = left.rsplit([' ', '\t', ';', '&', '#', '\u{feff}']).next().unwrap_or(left);
        let mut value = String::new();
        let mut quote = None;
        let mut characters = right.chars();
        while let Some(character) = characters.next() {
            match (quote, character) {
                (None, ' ' | '\t' | ';' | '\r' | '\n') => break,
                (None, '"' | '\'') => quote = Some(character),
                _ if quote == Some(character) => quote = None,
                (None | Some('"'), '\\') => value.extend(characters.next()),
                _ => value.push(character),
            }
        }
        rest = characters.as_str();
        // `NAME=two words` is one value to a dotenv library, and no assignment to a shell.
        let next_word = rest.split_whitespace().next();
        let is_complete =
            next_word.is_none_or(|word| word.contains(['=', '#', '&']) || word == "export");
        if is_complete && quote.is_none() && name.bytes().all(is_name_byte) {
            assignments.push((name, value));
        }
    }
    assignments
}

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Returns the source text and the unescaped text of the quoted value that starts `line`.
/// `rest` is `line` with all the lines after it.
fn parse_quoted(line: &str, rest: &str) -> Option<Vec<String>> {
    let quote = line.chars().next().filter(|first| "\"'`".contains(*first))?;
    let mut unescaped = String::new();
    let mut characters = rest.char_indices().skip(1);
    while let Some((index, character)) = characters.next() {
        match character {
            _ if character == quote => return Some(vec![rest[1..index].to_owned(), unescaped]),
            '\\' if quote == '"' => unescaped.push(match characters.next()?.1 {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                escaped => escaped,
            }),
            _ => unescaped.push(character),
        }
    }
    None
}

fn parse_unquoted(value: &str) -> Vec<String> {
    let value = value.trim_start_matches(['"', '\'', '`']);
    let truncate_at =
        |marker| value.split_once(marker).map_or(value, |(start, _)| start).trim_end();
    let mut values =
        vec![truncate_at(" #"), truncate_at("\t#"), truncate_at("#"), truncate_at(" ;")];
    // The whole line counts as the value only if it has no comment after white space.
    if values[0] != value || values[1] != value {
        values.retain(|candidate| *candidate != value);
    }
    values.dedup();
    values.into_iter().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_assignments_reads_common_syntax() {
        for (text, expected) in [
            ("\u{feff}KEY=value\r\n", "value"),
            ("export KEY = value # comment", "value"),
            ("KEY=val#ue", "val#ue"),
            ("KEY='a # b' # comment", "a # b"),
            ("KEY=\"a\\\"b\\nc\"", "a\"b\nc"),
            ("KEY=\"first\nsecond\"\n", "first\nsecond"),
            ("OTHER=\"unbalanced\nKEY=\"value\"", "value"),
            ("KEY=\"unbalanced\n", "unbalanced"),
            ("#KEY=value", "value"),
            ("KEY=value OTHER=1", "value"),
            ("export OTHER='a b' KEY=va\"l\"'ue'; export LAST=1", "value"),
            ("KEY: value", "value"),
            ("[section] KEY = value ; comment", "value"),
        ] {
            let assignments = parse_assignments(text);
            assert!(assignments.contains(&("KEY", expected.to_owned())), "{assignments:?}");
        }
    }
}
