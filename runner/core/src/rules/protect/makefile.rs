//! Extracts the lines of a makefile that can affect one target.

use std::collections::BTreeSet;

/// Variables that make or a test runner reads although no rule names them. make exports a
/// variable that is also in the environment.
const IMPLICIT_VARIABLE_PREFIXES: &[&str] = &[
    ".", "BASH", "CARGO", "CI", "ENV", "GNUMAKE", "GOFLAGS", "HOME", "LD_", "MAKE", "NODE", "PATH",
    "PYTEST", "PYTHON", "RUST", "SHELL", "VPATH",
];

/// The lines of the rules for `target`: their headers and their tab-indented commands.
pub fn list_rule_lines<'a>(makefile: &'a str, target: &'a str) -> impl Iterator<Item = &'a str> {
    let mut inside = false;
    let mut joined = false;
    makefile.lines().filter(move |line| {
        if line.trim().is_empty() || line.starts_with('#') {
            return false;
        }
        if !line.starts_with('\t') && !joined {
            inside = line
                .split_once(':')
                .is_some_and(|(targets, _)| targets.split_whitespace().any(|name| name == target));
        }
        joined = line.ends_with('\\');
        inside
    })
}

/// The name and value in a make assignment.
pub fn parse_assignment(line: &str) -> Option<(&str, &str)> {
    let (left, value) = line.split_once('=').filter(|_| !line.starts_with(['\t', '#']))?;
    Some((left.trim_end_matches([':', '?', '+', '!']).split_whitespace().last()?, value.trim()))
}

pub fn extract_v1_recipe(makefile: &str, target: &str) -> String {
    let rule: Vec<_> = list_rule_lines(makefile, target).collect();
    let programs = rule.iter().filter_map(|line| {
        line.strip_prefix('\t')?.trim_start_matches(['@', '-', '+', ' ']).strip_prefix('$')
    });
    let mut variable_names: BTreeSet<_> =
        programs.filter_map(|rest| rest.get(1..)?.split([')', '}']).next()).collect();
    variable_names.extend(["SHELL", ".SHELLFLAGS", "MAKEFLAGS"]);
    let affects_execution = |line: &&str| {
        line.starts_with(".IGNORE")
            || parse_assignment(line).is_some_and(|(name, _)| variable_names.contains(name))
    };
    rule.iter()
        .copied()
        .chain(makefile.lines().filter(affects_execution))
        .flat_map(|line| [line, "\n"])
        .collect()
}

/// The literal paths that `makefile` includes.
pub fn list_includes(makefile: &str) -> impl Iterator<Item = &str> {
    let lists = makefile.lines().filter_map(|line| {
        let (directive, paths) = line.trim_start_matches(' ').split_once([' ', '\t'])?;
        matches!(directive, "include" | "-include" | "sinclude").then_some(paths)
    });
    lists.flat_map(str::split_whitespace).filter(|path| !path.contains(['$', '*']))
}

/// Every statement except comments, other targets' rules, and assignments to variables that no
/// extracted command uses.
pub fn extract_recipe(makefile: &str, target: &str) -> String {
    let joined = makefile.replace("\r\n", "\n").replace("\\\n", " ");
    // Each line, with the variable that it assigns if it is extracted only when that is used.
    let mut lines = Vec::new();
    let mut pending = Vec::new();
    let mut is_in_other_rule = false;
    let mut is_in_definition = false;
    for line in joined.lines().map(str::trim_end) {
        let code = line.split('#').next().unwrap_or_default().trim();
        let is_command = line.starts_with('\t');
        let is_literal = !is_in_definition && !line.contains("eval");
        if is_literal && if is_command { is_in_other_rule } else { code.is_empty() } {
            continue;
        }
        let words = || code.split([' ', '\t', ':', '=']);
        is_in_definition =
            (is_in_definition || words().any(|it| it == "define")) && code != "endef";
        let is_plain = is_literal && !is_command && !is_in_definition;
        let variable = find_assigned_name(code).filter(|_| is_plain);
        let targets = find_rule_targets(code).filter(|_| is_plain);
        let is_conditional = words().next().is_some_and(|word| {
            matches!(word, "ifeq" | "ifneq" | "ifdef" | "ifndef" | "else" | "endif")
        });
        if !is_command && !is_conditional {
            is_in_other_rule = targets.is_some_and(|targets| {
                targets.split_whitespace().all(|name| is_other_target(name, target))
            });
            if is_in_other_rule {
                continue;
            }
        }
        // The variables in a rule's header only list prerequisites.
        if variable.is_none() && (targets.is_none() || code.contains(';')) {
            pending.push(line);
        }
        lines.push((line, variable));
    }
    while let Some(line) = pending.pop() {
        let names: BTreeSet<_> = line.split(|it| !is_name_character(it)).collect();
        for (line, variable) in &mut lines {
            if variable.take_if(|name| names.contains(name)).is_some() {
                pending.push(line);
            }
        }
    }
    let extracted = lines.into_iter().filter(|(_, variable)| variable.is_none());
    extracted.flat_map(|(line, _)| [line, "\n"]).collect()
}

/// The variable that `code` assigns, if only a reference to it can have an effect.
fn find_assigned_name(code: &str) -> Option<&str> {
    let name = code.split_once('=')?.0.trim_end_matches([':', '?', '+', '!']).trim_end();
    let is_implicit = IMPLICIT_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    (!is_implicit && name.chars().all(is_name_character)).then_some(name)
}

/// The targets of `code`, if it is a rule's header and assigns nothing.
fn find_rule_targets(code: &str) -> Option<&str> {
    let header = code.split(';').next()?;
    Some(header.split_once(':').filter(|_| !header.contains('='))?.0)
}

/// Whether a rule for `name` is neither one for `target` nor a special target with a global effect.
fn is_other_target(name: &str, target: &str) -> bool {
    let name = name.trim_start_matches("./");
    let is_special = name.strip_prefix('.').is_some_and(|it| it.starts_with(char::is_uppercase));
    // A variable could expand to `target`, unless it is only part of a path.
    let may_expand = name.contains('$') && !name.contains(['/', '.']);
    name == ".PHONY" || name != target && !is_special && !may_expand && name != "%"
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}
