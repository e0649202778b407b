//! Reading a TOML, JSON or YAML file that a user wrote, with errors that point into it.

mod folding;
mod limits;
mod locate;
mod syntax;

use std::fmt::{self, Write};
use std::fs::File;
use std::io;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use serde_path_to_error::Segment;

pub use self::limits::MAX_CONTAINERS;
use super::error::Error;
use super::text::{find_similar_name, format_one_line};

/// The largest document, in bytes. The parsers themselves reject nesting past 128 levels or fewer.
pub const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Toml,
    Json,
    Yaml,
}

impl Format {
    /// The format that the file's extension names, in any letter case.
    pub fn from_extension(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "toml" => Some(Self::Toml),
            "json" => Some(Self::Json),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }
}

/// A parsed file. Locations in it are JSON Pointers, such as `/check/0/run`, in every format.
#[derive(Clone, Debug)]
pub struct Document {
    name: String,
    source: Option<(Format, String)>,
    pub value: Value,
}

impl Document {
    /// Reads the file at `path`. With no known extension, as for a pipe, it is JSON if it starts
    /// with a brace and otherwise TOML.
    pub fn read(path: &Path) -> Result<Self, DocumentError> {
        let name = path.display().to_string();
        let bytes =
            read_at_most(path, MAX_BYTES).map_err(|error| DocumentError::new(&name, error))?;
        let starts_with_brace = bytes.trim_ascii_start().starts_with(b"{");
        let format = Format::from_extension(path).unwrap_or(if starts_with_brace {
            Format::Json
        } else {
            Format::Toml
        });
        Self::parse(&name, &bytes, format)
    }

    /// Parses `bytes`. Errors call the document `name`.
    pub fn parse(name: &str, bytes: &[u8], format: Format) -> Result<Self, DocumentError> {
        let text = decode_text(name, bytes)?;
        match syntax::parse(&text, format) {
            Ok(value) => Ok(Self { name: name.to_owned(), source: Some((format, text)), value }),
            Err(failure) => {
                Err(DocumentError::new(name, failure.message)
                    .with_position(&text, failure.position))
            }
        }
    }

    /// A document that has no text, such as a request's argument. Errors name only the field.
    pub fn from_value(name: &str, value: Value) -> Self {
        Self { name: name.to_owned(), source: None, value }
    }

    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, DocumentError> {
        self.decode_at("")
    }

    /// Decodes the part at `pointer`; a part that is absent decodes as null.
    pub fn decode_at<'a, T: Deserialize<'a>>(&'a self, pointer: &str) -> Result<T, DocumentError> {
        let part = self.value.pointer(pointer).unwrap_or(&Value::Null);
        serde_path_to_error::deserialize(part).map_err(|error| {
            let mut error_pointer = pointer.to_owned();
            for segment in error.path() {
                let step = match segment {
                    Segment::Seq { index } => index.to_string(),
                    Segment::Map { key } | Segment::Enum { variant: key } => {
                        key.replace('~', "~0").replace('/', "~1")
                    }
                    Segment::Unknown => break,
                };
                error_pointer = format!("{error_pointer}/{step}");
            }
            let message = error.inner().to_string();
            let is_nested = pointer.is_empty() && error.path().iter().len() > 1;
            // A free-form table such as `env` accepts any key, and rejects only the value's type.
            let key = error_pointer.rsplit('/').next().unwrap_or_default();
            let is_valid_at_top_level = || {
                let value = self.value.pointer(&error_pointer);
                T::deserialize(json!({key: value})).is_ok()
            };
            if is_nested
                && has_field::<T>(key)
                && (matches!(parse_unknown_name(&message), Some(("field", ..))) || is_valid_at_top_level())
            {
                let remedy = match self.source {
                    Some((Format::Toml, _)) => {
                        "TOML assigns it to the preceding table; move it above the first table header"
                    }
                    _ => "it is nested here; move it to the top level",
                };
                return self.error_at(&error_pointer, format!("`{key}` is a top-level key, but {remedy}"));
            }
            self.error_at(&error_pointer, append_hint(message))
        })
    }

    /// An error at `pointer`, or at the nearest part around it that the document has.
    pub fn error_at(&self, pointer: &str, message: impl fmt::Display) -> DocumentError {
        let mut segments = Vec::new();
        let mut field = String::new();
        let mut part = &self.value;
        for step in pointer.split('/').skip(1) {
            let Some(inner) = part.pointer(&format!("/{step}")) else {
                break;
            };
            let step = step.replace("~1", "/").replace("~0", "~");
            let _ = match part {
                Value::Array(_) => write!(field, "[{step}]"),
                _ if field.is_empty() => write!(field, "{step}"),
                _ => write!(field, ".{step}"),
            };
            segments.push(step);
            part = inner;
        }
        if segments.is_empty() {
            return DocumentError::new(&self.name, message);
        }
        let error = DocumentError::new(&self.name, format!("{field}: {message}"));
        match &self.source {
            Some((format, text)) => {
                error.with_position(text, locate::find_position(text, *format, &segments))
            }
            None => error,
        }
    }
}

