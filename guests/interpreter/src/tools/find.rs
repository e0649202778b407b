//! GNU `find`, with tests of names, kinds and sizes, and no action but printing.

use std::cmp::Ordering;

use donegate_abi::files::Kind;

use super::options::parse_count;
use crate::call::{Call, ParseResult, Tool};
use crate::glob::Glob;
use crate::stop::{PathError, ShellResult, Unsupported, reject_if, unreadable_error};
use crate::walk::{Walk, WalkEntry};

/// This also bounds how deep an expression can nest.
const MAX_WORDS: usize = 200;

struct Find {
    roots: Vec<String>,
    expression: Expression,
    min_depth: usize,
    max_depth: usize,
}

enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    Name(Glob),
    Path(Glob),
    Kind(Kind),
    Empty,
    /// The size, rounded up to `unit_bytes`, compares with `count` as `expected`.
    Size {
        expected: Ordering,
        count: u64,
        unit_bytes: u64,
    },
    /// Prints the path and this terminator.
    Print(u8),
    Prune,
}

struct Parser<'a> {
    words: &'a [String],
    min_depth: usize,
    max_depth: usize,
    has_print: bool,
}

pub fn parse(args: &[String]) -> ParseResult {
    let is_root =
        |word: &&String| !word.starts_with('-') && !matches!(word.as_str(), "(" | "!" | ")" | ",");
    let (roots, words) = args.split_at(args.iter().take_while(is_root).count());
    if let Some(word) = words.get(MAX_WORDS) {
        return Err(expression_error(word));
    }
    let mut parser = Parser { words, min_depth: 0, max_depth: usize::MAX, has_print: false };
    let mut operands = if words.is_empty() { Vec::new() } else { vec![parser.parse_or()?] };
    if let Some(word) = parser.words.first() {
        return Err(expression_error(word));
    }
    if !parser.has_print {
        operands.push(Expression::Print(b'\n'));
    }
    Ok(Box::new(Find {
        roots: if roots.is_empty() { vec![".".to_owned()] } else { roots.to_vec() },
        expression: Expression::All(operands),
        min_depth: parser.min_depth,
        max_depth: parser.max_depth,
    }))
}

fn expression_error(word: &str) -> Unsupported {
    Unsupported::new(word, "is not among the compiled expressions of find")
}

fn parse_size(text: &str) -> Result<Expression, Unsupported> {
    let (expected, size) = match text.split_at_checked(1) {
        Some(("+", size)) => (Ordering::Greater, size),
        Some(("-", size)) => (Ordering::Less, size),
        _ => (Ordering::Equal, text),
    };
    let units = [('c', 1), ('b', 512), ('k', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)];
    let suffixed = units.iter().find_map(|(unit, bytes)| Some((size.strip_suffix(*unit)?, *bytes)));
    let (digits, unit_bytes) = suffixed.unwrap_or((size, 512));
    Ok(Expression::Size { expected, count: parse_count(digits)? as u64, unit_bytes })
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Result<&'a str, Unsupported> {
        let word = self.words.split_off_first().map(String::as_str);
        word.ok_or_else(|| Unsupported::new("find", "has an unfinished expression"))
    }

    fn consume(&mut self, names: [&str; 2]) -> bool {
        self.words.first().is_some_and(|word| names.contains(&word.as_str())) && self.next().is_ok()
    }

    fn parse_or(&mut self) -> Result<Expression, Unsupported> {
        let mut alternatives = vec![self.parse_and()?];
        while self.consume(["-o", "-or"]) {
            alternatives.push(self.parse_and()?);
        }
        Ok(Expression::Any(alternatives))
    }

    fn parse_and(&mut self) -> Result<Expression, Unsupported> {
        let mut operands = vec![self.parse_primary()?];
        while self.words.first().is_some_and(|word| !matches!(word.as_str(), "-o" | "-or" | ")")) {
            self.consume(["-a", "-and"]);
            let operand = self.parse_primary()?;
            // The optimizer of findutils 4.9 reorders such a test across the action.
            let is_unsupported =
                operands.last().is_some_and(Expression::contains_action) && !operand.is_action();
            reject_if(is_unsupported, "find", "has a test after an action")?;
            operands.push(operand);
        }
        Ok(Expression::All(operands))
    }

    fn parse_primary(&mut self) -> Result<Expression, Unsupported> {
        let word = self.next()?;
        Ok(match word {
            "!" | "-not" => Expression::Not(Box::new(self.parse_primary()?)),
            "(" => {
                let inner = self.parse_or()?;
                self.next()?;
                inner
            }
            // Some versions print a warning for the other forms.
            "-name" | "-path" => match self.next()? {
                name if word == "-name" && !name.contains('/') => {
                    Expression::Name(Glob::parse(name)?)
                }
                path if word == "-path" && !path.ends_with('/') => {
                    Expression::Path(Glob::parse(path)?)
                }
                other => return Err(expression_error(other)),
            },
            "-type" => Expression::Kind(match self.next()? {
                "f" => Kind::File,
                "d" => Kind::Directory,
                "l" => Kind::Link,
                other => return Err(expression_error(other)),
            }),
            "-mindepth" | "-maxdepth" => {
                let depth = parse_count(self.next()?)?;
                if word == "-mindepth" {
                    self.min_depth = depth;
                } else {
                    self.max_depth = depth;
                }
                Expression::All(Vec::new())
            }
            "-empty" => Expression::Empty,
            "-prune" => Expression::Prune,
            "-size" => parse_size(self.next()?)?,
            "-print" | "-print0" => {
                self.has_print = true;
                Expression::Print(if word == "-print" { b'\n' } else { 0 })
            }
            _ => return Err(expression_error(word)),
        })
    }
}

