//! A `.rhei.md` plan: tickets and their dependencies.

mod parse;

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::support::document::Document;
use donegate_core::support::error::{Context, Error, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::machine::format_unknown_name;

const SUFFIX: &str = ".rhei.md";
/// The plan of the directory form, whose tickets are in `tasks/`.
const INDEX: &str = "index.rhei.md";
const MAX_TICKETS: usize = 100_000;

#[derive(Debug)]
pub struct Plan {
    /// Canonical.
    pub file: PathBuf,
    /// The prefix of each ticket's name: `shop` for `shop.rhei.md`.
    pub id: String,
    pub title: String,
    /// The name of the states file that it is written for.
    pub states: Option<(String, SourceLocation)>,
    /// The prose outside any ticket.
    pub context: String,
    pub tasks: Vec<Task>,
    /// The words that start a ticket's heading, in lower case.
    kinds: Vec<String>,
    metadata: HashMap<String, Map<String, Value>>,
}

#[derive(Debug)]
pub struct Task {
    /// As its heading has it.
    pub id: String,
    pub kind: String,
    pub title: String,
    pub body: String,
    pub state: Option<(String, SourceLocation)>,
    priors: Vec<(String, SourceLocation)>,
    pub provides: Vec<Export>,
    /// Resolved from `export_references` by [`Plan::resolve_dependencies`].
    pub consumes: Vec<Export>,
    export_references: Vec<(String, SourceLocation)>,
    parent: Option<usize>,
    pub location: SourceLocation,
}

/// A file that one ticket writes for the tickets that wait for it.
#[derive(Debug)]
pub struct Export {
    pub name: String,
    /// Absolute.
    pub path: PathBuf,
}

#[derive(Clone, Debug)]
pub struct SourceLocation {
    file: Arc<Path>,
    line: usize,
}

impl SourceLocation {
    pub fn to_error(&self, message: impl Display) -> Error {
        Error::invalid(format!("{}:{}: {message}", self.file.display(), self.line))
    }
}

/// One ticket's dependencies, as indices into the plan.
#[derive(Clone, Debug, Default)]
pub struct Dependencies {
    pub priors: Vec<usize>,
    pub children: Vec<usize>,
}

impl Dependencies {
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.priors.iter().chain(&self.children).copied()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "front matter with `metadata` or `structure`")]
struct FrontMatter {
    metadata: Metadata,
    structure: Structure,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    tasks: HashMap<String, Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Structure {
    node_kinds: Vec<String>,
    #[serde(rename = "maxLevels")]
    _max_levels: IgnoredAny,
}

impl Plan {
    pub fn has_plan_suffix(path: &Path) -> bool {
        path.to_string_lossy().to_lowercase().ends_with(SUFFIX)
    }

    /// Returns the plan file in `directory`, if there is one.
    pub fn find(directory: &Path) -> Result<Option<PathBuf>> {
        let entries = fs::read_dir(directory).or_invalid(directory.display())?;
        let mut plans: Vec<_> = entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| Self::has_plan_suffix(path))
            .collect();
        if plans.len() > 1 {
            plans.sort();
            let names: Vec<_> = plans.iter().map(|plan| plan.display().to_string()).collect();
            return Err(Error::invalid(format!("choose a plan with --plan: {}", names.join(", "))));
        }
        Ok(plans.pop())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let file = path.canonicalize().or_invalid(path.display())?;
        let is_index = file.ends_with(INDEX);
        let name_source = file.parent().filter(|_| is_index).unwrap_or(&file);
        let name = name_source.file_name().unwrap_or_default().to_string_lossy();
        let id = name
            .rsplitn(if Self::has_plan_suffix(name_source) { 3 } else { 1 }, '.')
            .last()
            .unwrap_or_default()
            .to_owned();
        let mut plan = Self {
            file,
            id,
            title: String::new(),
            states: None,
            context: String::new(),
            tasks: Vec::new(),
            kinds: vec!["task".to_owned()],
            metadata: HashMap::new(),
        };
        parse::read_into(&mut plan, path, false)?;
        let directory = path.with_file_name("tasks");
        if is_index && directory.is_dir() {
            let mut walk = ignore::WalkBuilder::new(&directory);
            for entry in
                walk.standard_filters(false).hidden(true).sort_by_file_name(Ord::cmp).build()
            {
                let entry = entry.or_invalid(directory.display())?;
                if entry
                    .path()
                    .extension()
                    .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
                {
                    parse::read_into(&mut plan, entry.path(), true)?;
                }
            }
        }
        if !(1..=MAX_TICKETS).contains(&plan.tasks.len()) {
            let syntax = "each a heading such as `### Task 1: Title` under `## Tasks`";
            return Err(Error::invalid(format!(
                "{}: a plan has from 1 to {MAX_TICKETS} tickets, {syntax}",
                path.display()
            )));
        }
        Ok(plan)
    }