/// The text of a user's file in some other format, with no BOM and no CRLF.
pub fn read_text(path: &Path) -> Result<String, DocumentError> {
    let name = path.display().to_string();
    let bytes = read_at_most(path, MAX_BYTES).map_err(|error| DocumentError::new(&name, error))?;
    decode_text(&name, &bytes)
}

fn decode_text(name: &str, bytes: &[u8]) -> Result<String, DocumentError> {
    let text = decode_utf8(bytes).map_err(|error| DocumentError::new(name, error))?;
    // A CR inside a multi-line command would become part of its last word.
    Ok(text.replace("\r\n", "\n"))
}

/// Returns `bytes` as text without a BOM, or an error message that names the encoding problem.
pub fn decode_utf8(bytes: &[u8]) -> Result<&str, String> {
    // UTF-16 without a BOM can be valid UTF-8, with a NUL next to each ASCII character.
    if let [0xff, 0xfe, ..]
    | [0xfe, 0xff, ..]
    | [0, 1..=255, 0, 1..=255, ..]
    | [1..=255, 0, 1..=255, 0, ..] = bytes
    {
        return Err("not UTF-8 text (it is UTF-16); save it as UTF-8".to_owned());
    }
    str::from_utf8(bytes)
        .map(|text| text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("not UTF-8 text ({error}); save it as UTF-8"))
}

/// Reads `path`, which may be a link or a pipe. More than `limit` bytes is an error.
pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    donegate_fs::read_bounded(File::open(path)?, limit)
}

/// Splits serde's error for an unknown field or variant into the kind, the name and the valid names.
fn parse_unknown_name(message: &str) -> Option<(&str, &str, impl Iterator<Item = &str>)> {
    let (unknown, expected) = message.strip_prefix("unknown ")?.rsplit_once("`, expected ")?;
    let (kind, name) = unknown.split_once(" `")?;
    Some((kind, name, expected.split('`').skip(1).step_by(2)))
}

/// Whether the struct `T` has the field `key`. serde lists fields only when it rejects one.
fn has_field<'a, T: Deserialize<'a>>(key: &str) -> bool {
    let message = T::deserialize(json!({"": null})).err().map(|error| error.to_string());
    parse_unknown_name(&message.unwrap_or_default())
        .is_some_and(|(_, _, mut fields)| fields.any(|field| field == key))
}

/// Adds the likely remedy to serde's messages.
fn append_hint(message: String) -> String {
    if let Some((kind, name, valid_names)) = parse_unknown_name(&message)
        && let Some(suggestion) = find_similar_name(name, valid_names)
    {
        return format!("unknown {kind} `{name}`; did you mean `{suggestion}`?");
    }
    let unquoted = ["boolean", "integer", "floating"]
        .iter()
        .any(|kind| message.starts_with(&format!("invalid type: {kind}")));
    if unquoted && message.ends_with("expected a string") {
        return format!("{message}; put it in quotes");
    }
    message
}

/// A 1-based position in a text.
#[derive(Clone, Copy, Debug)]
struct Position {
    line: usize,
    column: usize,
}

/// An error in a document, with its location.
#[derive(Debug)]
pub struct DocumentError {
    name: String,
    message: String,
    excerpt: Option<(Position, String)>,
}

impl DocumentError {
    fn new(name: &str, message: impl fmt::Display) -> Self {
        Self { name: name.to_owned(), message: message.to_string(), excerpt: None }
    }

    fn with_position(self, text: &str, position: Option<Position>) -> Self {
        let line = |at: Position| text.lines().nth(at.line.saturating_sub(1)).unwrap_or_default();
        Self { excerpt: position.map(|at| (at, format_one_line(line(at), 120))), ..self }
    }
}

impl fmt::Display for DocumentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, message, excerpt } = self;
        match excerpt {
            Some((Position { line, column }, text)) => {
                write!(f, "{name}:{line}:{column}: {message}\n{line:>5} | {text}")
            }
            None => write!(f, "{name}: {message}"),
        }
    }
}

impl std::error::Error for DocumentError {}

impl From<DocumentError> for Error {
    fn from(error: DocumentError) -> Self {
        Self::invalid(error)
    }
}
