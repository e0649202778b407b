//! Reads the Markdown of one plan file.

use std::path::Path;
use std::sync::Arc;

use donegate_core::support::document::{Document, Format, read_text};
use donegate_core::support::error::Result;
use donegate_core::support::input_file;

use super::{Export, Plan, SourceLocation, Task};

/// Fields of the format that would change what runs.
const UNSUPPORTED: [&str; 7] =
    ["assignee", "excludes", "inherits", "mcp servers", "model", "skills", "target"];

/// The longest ticket id. It becomes part of file names.
const MAX_ID_BYTES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    /// Before any section: the title, `**States:**` and the front matter.
    Head,
    Context,
    /// Under `## Tasks`, before the first ticket.
    Tasks,
    /// Between a ticket's heading and its prose.
    Fields,
    Body,
}

struct Parser<'a> {
    plan: &'a mut Plan,
    section: Section,
    /// The heading level and index of each ticket that encloses this line.
    enclosing: Vec<(usize, usize)>,
}

/// Parses `file` into `plan`. `tickets_only` is set for a file under `tasks/`.
pub(super) fn read_into(plan: &mut Plan, file: &Path, tickets_only: bool) -> Result<()> {
    input_file::load(file, None, || parse_file(plan, file, tickets_only))
}

fn parse_file(plan: &mut Plan, file: &Path, tickets_only: bool) -> Result<()> {
    let text = read_text(file)?.replace('\r', "\n");
    let file: Arc<Path> = file.into();
    let section = if tickets_only { Section::Tasks } else { Section::Head };
    let mut parser = Parser { plan, section, enclosing: Vec::new() };
    let mut lines = text.lines().zip(1..);
    let mut follows_blank = false;
    while let Some((line, number)) = lines.next() {
        let location = SourceLocation { file: file.clone(), line: number };
        if parser.section == Section::Head && line.trim_end() == "---" {
            let yaml: Vec<_> = lines
                .by_ref()
                .map(|(line, _)| line)
                .take_while(|line| line.trim_end() != "---")
                .collect();
            // Leading blank lines keep the line numbers in errors correct.
            let yaml = "\n".repeat(number) + &yaml.join("\n");
            parser.plan.read_front_matter(&Document::parse(
                &file.display().to_string(),
                yaml.as_bytes(),
                Format::Yaml,
            )?)?;
        } else if let Some(delimiter) = find_closing_delimiter(line) {
            parser.append_prose(line);
            let mut closed = false;
            while !closed && let Some((line, _)) = lines.next() {
                parser.append_prose(line);
                closed = if delimiter == "-->" {
                    line.contains(delimiter)
                } else {
                    line.trim().starts_with(delimiter)
                        && line.trim().trim_matches(['`', '~']).is_empty()
                };
            }
            if !closed {
                return Err(location.to_error(format!(
                    "this block is never closed with {delimiter}, and would hide the tickets after it"
                )));
            }
        } else {
            parser.handle_line(line, follows_blank, location)?;
        }
        follows_blank = line.trim().is_empty();
    }
    Ok(())
}

