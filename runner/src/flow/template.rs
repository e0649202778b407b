//! Placeholders such as `{task_id}` in paths, commands and instructions.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Component, Path};

use donegate_core::support::error::{Error, Result};

/// The placeholders allowed in a path, in addition to `{meta.KEY}`.
const PATH_PLACEHOLDERS: [&str; 5] =
    ["task_id", "task_id_local", "rhei_id", "state", "visit_count"];

/// The values of the placeholders for one visit.
#[derive(Clone, Debug, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        self.0.insert(name.into(), value.to_string());
    }

    /// Braces around anything else stay as they are, and a value is never expanded again.
    pub fn expand(&self, template: &str) -> String {
        let mut expanded = String::new();
        let mut copied = 0;
        for (span, name) in find_placeholders(template) {
            if let Some(value) = self.0.get(name) {
                expanded.extend([&template[copied..span.start], value]);
                copied = span.end;
            }
        }
        expanded + &template[copied..]
    }

    /// No quoting is correct both inside and outside the command's own quotes, so a value that
    /// contains shell syntax is an error.
    pub fn expand_in_shell(&self, command: &str) -> Result<String> {
        let is_inert =
            |value: &str| value.chars().all(|c| c.is_alphanumeric() || "._-/:+,@".contains(c));
        match find_placeholders(command)
            .find(|(_, name)| self.0.get(*name).is_some_and(|value| !is_inert(value)))
        {
            Some((_, name)) => Err(Error::invalid(format!(
                "a shell would read part of `{{{name}}}` as syntax; pass it through `env` instead, as in `env: {{VALUE: \"{{{name}}}\"}}`"
            ))),
            None => Ok(self.expand(command)),
        }
    }

    pub fn expand_path(&self, path: &str) -> Result<String> {
        if let Some((_, name)) =
            find_placeholders(path).find(|(_, name)| !self.0.contains_key(*name))
        {
            return Err(Error::invalid(format!(
                "`{path}` needs `{{{name}}}`, which this ticket does not have"
            )));
        }
        let expanded = self.expand(path);
        require_contained_path(&expanded).map_err(Error::invalid)?;
        Ok(expanded)
    }

    /// Also keeps or drops each `{if NAME}...{else}...{endif}`, and reads `\{` and `\}` as braces.
    pub fn expand_prose(&self, template: &str) -> String {
        let mut output = String::new();
        let mut rest = template;
        while let Some((before, block)) = rest.split_once("{if ")
            && let Some((name, block)) = block.split_once('}')
            && let Some((body, after)) = block.split_once("{endif}")
        {
            let (then, otherwise) = body.split_once("{else}").unwrap_or((body, ""));
            let is_true = self.0.get(name.trim()).is_some_and(|value| value == "true");
            output.extend([before, if is_true { then } else { otherwise }]);
            rest = after;
        }
        self.expand(&(output + rest)).replace("\\{", "{").replace("\\}", "}")
    }
}

/// Validates a path template before expansion.
pub fn check_path(path: &str) -> Result<(), String> {
    match find_placeholders(path)
        .find(|(_, name)| !PATH_PLACEHOLDERS.contains(name) && !name.starts_with("meta."))
    {
        Some((_, name)) => Err(format!(
            "`{{{name}}}` is not supported in a path; use {{{}}} or {{meta.KEY}}",
            PATH_PLACEHOLDERS.join("}, {")
        )),
        None => require_contained_path(path),
    }
}

fn require_contained_path(path: &str) -> Result<(), String> {
    let descends = Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if descends && !path.trim().is_empty() {
        return Ok(());
    }
    Err(format!("`{path}` is not inside the plan's directory; write a relative path without `..`"))
}

/// Each `{name}` that is not a shell's `${name}`.
fn find_placeholders(template: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    template.match_indices('{').filter_map(|(open, _)| {
        let inside = &template[open + 1..];
        let length = inside.find(['{', '}', '\n'])?;
        let is_placeholder = inside[length..].starts_with('}') && !template[..open].ends_with('$');
        is_placeholder.then(|| (open..open + length + 2, &inside[..length]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_variables() -> Variables {
        let mut variables = Variables::default();
        variables.set("task_id", "shop.2");
        variables.set("task_title", "{task_id}; $(reboot)");
        variables.set("meta.directory", "../up");
        variables.set("input.notes.exists", true);
        variables
    }

    #[test]
    fn expand_replaces_only_known_names_once() {
        let expanded =
            create_variables().expand("{{task_id}} ${task_id} {print $1} {task_title} {");
        assert_eq!(expanded, "{shop.2} ${task_id} {print $1} {task_id}; $(reboot) {");
    }

    #[test]
    fn expand_rejects_shell_syntax_and_paths_outside_the_root() {
        assert_eq!(create_variables().expand_in_shell("make {task_id}").unwrap(), "make shop.2");
        assert!(create_variables().expand_in_shell("echo \"{task_title}\"").is_err());
        assert!(create_variables().expand_path("{meta.directory}/x").is_err());
        assert!(create_variables().expand_path("{meta.absent}/x").is_err());
    }

    #[test]
    fn expand_prose_applies_conditionals_and_escapes() {
        let template = r"{if input.notes.exists}A {task_id}{else}B{endif} {if input.other.exists}C{else}D{endif} \{task_id\}";
        assert_eq!(create_variables().expand_prose(template), "A shop.2 D {task_id}");
    }
}