impl Expression {
    fn is_action(&self) -> bool {
        matches!(self, Self::Print(_) | Self::Prune)
    }

    fn contains_action(&self) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::contains_action),
            Self::Not(inner) => inner.contains_action(),
            _ => self.is_action(),
        }
    }

    fn evaluate(
        &self,
        entry: &WalkEntry,
        call: &mut Call,
        is_pruned: &mut bool,
    ) -> ShellResult<bool> {
        Ok(match self {
            Self::All(parts) | Self::Any(parts) => {
                let is_or = matches!(self, Self::Any(_));
                for part in parts {
                    if part.evaluate(entry, call, is_pruned)? == is_or {
                        return Ok(is_or);
                    }
                }
                !is_or
            }
            Self::Not(inner) => !inner.evaluate(entry, call, is_pruned)?,
            Self::Name(glob) => glob.matches(&entry.name, call.shell.locale)?,
            Self::Path(glob) => glob.matches(&entry.path, call.shell.locale)?,
            Self::Kind(kind) => entry.kind == *kind,
            Self::Empty => match entry.kind {
                Kind::Directory => call.shell.list_entries(&entry.path)?.is_empty(),
                Kind::File => {
                    let stat = call.shell.stat(&entry.path, false)?;
                    stat.map_err(|_| unreadable_error(&entry.path))?.size == 0
                }
                _ => false,
            },
            Self::Size { expected, count, unit_bytes } => {
                let stat = call.shell.stat(&entry.path, false)?;
                let size = stat.map_err(|_| unreadable_error(&entry.path))?.size;
                let compare = |size: u64| size.div_ceil(*unit_bytes).cmp(count);
                // The scratch layer may be on another file system than the workspace.
                let may_differ = entry.kind == Kind::Directory
                    && compare(size.min(1)) != compare(size.max(1 << 12));
                reject_if(may_differ, &entry.path, "has a size that depends on the file system")?;
                compare(size) == *expected
            }
            Self::Print(terminator) => {
                call.print(&entry.path);
                call.print([*terminator]);
                true
            }
            Self::Prune => {
                *is_pruned = true;
                true
            }
        })
    }
}

impl Tool for Find {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let mut status = 0;
        for root in &self.roots {
            let kind = match call.shell.stat(root, false)? {
                Ok(stat) => stat.kind,
                Err(PathError(cause)) => {
                    call.write_error(&format!("'{root}'"), cause)?;
                    status = 1;
                    continue;
                }
            };
            let name = root.rsplit('/').find(|name| !name.is_empty()).unwrap_or("/");
            let mut root_entry =
                Some(WalkEntry { path: root.clone(), name: name.to_owned(), kind, depth: 0 });
            let mut walk = Walk::default();
            while let Some(entry) = root_entry.take().or_else(|| walk.next()) {
                let mut is_pruned = false;
                if (self.min_depth..=self.max_depth).contains(&entry.depth) {
                    self.expression.evaluate(&entry, call, &mut is_pruned)?;
                }
                if entry.kind == Kind::Directory && entry.depth < self.max_depth && !is_pruned {
                    walk.enter(call.shell, &entry.path)?;
                }
                call.flush_if_full().await?;
            }
        }
        Ok(status)
    }
}