    /// Returns the base directory of the plan's relative paths.
    pub fn get_root(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Such as `shop.2`.
    pub fn get_ticket_name(&self, task: &Task) -> String {
        format!("{}.{}", self.id, task.id)
    }

    /// The index of the ticket called `name`, such as `shop.2`.
    pub fn find_ticket_index(&self, name: &str) -> Option<usize> {
        let id = name.strip_prefix(&self.id)?.strip_prefix('.')?;
        self.tasks.iter().position(|task| task.id == id)
    }

    pub fn get_metadata(&self, task: &Task) -> Map<String, Value> {
        self.metadata.get(&task.id).cloned().unwrap_or_default()
    }

    /// Whether some ticket's metadata has a number under `key`.
    pub fn has_number(&self, key: &str) -> bool {
        self.metadata.values().any(|metadata| metadata.get(key).is_some_and(Value::is_number))
    }

    fn read_front_matter(&mut self, document: &Document) -> Result<()> {
        let FrontMatter { metadata, structure } =
            document.decode::<Option<_>>()?.unwrap_or_default();
        self.metadata.extend(metadata.tasks);
        self.kinds.extend(structure.node_kinds.iter().map(|kind| kind.to_lowercase()));
        Ok(())
    }

    /// Resolves each ticket's dependencies and consumed exports. Rejects duplicate ids, unknown
    /// priors and exports, and cycles.
    pub fn resolve_dependencies(&mut self) -> Result<Vec<Dependencies>> {
        let mut index_of = HashMap::new();
        for (index, task) in self.tasks.iter().enumerate() {
            if index_of.insert(task.id.to_lowercase(), index).is_some() {
                return Err(task.location.to_error(format!("the id `{}` is used twice", task.id)));
            }
        }
        let qualifier = format!("{}.", self.id.to_lowercase());
        let find_ticket = |reference: &str| {
            let labelled = reference
                .split_once(char::is_whitespace)
                .filter(|(kind, _)| self.kinds.contains(&kind.to_lowercase()));
            let id = labelled.map_or(reference, |(_, id)| id).trim().to_lowercase();
            index_of.get(&id).or_else(|| index_of.get(id.strip_prefix(&qualifier)?)).copied()
        };
        let mut dependencies = vec![Dependencies::default(); self.tasks.len()];
        for index in 0..self.tasks.len() {
            let task = &self.tasks[index];
            for (reference, location) in &task.priors {
                let missing = || {
                    location.to_error(format!(
                        "{} (`**Prior:**` lists tickets with commas; a ticket of another plan is not supported)",
                        format_unknown_name("ticket", reference, [])
                    ))
                };
                dependencies[index].priors.push(find_ticket(reference).ok_or_else(missing)?);
            }
            if let Some(parent) = task.parent {
                dependencies[parent].children.push(index);
            }
            let priors: HashSet<_> = dependencies[index].priors.iter().collect();
            let resolve_export = |(reference, location): &(String, SourceLocation)| {
                let to_error = |reason| location.to_error(format!("`{reference}` {reason}"));
                let (id, name) = reference
                    .split_once(':')
                    .ok_or_else(|| to_error("is not of the form TICKET:NAME, such as `1:notes`"))?;
                let producer = find_ticket(id)
                    .filter(|producer| priors.contains(producer))
                    .ok_or_else(|| to_error("must name a ticket of this ticket's `**Prior:**`"))?;
                let mut provided = self.tasks[producer].provides.iter();
                let export = provided
                    .find(|export| export.name == name.trim())
                    .ok_or_else(|| to_error("is not in that ticket's `**Provides:**`"))?;
                Ok(Export { name: reference.clone(), path: export.path.clone() })
            };
            self.tasks[index].consumes =
                task.export_references.iter().map(resolve_export).collect::<Result<_>>()?;
        }
        let Some(cycle) = find_cycle(&dependencies) else {
            return Ok(dependencies);
        };
        let ids: Vec<_> =
            cycle.iter().chain(&cycle[..1]).map(|&index| self.tasks[index].id.as_str()).collect();
        Err(self.tasks[cycle[0]]
            .location
            .to_error(format!("a cycle of priors can never start: {}", ids.join(" waits for "))))
    }
}

/// A depth-first search with its own stack, since a chain of priors may be as long as the plan.
fn find_cycle(dependencies: &[Dependencies]) -> Option<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        Unseen,
        OnPath,
        Clear,
    }
    let mut marks = vec![Mark::Unseen; dependencies.len()];
    for start in 0..dependencies.len() {
        let mut path = vec![(start, dependencies[start].iter())];
        while let Some((ticket, successors)) = path.last_mut() {
            marks[*ticket] = Mark::OnPath;
            match successors.find(|&next| marks[next] != Mark::Clear) {
                Some(next) if marks[next] == Mark::OnPath => {
                    return Some(
                        path.iter()
                            .map(|(ticket, _)| *ticket)
                            .skip_while(|&ticket| ticket != next)
                            .collect(),
                    );
                }
                Some(next) => path.push((next, dependencies[next].iter())),
                None => {
                    marks[*ticket] = Mark::Clear;
                    path.pop();
                }
            }
        }
    }
    None
}
