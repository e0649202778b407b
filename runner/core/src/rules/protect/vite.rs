//! Extracts the part of a Vite configuration that can affect vitest.

use std::sync::LazyLock;

use regex::Regex;

/// Keys whose values do not select tests or change their results.
const HARMLESS_KEYS: &[&str] = &[
    "appType",
    "assetsInclude",
    "base",
    "build",
    "clearScreen",
    "css",
    "define",
    "envPrefix",
    "esbuild",
    "logLevel",
    "optimizeDeps",
    "oxc",
    "plugins",
    "preview",
    "publicDir",
    "server",
    "ssr",
    "worker",
];

/// A comment, a string, a word or one other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let strings = r#""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\.)*`"#;
    let pattern = format!(r"//.*|/\*(?s:.)*?\*/|{strings}|[0-9A-Za-z_$]+|[^ \t\r\n]");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Every token except comments, imports of packages, and the entries of `HARMLESS_KEYS`.
pub fn extract_test_settings(text: &str) -> String {
    let tokens = TOKEN.find_iter(text).map(|token| token.as_str());
    let tokens: Vec<_> =
        tokens.filter(|it| !it.starts_with("//") && !it.starts_with("/*")).collect();
    let mut extracted = String::new();
    let mut rest = &tokens[..];
    while let [token, following @ ..] = rest {
        let name = token.trim_matches(['"', '\'']);
        let is_harmless = HARMLESS_KEYS.contains(&name) && following.first() == Some(&":");
        let skipped_count = match *token {
            "import" => measure_package_import(rest),
            _ if is_harmless => measure_entry(rest),
            _ => None,
        };
        if skipped_count.is_none() && !matches!(*token, "," | ";") {
            extracted.extend([name, " "]);
        }
        rest = &rest[skipped_count.unwrap_or(1)..];
    }
    if ["export default { } ", "export default defineConfig ( { } ) "].contains(&&*extracted) {
        extracted.clear();
    }
    // An inline plugin can return a `test` block.
    extracted + &extract_test_blocks(text)
}

/// The number of tokens in the leading `import ... from "package"`.
fn measure_package_import(tokens: &[&str]) -> Option<usize> {
    let index = tokens.iter().position(|token| token.starts_with(['"', '\'', '(', '.', ';']))?;
    let is_package = tokens[index].len() > 2 && !tokens[index][1..].starts_with(['.', '/', '#']);
    (tokens[index - 1] == "from" && is_package).then_some(index + 1)
}

/// The number of tokens in the leading `key: value`.
fn measure_entry(tokens: &[&str]) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|token| {
        depth += i32::from(matches!(*token, "(" | "[" | "{"));
        depth -= i32::from(matches!(*token, ")" | "]" | "}"));
        depth < 0 || depth == 0 && matches!(*token, "," | ";")
    })
}

/// From each `test:` to the end of its value, without whitespace.
pub fn extract_test_blocks(text: &str) -> String {
    let text: String = text.chars().filter(|c| !c.is_whitespace() && !"\"'".contains(*c)).collect();
    let mut found = String::new();
    let mut rest = text.as_str();
    while let Some((before, after)) = rest.split_once("test:") {
        let mut depth = 0;
        let ends = |c| {
            depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
            depth < 0 || depth == 0 && c == ','
        };
        let (value, after) = after.split_at(after.find(ends).unwrap_or(after.len()));
        // A bundler's rule has a `test` too, which is a regular expression.
        if !before.ends_with(char::is_alphanumeric) && !value.starts_with('/') {
            found += value;
        }
        rest = after;
    }
    found
}
