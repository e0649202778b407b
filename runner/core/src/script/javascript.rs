//! Finds what JavaScript imports, and whether it writes files, from its text alone.
//!
//! Comments and strings are not excluded. A surplus match only freezes a file or starts the jail,
//! and the guest refuses whatever was missed.

use std::io;
use std::path::Path;

use super::collector::Collector;
use super::find_word;

/// The same list is in `guests/javascript/lib/modules.js`.
const SUFFIXES: [&str; 5] = ["", ".js", ".json", "/index.js", "/index.json"];
const EXTENSIONS: [&str; 4] = [".js", ".mjs", ".cjs", ".json"];
const WRITE_FUNCTIONS: [&str; 9] =
    ["appendFile", "copyFile", "mkdir", "mkdtemp", "rename", "rm", "rmdir", "unlink", "writeFile"];

pub(super) fn collect_imports(collector: &mut Collector<'_>) -> io::Result<()> {
    while let Some(importer) = collector.unscanned.pop() {
        if importer.ends_with(".json") {
            continue;
        }
        let directory = Path::new(&importer).parent().unwrap_or(Path::new(""));
        for specifier in list_specifiers(&collector.script.files[&importer]) {
            for suffix in SUFFIXES {
                let name = format!("{specifier}{suffix}");
                if EXTENSIONS.iter().any(|extension| name.ends_with(extension))
                    && collector.add_local_file(&directory.join(name))?
                {
                    break;
                }
            }
        }
    }
    Ok(())
}

pub(super) fn may_write(text: &str) -> bool {
    let has_word = |word: &str| find_word(text, word).next().is_some();
    WRITE_FUNCTIONS.iter().any(|name| has_word(name) || has_word(&format!("{name}Sync")))
}

/// The relative paths that are string literals after `from`, `import` or `require`.
fn list_specifiers(text: &str) -> Vec<String> {
    let rests = ["from", "import", "require"].into_iter().flat_map(|word| find_word(text, word));
    let literals = rests.filter_map(|rest| {
        let rest = skip_trivia(rest);
        let rest = rest.strip_prefix('(').map_or(rest, skip_trivia);
        let quote = rest.chars().next().filter(|character| "'\"`".contains(*character))?;
        rest[1..].split([quote, '\n']).next()
    });
    let is_relative = |literal: &&str| matches!(literal.split('/').next(), Some("." | ".."));
    literals.filter(is_relative).map(str::to_owned).collect()
}

/// Skips whitespace and comments.
fn skip_trivia(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let end = match text.get(..2) {
            Some("/*") => "*/",
            Some("//") => "\n",
            _ => return text,
        };
        text = text[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn list_specifiers_finds_each_relative_literal() {
        let text = "import a from'./a.js'; export * from \"../b\"; import './c.mjs';
            await import(/* why */ `./d.js`); require (\n// why\n '.'); require('fs');
            require(name); prerequire('./e'); import x from '.hidden'";
        assert_eq!(list_specifiers(text), ["./a.js", "../b", "./c.mjs", "./d.js", "."]);
    }

    #[test]
    fn may_write_matches_whole_function_names() {
        assert!(may_write("fs.writeFileSync(a, b)") && may_write("import { rm } from 'x'"));
        assert!(!may_write("format(renamed)"));
    }
}