impl Parser<'_> {
    fn handle_line(
        &mut self,
        line: &str,
        follows_blank: bool,
        location: SourceLocation,
    ) -> Result<()> {
        if let Some((level, title)) = parse_heading(line) {
            return self.handle_heading(line, level, title, location);
        }
        let Some((name, value)) = parse_field(line) else {
            self.append_prose(line);
            return Ok(());
        };
        let items = value.split(',').map(str::trim).filter(|item| !item.is_empty());
        let items = items.map(|item| (item.to_owned(), location.clone()));
        match (self.section, name.to_lowercase().as_str(), self.plan.tasks.last_mut()) {
            (Section::Head, "states", _) => self.plan.states = Some((unquote(value), location)),
            (Section::Fields, "state", Some(task)) if task.state.is_none() => {
                task.state = Some((unquote(value), location))
            }
            (Section::Fields, "prior", Some(task)) => task.priors.extend(items),
            (Section::Fields, "consumes", Some(task)) => task.export_references.extend(items),
            (Section::Fields, "provides", Some(task)) => {
                for (name, location) in items {
                    if !is_export_name(&name) {
                        return Err(location.to_error(format!(
                            "`{name}` is not an export name: up to {MAX_ID_BYTES} letters, digits, `.`, `-` and `_`, starting with a letter or digit"
                        )));
                    }
                    let path = format!("runtime/exports/{}.{}/{name}.md", self.plan.id, task.id);
                    let path = self.plan.file.with_file_name(path);
                    task.provides.push(Export { name, path });
                }
            }
            (_, "state" | "prior", _) if self.section != Section::Context => {
                return Err(location.to_error(format!(
                    "`**{name}:**` belongs once, right under a heading such as `### Task 1: Title`"
                )));
            }
            (Section::Fields, lower, _) if UNSUPPORTED.contains(&lower) => {
                return Err(location.to_error(format!("`**{name}:**` is not supported, and the plan would run differently without it; remove it")));
            }
            (Section::Fields, ..) if !follows_blank => {
                return Err(location.to_error(format!("`**{name}:**` is not `**State:**`, `**Prior:**`, `**Provides:**` or `**Consumes:**`; if it is prose, put a blank line before it")));
            }
            _ => self.append_prose(line),
        }
        Ok(())
    }

    fn handle_heading(
        &mut self,
        line: &str,
        level: usize,
        title: &str,
        location: SourceLocation,
    ) -> Result<()> {
        let (kind, rest) = title.split_once(char::is_whitespace).unwrap_or((title, ""));
        let kind = kind.to_lowercase();
        let names_a_kind = self.plan.kinds.contains(&kind);
        let id_and_title = rest
            .split_once(':')
            .map(|(id, title)| (id.trim(), title.trim()))
            .filter(|(id, _)| is_id(id));
        let among_tasks = !matches!(self.section, Section::Head | Section::Context);
        match (level, id_and_title.filter(|_| names_a_kind)) {
            (3.., Some((id, title))) if among_tasks => {
                self.open_task(level, kind, id, title, location)
            }
            (_, Some(_)) => {
                return Err(location.to_error(
                    "a ticket belongs under `## Tasks`, with a heading of three or more `#`",
                ));
            }
            (1, _) if self.section == Section::Head => {
                let labelled =
                    title.split_once(':').filter(|(label, _)| label.eq_ignore_ascii_case("rhei"));
                self.plan.title = labelled.map_or(title, |(_, title)| title.trim()).to_owned();
            }
            (2, _) if title.eq_ignore_ascii_case("tasks") => self.section = Section::Tasks,
            (1 | 2, _) => {
                self.section = Section::Context;
                self.append_prose(line);
            }
            _ if among_tasks
                && (level == 3
                    || names_a_kind && rest.starts_with(|c: char| c.is_ascii_digit())) =>
            {
                return Err(location.to_error(format!(
                    "expected a ticket, such as `### Task 2: Title`, with an id of up to {MAX_ID_BYTES} letters, digits, `.`, `-` and `_`"
                )));
            }
            _ => self.append_prose(line),
        }
        Ok(())
    }

    fn open_task(
        &mut self,
        level: usize,
        kind: String,
        id: &str,
        title: &str,
        location: SourceLocation,
    ) {
        self.enclosing.retain(|&(outer, _)| outer < level);
        let parent = self.enclosing.last().map(|&(_, index)| index);
        self.enclosing.push((level, self.plan.tasks.len()));
        let id = id.to_owned();
        let title = title.to_owned();
        self.plan.tasks.push(Task {
            id,
            kind,
            title,
            body: String::new(),
            state: None,
            priors: Vec::new(),
            provides: Vec::new(),
            consumes: Vec::new(),
            export_references: Vec::new(),
            parent,
            location,
        });
        self.section = Section::Fields;
    }

    fn append_prose(&mut self, line: &str) {
        if self.section == Section::Fields && !line.trim().is_empty() {
            self.section = Section::Body;
        }
        match (self.section, self.plan.tasks.last_mut()) {
            (Section::Fields, _) => {}
            (Section::Body, Some(task)) => task.body.extend([line, "\n"]),
            _ => self.plan.context.extend([line, "\n"]),
        }
    }
}

fn is_id(id: &str) -> bool {
    let is_segment = |segment: &str| {
        !segment.is_empty() && segment.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_')
    };
    id.len() <= MAX_ID_BYTES && id.split('.').all(is_segment)
}

fn is_export_name(name: &str) -> bool {
    name.len() <= MAX_ID_BYTES
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || ['.', '-', '_'].contains(&c))
}

/// Four spaces or more start a block of code.
fn strip_indent(line: &str) -> Option<&str> {
    let text = line.trim_start_matches(' ');
    (line.len() - text.len() < 4).then_some(text)
}

fn parse_heading(line: &str) -> Option<(usize, &str)> {
    let line = strip_indent(line)?;
    let title = line.trim_start_matches('#');
    let level = line.len() - title.len();
    ((1..=6).contains(&level) && title.starts_with(char::is_whitespace))
        .then(|| (level, title.trim()))
}

/// `**Name:** value`, or `**Name**: value`.
fn parse_field(line: &str) -> Option<(&str, &str)> {
    let (name, value) = strip_indent(line)?.strip_prefix("**")?.split_once("**")?;
    let (name, value) = match name.strip_suffix(':') {
        Some(name) => (name, value),
        None => (name, value.strip_prefix(':')?),
    };
    Some((name.trim(), value.trim()))
}

fn unquote(value: &str) -> String {
    match value.strip_prefix('`').and_then(|inner| inner.strip_suffix('`')) {
        Some(inner) => inner.replace("\\`", "`").replace("\\\\", "\\"),
        None => value.to_owned(),
    }
}

/// Returns the closing delimiter of the code block or comment that `line` opens.
fn find_closing_delimiter(line: &str) -> Option<&str> {
    let line = strip_indent(line)?;
    if line.starts_with("<!--") && !line.contains("-->") {
        return Some("-->");
    }
    let mark = line.chars().next().filter(|mark| ['`', '~'].contains(mark))?;
    let info = line.trim_start_matches(mark);
    let fence = &line[..line.len() - info.len()];
    (fence.len() >= 3 && !info.contains('`')).then_some(fence)
}
