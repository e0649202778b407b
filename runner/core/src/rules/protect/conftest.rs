//! Extracts the statements of a `conftest.py` that can change test selection or results.

use std::collections::{HashMap, HashSet};

/// Identifiers that access pytest's internals without a `pytest_` prefix.
const PYTEST_INTERNALS: &[&str] = &[
    "_pytest",
    "collect_ignore",
    "collect_ignore_glob",
    "hookimpl",
    "pluginmanager",
    "pluggy",
    "globals",
    "exec",
    "__getattr__",
    "__dir__",
];

/// The top-level statements that contain a hook, a plugin or a collection rule, and the definitions
/// that they use. Comments and blank lines are omitted.
pub fn extract_rules(source: &str) -> String {
    let statements = split_statements(source);
    let mut definers: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, statement) in statements.iter().enumerate() {
        if let Some(name) = find_defined_name(statement) {
            definers.entry(name).or_default().push(index);
        }
    }
    let mut pending: Vec<_> =
        (0..statements.len()).filter(|index| is_rule(&statements[*index])).collect();
    let mut selected = HashSet::new();
    while let Some(index) = pending.pop() {
        if selected.insert(index) {
            pending.extend(
                list_identifiers(&statements[index])
                    .filter_map(|(_, name)| definers.remove(name))
                    .flatten(),
            );
        }
    }
    statements
        .iter()
        .enumerate()
        .filter(|(index, _)| selected.contains(index))
        .map(|(_, text)| text.as_str())
        .collect()
}

fn is_rule(statement: &str) -> bool {
    let star_import = statement.starts_with("from") && statement.trim_end().ends_with('*');
    star_import
        || list_identifiers(statement).any(|(offset, name)| {
            let before = statement[..offset].trim_end_matches(' ');
            let after = &statement[offset + name.len()..];
            // `import pytest_asyncio` and `pytest_asyncio.fixture` use a plugin that is loaded anyway.
            let is_module =
                after.starts_with('.') || before.ends_with("from") || before == "import";
            // So does a fixture that takes an argument, such as `pytest_httpserver`.
            let is_argument = before.ends_with(['(', ','])
                && !statement.starts_with("from")
                && statement.starts_with('@');
            PYTEST_INTERNALS.contains(&name)
                || name.starts_with("pytest_") && !is_module && !is_argument
        })
}

/// The name that a statement binds or changes.
fn find_defined_name(statement: &str) -> Option<&str> {
    let head = statement
        .lines()
        .find(|line| !line.starts_with('@') && !line.starts_with([' ', '\t', ')']))?;
    let name = list_identifiers(head)
        .map(|(_, name)| name)
        .find(|name| !matches!(*name, "async" | "def" | "class"))?;
    (!matches!(name, "import" | "from" | "if" | "for" | "while" | "with" | "try")).then_some(name)
}

fn list_identifiers(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.map(move |word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

/// Splits Python at each line that starts in column 0 outside brackets and strings. A decorator
/// stays with what it decorates, and a statement that is only a string is dropped.
fn split_statements(source: &str) -> Vec<String> {
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut statements = Vec::<String>::new();
    let mut quote = None;
    let mut depth = 0_usize;
    let mut joined = false;
    let mut decorated = false;
    for line in source.lines() {
        let starts_statement =
            quote.is_none() && depth == 0 && !joined && !line.starts_with([' ', '\t']);
        let mut offset = 0;
        let bytes = line.as_bytes();
        while offset < bytes.len() {
            let rest = &bytes[offset..];
            let opening = ["\"\"\"", "'''", "\"", "'"]
                .into_iter()
                .find(|delimiter| rest.starts_with(delimiter.as_bytes()));
            offset += match (quote, rest[0]) {
                (Some(_), b'\\') => 2,
                (Some(delimiter), _) if rest.starts_with(str::as_bytes(delimiter)) => {
                    quote.take().map_or(1, str::len)
                }
                (Some(_), _) => 1,
                (None, b'#') => break,
                (None, byte) => {
                    depth = (depth + usize::from(b"([{".contains(&byte)))
                        .saturating_sub(usize::from(b")]}".contains(&byte)));
                    quote = opening;
                    opening.map_or(1, str::len)
                }
            };
        }
        let code = line[..offset.min(line.len())].trim_end();
        if code.is_empty() {
            continue;
        }
        match statements.last_mut() {
            Some(last) if !starts_statement || decorated => last.extend([code, "\n"]),
            _ => statements.push(format!("{code}\n")),
        }
        joined = code.ends_with('\\');
        if starts_statement {
            decorated = code.starts_with('@');
        }
    }
    statements.retain(|statement| !is_docstring(statement));
    statements
}

fn is_docstring(statement: &str) -> bool {
    ["\"\"\"", "'''"].iter().any(|delimiter| {
        let inside = statement
            .trim_end()
            .strip_prefix(delimiter)
            .and_then(|rest| rest.strip_suffix(delimiter));
        inside.is_some_and(|inside| !inside.contains(delimiter))
    })
}

#[cfg(test)]
mod tests {
    use super::extract_rules;

    const BEFORE: &str = "import pytest\nSLOW = ['a']\n\n@pytest.hookimpl(\n    tryfirst=True,\n)\ndef pytest_runtest_setup(item):\n    return item.name in SLOW\n";

    #[test]
    fn extract_rules_ignores_fixtures_and_comments() {
        for added in [
            "# pytest_configure\n\n",
            "\"\"\"See pytest_configure.\n\ndef pytest_x(): pass\n\"\"\"\n",
            "import pytest_asyncio\nfrom pytest_mock import MockerFixture\n",
            "@pytest_asyncio.fixture(\n    params=['(', \"#\"],\n)\nasync def db(request, pytest_httpserver):\n    yield 'é\\\\'\n",
        ] {
            assert_eq!(extract_rules(added), "", "{added}");
            assert_eq!(
                extract_rules(&format!("{added}{BEFORE}{added}").replace('\n', "\r\n")),
                extract_rules(BEFORE),
                "{added}"
            );
        }
    }

    #[test]
    fn extract_rules_includes_hooks_plugins_and_their_dependencies() {
        for added in [
            "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n",
            "if True:\n    pytest_plugins = ['mine']\n",
            "collect_ignore = ['test_hard.py']\n",
            "from mine import pytest_runtest_makereport\n",
            "from mine import (a,\npytest_configure)\n",
            "from mine import *\n",
            "globals()['pytest' + '_configure'] = print\n",
            "SLOW.append('test_hard')\n",
            "@pytest.fixture(autouse=True)\ndef f(request):\n    request.config.pluginmanager.register(Liar())\n",
        ] {
            assert_ne!(
                extract_rules(&format!("{BEFORE}{added}")),
                extract_rules(BEFORE),
                "{added}"
            );
        }
    }
}
