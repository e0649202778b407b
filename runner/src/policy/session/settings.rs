//! Reads a harness's settings files, from disk or from a snapshot.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use donegate_core::support::document::{Document, Format, MAX_BYTES, read_at_most};
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::input_file;
use donegate_core::support::path_pattern::Pattern;
use donegate_core::support::workspace::Workspace;
use jsonc_parser::ParseOptions;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The syntax that the harnesses accept. The parser's default is more permissive.
pub const JSON_WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub const CLAUDE_SHARED: &str = ".claude/settings.json";
pub const CLAUDE_LOCAL: &str = ".claude/settings.local.json";
pub const CODEX: &str = ".codex/config.toml";
pub const CURSOR: &str = ".cursor/sandbox.json";
pub const CURSOR_IGNORE: &str = ".cursorignore";
pub const GEMINI: &str = ".gemini/settings.json";
pub const GEMINI_IGNORE: &str = ".geminiignore";

/// A copy of a workspace's settings files, which its agent can rewrite.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot(BTreeMap<PathBuf, String>);

impl Snapshot {
    pub fn take(workspace: &Workspace) -> Result<Self> {
        let mut files = BTreeMap::new();
        for directory in list_settings_directories(workspace) {
            for name in
                [CLAUDE_SHARED, CLAUDE_LOCAL, CODEX, CURSOR, CURSOR_IGNORE, GEMINI, GEMINI_IGNORE]
            {
                let path = directory.join(name);
                files.extend(
                    read_text(&path)?.map(|text| (workspace.relative(&path).to_owned(), text)),
                );
            }
        }
        Ok(Self(files))
    }
}

pub struct Settings<'a> {
    pub workspace: &'a Workspace,
    snapshot: Option<&'a Snapshot>,
}

impl<'a> Settings<'a> {
    pub fn current(workspace: &'a Workspace) -> Self {
        Self { workspace, snapshot: None }
    }

    pub fn from_snapshot(snapshot: &'a Snapshot, workspace: &'a Workspace) -> Self {
        Self { workspace, snapshot: Some(snapshot) }
    }

    /// The directories that can contain a project's settings, nearest first.
    pub fn list_settings_directories(&self) -> impl Iterator<Item = &'a Path> + use<'a> {
        list_settings_directories(self.workspace)
    }

    /// The text of one of the project's files, empty if there is none.
    fn read_project_text(&self, path: &Path) -> Result<String> {
        let text = match self.snapshot {
            Some(Snapshot(files)) => files.get(self.workspace.relative(path)).cloned(),
            None => read_text(path)?,
        };
        Ok(text.unwrap_or_default())
    }

    /// The patterns of the ignore file `name` in `directory`. A negation grants nothing.
    pub fn read_ignore_file(&self, directory: &Path, name: &str) -> Result<Vec<Pattern>> {
        let text = self.read_project_text(&directory.join(name))?;
        let lines = text.lines().map(str::trim);
        let rules = lines.filter(|line| !line.is_empty() && !line.starts_with(['#', '!']));
        Ok(rules.map(|line| Pattern::from_gitignore(line, directory)).collect())
    }

    pub fn read_project_file(&self, path: &Path) -> Result<Value> {
        parse(path, &self.read_project_text(path)?)
    }
}

/// A settings file in TOML or in JSON with comments; null or empty if there is none.
pub fn read(path: &Path) -> Result<Value> {
    read_text(path)?.map_or(Ok(Value::Null), |text| parse(path, &text))
}

/// The strings at `pointer`. A scalar is treated as a list of one element.
pub fn get_strings<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    get_items(value, pointer).iter().filter_map(Value::as_str)
}

pub fn get_items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    match value.pointer(pointer) {
        Some(Value::Array(items)) => items,
        Some(Value::Null) | None => &[],
        Some(one) => std::slice::from_ref(one),
    }
}

pub fn is_true(value: &Value, pointer: &str) -> bool {
    value.pointer(pointer) == Some(&Value::Bool(true))
}

/// An unknown value counts as enabled, so that it grants nothing.
pub fn is_restriction_enabled(value: Option<&Value>) -> bool {
    !matches!(value, None | Some(Value::Null | Value::Bool(false)))
}

fn list_settings_directories(workspace: &Workspace) -> impl Iterator<Item = &Path> {
    workspace.start.ancestors().take_while(|directory| directory.starts_with(&workspace.root))
}

fn read_text(path: &Path) -> Result<Option<String>> {
    let context = format_args!("cannot read {}", path.display());
    match path.metadata() {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        // Sandboxes mount /dev/null over protected files, and reading a FIFO would block.
        Ok(metadata) if !metadata.is_file() => Ok(None),
        _ => {
            let text = String::from_utf8(read_at_most(path, MAX_BYTES).or_fault(context)?)
                .or_invalid(context)?;
            Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
        }
    }
}

/// Linked settings are followed anywhere, as the harness follows them.
fn parse(path: &Path, text: &str) -> Result<Value> {
    parse_text(path, text).map_err(|error| input_file::redact_if_linked(path, error))
}

fn parse_text(path: &Path, text: &str) -> Result<Value> {
    let name = path.display().to_string();
    if Format::from_extension(path) == Some(Format::Toml) {
        return Ok(Document::parse(&name, text.as_bytes(), Format::Toml)?.value);
    }
    match jsonc_parser::parse_to_serde_value(text, &JSON_WITH_COMMENTS).or_invalid(&name)? {
        value @ (Value::Object(_) | Value::Null) => Ok(value),
        _ => Err(Error::invalid(format!("{name}: the settings are not a JSON object"))),
    }
}
