//! One line of an ignore file, or one `--glob`, as ripgrep reads it.

use crate::glob::Glob;
use crate::locale::Locale;
use crate::stop::{ShellResult, Unsupported};

/// Matching time is polynomial in the path depth, with the `**` count as exponent.
const MAX_GLOBSTARS: usize = 4;

pub struct Rule {
    /// Starts with `!`.
    pub is_negated: bool,
    is_directory_only: bool,
    /// One glob per path component. `None` is `**`.
    components: Vec<Option<Glob>>,
}

impl Rule {
    /// No rule for a comment or a blank line, and several for `{a,b}`.
    pub fn parse(line: &str) -> Result<Vec<Self>, Unsupported> {
        let unsupported = || Unsupported::new(line, "is a glob of a kind that is not compiled");
        let text = line.trim_end();
        if text.is_empty() || text.starts_with('#') {
            return Ok(Vec::new());
        }
        let (is_negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let (is_rooted, text) = text.strip_prefix('/').map_or((false, text), |rest| (true, rest));
        let (is_directory_only, text) =
            text.strip_suffix('/').map_or((false, text), |rest| (true, rest));
        let is_ambiguous = ["[!", "[^", "\\{", "\\}", "\\,", "\\/", "***", "\u{feff}"]
            .iter()
            .any(|sequence| text.contains(sequence));
        if is_ambiguous || text.matches("**").count() > MAX_GLOBSTARS {
            return Err(unsupported());
        }
        let is_anchored = is_rooted || text.contains('/');
        let mut rules = Vec::new();
        for text in expand_braces(text).ok_or_else(unsupported)? {
            let mut components = if is_anchored { Vec::new() } else { vec![None] };
            for name in text.split('/') {
                if name.is_empty() || name.rfind('[') > name.rfind(']') {
                    return Err(unsupported());
                }
                components.push(if name == "**" { None } else { Some(Glob::parse(name)?) });
            }
            // `a/**` matches what is in `a`, but not `a`.
            if matches!(components.last(), Some(None)) {
                components.push(Some(Glob::parse("*")?));
            }
            rules.push(Self { is_negated, is_directory_only, components });
        }
        Ok(rules)
    }

    /// Whether the rule depends only on the basename.
    pub fn is_for_any_depth(&self) -> bool {
        matches!(self.components[..], [None, Some(_)])
    }

    pub fn matches(&self, path: &[&str], is_directory: bool) -> ShellResult<bool> {
        // Nearly every rule fails on the last name.
        Ok(self.matches_basename(path, is_directory)? && matches(&self.components, path)?)
    }

    /// Whether the rule could match a path with the same first and last name, and with some of
    /// the same names in between.
    pub fn may_match(&self, path: &[&str], is_directory: bool) -> ShellResult<bool> {
        if !self.matches_basename(path, is_directory)? {
            return Ok(false);
        }
        for (index, glob) in self.components.iter().enumerate() {
            let candidates = if index == 0 { &path[..1] } else { path };
            let match_any =
                |any, name: &&str| ShellResult::Ok(any || matches_component(glob, name)?);
            if !candidates.iter().try_fold(false, match_any)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn matches_basename(&self, path: &[&str], is_directory: bool) -> ShellResult<bool> {
        match (self.components.last(), path.last()) {
            (Some(glob), Some(name)) if is_directory || !self.is_directory_only => {
                matches_component(glob, name)
            }
            _ => Ok(false),
        }
    }
}

fn matches_component(glob: &Option<Glob>, name: &str) -> ShellResult<bool> {
    // Ripgrep's `?` matches one byte.
    glob.as_ref().map_or(Ok(true), |glob| glob.matches(name, Locale::Bytes))
}

fn matches(globs: &[Option<Glob>], path: &[&str]) -> ShellResult<bool> {
    Ok(match (globs, path) {
        ([], _) | (_, []) => globs.is_empty() && path.is_empty(),
        ([None, rest @ ..], _) => (0..path.len()).try_fold(false, |any, skipped| {
            ShellResult::Ok(any || matches(rest, &path[skipped..])?)
        })?,
        ([glob, globs @ ..], [name, path @ ..]) => {
            matches_component(glob, name)? && matches(globs, path)?
        }
    })
}

/// Expands one `{a,b}` group of literal names.
fn expand_braces(text: &str) -> Option<Vec<String>> {
    let Some((before, rest)) = text.split_once('{') else {
        return if text.contains('}') { None } else { Some(vec![text.to_owned()]) };
    };
    let (alternatives, after) = rest.split_once('}')?;
    if alternatives.contains(['{', '/', '*', '\\'])
        || alternatives.split(',').any(str::is_empty)
        || text.contains('[')
        || before.contains('}')
        || after.contains(['{', '}'])
    {
        return None;
    }
    Some(alternatives.split(',').map(|choice| [before, choice, after].concat()).collect())
}
