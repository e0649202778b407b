//! The names that a check's command and output contain.
//!
//! Tools probe many optional paths, so most denied operations are harmless. A mention marks the
//! one that mattered. The wording around a name is never inspected.

use std::collections::BTreeSet;
use std::path::Path;

const QUOTES: [char; 5] = ['\'', '"', '`', '‘', '’'];

pub struct Mentions(pub String);

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

impl Mentions {
    /// Whether `name` occurs, and not as part of a longer name.
    pub fn contains_name(&self, name: &str) -> bool {
        let is_delimited = |start: usize| {
            let (before, after) = (&self.0[..start], &self.0[start + name.len()..]);
            (!name.starts_with(is_name_character) || !before.ends_with(is_name_character))
                && !after.strip_prefix('.').unwrap_or(after).starts_with(is_name_character)
        };
        !name.is_empty() && self.0.match_indices(name).any(|(start, _)| is_delimited(start))
    }

    pub fn contains_file_name(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.contains_name(&name.to_string_lossy()))
    }

    /// Whether `path` occurs in full, relative to the home directory, or as `../` and its part
    /// below the ancestor that it shares with `workspace`.
    pub fn contains_path(&self, path: &Path, workspace: &Path) -> bool {
        let home = std::env::home_dir();
        let from_home = home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        let from_ancestor = workspace.ancestors().find_map(|parent| path.strip_prefix(parent).ok());
        let spellings =
            [("", Some(path)), ("~/", from_home), ("HOME/", from_home), ("../", from_ancestor)];
        spellings.into_iter().any(|(prefix, rest)| {
            rest.is_some_and(|rest| self.contains_name(&format!("{prefix}{}", rest.display())))
        })
    }

    /// The first component of each quoted name, such as `yaml` for `'yaml.parser'`.
    pub fn list_quoted_names(&self) -> BTreeSet<&str> {
        let spans = self.0.split(QUOTES).skip(1).filter(|span| !span.contains(char::is_whitespace));
        let names = spans.filter_map(|span| span.split(['.', '/']).next());
        names.filter(|name| !name.is_empty()).collect()
    }

    pub fn list_identifiers(&self) -> impl Iterator<Item = &str> {
        self.0.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contains_path_accepts_only_whole_spellings() {
        let cases = [
            ("cat: /srv/data/input: absent", true),
            ("cannot read ../data/input.", true),
            ("/scratch/m/srv/data/input", true),
            ("/srv/data/input.csv", false),
            ("/srv/data/input-2", false),
            ("tests/data/input", false),
        ];
        for (text, expected) in cases {
            let is_mentioned = Mentions(text.into())
                .contains_path(Path::new("/srv/data/input"), Path::new("/srv/project"));
            assert_eq!(is_mentioned, expected, "{text}");
        }
    }
}
