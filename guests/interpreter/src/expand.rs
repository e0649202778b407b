//! Word expansion: variables, command substitution, field splitting and pathname expansion.

use std::cell::RefCell;
use std::rc::Rc;

use donegate_abi::files::Kind;
use donegate_plan::{Piece, Word};

use crate::glob::Glob;
use crate::state::{ShellState, join};
use crate::stop::{ShellResult, catch_exit, reject_if, unsupported};
use crate::streams::{MAX_BUFFERED_BYTES, Sink, Streams};

/// Below Linux's limits of 128 KiB per argument, and 2 MiB in total with pointers.
const MAX_ARGUMENT_BYTES: usize = 100_000;
const MAX_ARGV_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Field {
    text: String,
    /// `text` with each quoted glob metacharacter escaped.
    pattern: String,
    has_wildcard: bool,
    exists: bool,
}

impl Field {
    fn push(&mut self, character: char, quoted: bool) {
        if quoted && "\\*?[]!^-".contains(character) {
            self.pattern.push('\\');
        }
        self.pattern.push(character);
        self.text.push(character);
        self.has_wildcard |= !quoted && matches!(character, '*' | '?' | '[');
        self.exists = true;
    }
}

impl ShellState<'_> {
    pub async fn expand_words(
        &mut self,
        words: &[Word],
        streams: &Streams,
    ) -> ShellResult<Vec<String>> {
        let mut fields = Vec::new();
        let mut total_bytes = 0;
        for word in words {
            let start = fields.len();
            let mut field = Field::default();
            let mut has_backslash = false;
            for part in word {
                let value = self.expand_part(&part.piece, streams).await?;
                reject_if(value.len() > MAX_ARGV_BYTES, "$", "exceeds the argument size limit")?;
                field.exists |= part.quoted;
                has_backslash |= !part.quoted && value.contains('\\');
                for character in value.chars() {
                    if !part.quoted && matches!(character, ' ' | '\t' | '\n') {
                        fields
                            .extend(self.expand_field(std::mem::take(&mut field), has_backslash)?);
                    } else {
                        field.push(character, part.quoted);
                    }
                }
            }
            fields.extend(self.expand_field(field, has_backslash)?);
            for field in &fields[start..] {
                total_bytes += field.len() + 9;
                let is_too_long = field.len() > MAX_ARGUMENT_BYTES || total_bytes > MAX_ARGV_BYTES;
                reject_if(is_too_long, "$", "exceeds the argument size limit")?;
            }
        }
        Ok(fields)
    }

    /// Expands an assignment's `word`. Command substitutions store their exit status in `status`.
    pub async fn expand_assignment(
        &mut self,
        word: &Word,
        streams: &Streams,
        status: &mut u8,
    ) -> ShellResult<String> {
        let mut text = String::new();
        for part in word {
            text += &self.expand_part(&part.piece, streams).await?;
            if matches!(part.piece, Piece::Output(_)) {
                *status = self.status;
            }
            reject_if(text.len() > MAX_BUFFERED_BYTES, "=", "exceeds the buffer size limit")?;
        }
        Ok(text)
    }

    async fn expand_part(&mut self, piece: &Piece, streams: &Streams) -> ShellResult<String> {
        match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Status => Ok(self.status.to_string()),
            Piece::Variable(name) if name == "PWD" && self.cwd.starts_with('/') => {
                Ok(self.cwd.clone())
            }
            Piece::Variable(name) => match self.get_variable(name) {
                Some(value) if name != "PWD" => Ok(value.to_owned()),
                None if !self.nounset && name != "PWD" => Ok(String::new()),
                _ => Err(unsupported(name, "has no known value")),
            },
            Piece::Output(list) => {
                let captured = Rc::new(RefCell::new(Vec::new()));
                let streams = Streams { out: Sink::Capture(captured.clone()), ..streams.clone() };
                let mut subshell = ShellState { errexit: false, ..self.clone() };
                self.status = catch_exit(subshell.run_list(list, &streams).await)?;
                match String::from_utf8(captured.take()) {
                    Ok(text) if !text.contains('\0') => Ok(text.trim_end_matches('\n').to_owned()),
                    _ => Err(unsupported("$(", "outputs NUL or invalid UTF-8")),
                }
            }
        }
    }

    /// Applies pathname expansion. `has_backslash`: the word contains an unquoted backslash.
    fn expand_field(&self, field: Field, has_backslash: bool) -> ShellResult<Vec<String>> {
        let mut paths = Vec::new();
        if field.has_wildcard {
            reject_if(
                has_backslash,
                &field.text,
                "is a pattern that bash versions parse differently",
            )?;
            paths = self.expand_glob(&field.pattern)?;
            self.locale.sort(&mut paths)?;
        }
        Ok(if paths.is_empty() && field.exists { vec![field.text] } else { paths })
    }

    fn expand_glob(&self, pattern: &str) -> ShellResult<Vec<String>> {
        let root = if pattern.starts_with('/') { "/" } else { "" };
        let mut paths = vec![root.to_owned()];
        let mut has_wildcard = false;
        let mut is_known_to_exist = true;
        for component in pattern[root.len()..].split('/') {
            let glob = Glob::parse(component)?;
            if let Some(name) = glob.to_literal() {
                let is_unsupported = name.is_empty() && (pattern.contains("//") || !has_wildcard);
                reject_if(is_unsupported, pattern, "is a pattern with an empty component")?;
                paths.iter_mut().for_each(|path| *path = join(path, &name));
                is_known_to_exist = false;
                continue;
            }
            let includes_hidden = component.starts_with('.');
            let is_unsupported = includes_hidden
                && (glob.matches(".", self.locale)? || glob.matches("..", self.locale)?);
            reject_if(is_unsupported, component, "matches `..` in some versions of bash")?;
            let mut matched = Vec::new();
            for directory in &paths {
                let search_path = if directory.is_empty() { "." } else { directory };
                if self.get_kind(search_path, true)? != Some(Kind::Directory) {
                    continue;
                }
                reject_if(matched.len() > MAX_ARGV_BYTES / 8, pattern, "matches too many paths")?;
                for entry in self.list_entries(search_path)? {
                    if (includes_hidden || !entry.name.starts_with('.'))
                        && glob.matches(&entry.name, self.locale)?
                    {
                        matched.push(join(directory, &entry.name));
                    }
                }
            }
            paths = matched;
            has_wildcard = true;
            is_known_to_exist = true;
        }
        let mut existing = Vec::new();
        for path in paths.into_iter().filter(|_| has_wildcard) {
            if is_known_to_exist || self.stat(&path, false)?.is_ok() {
                existing.push(path);
            }
        }
        Ok(existing)
    }
}
