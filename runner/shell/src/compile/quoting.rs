//! Finds where command substitutions begin and end in the text of a word.

/// The body of the substitution whose `$(` comes just before `text`.
pub fn find_substitution_body(text: &str) -> Option<&str> {
    let bytes = text.as_bytes();
    let mut closers = vec![b')'];
    let mut offset = 0;
    while let Some(&closer) = closers.last() {
        match (*bytes.get(offset)?, closer) {
            (byte, _) if byte == closer => {
                closers.pop();
            }
            (_, b'\'') => {}
            (b'\\', _) => offset += 1,
            (b'$', _) if bytes.get(offset + 1) == Some(&b'(') => {
                closers.push(b')');
                offset += 1;
            }
            // These have quoting rules of their own.
            (b'$', b')') if bytes.get(offset + 1) == Some(&b'\'') => return None,
            (b'$', _) if is_operator_expansion(&text[offset..]) => return None,
            (b'`', _) => return None,
            (b'(', b')') => closers.push(b')'),
            (quote @ (b'\'' | b'"'), b')') => closers.push(quote),
            _ => {}
        }
        offset += 1;
    }
    Some(&text[..offset - 1])
}

/// Whether `text` starts with a `${...}` that contains more than a name.
fn is_operator_expansion(text: &str) -> bool {
    text.strip_prefix("${").is_some_and(|inner| {
        let rest = inner.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        !rest.starts_with('}')
    })
}

/// The bodies of a word's outermost substitutions, as far as its quoting is plain.
pub fn list_substitutions(word: &str) -> Vec<&str> {
    let mut bodies = Vec::new();
    let mut quote = None;
    let mut offset = 0;
    while let Some(&byte) = word.as_bytes().get(offset) {
        match (byte, quote) {
            _ if Some(byte) == quote => quote = None,
            (_, Some(b'\'')) => {}
            (b'\\', _) => offset += 1,
            (b'\'' | b'"', None) => quote = Some(byte),
            (b'`', _) => break,
            (b'$', _) => {
                let rest = &word[offset..];
                if is_operator_expansion(rest) || rest.starts_with("$'") || rest.starts_with("$((")
                {
                    break;
                }
                if let Some(rest) = rest.strip_prefix("$(") {
                    let Some(body) = find_substitution_body(rest) else {
                        break;
                    };
                    bodies.push(body);
                    offset += body.len() + 2;
                }
            }
            _ => {}
        }
        offset += 1;
    }
    bodies
}
