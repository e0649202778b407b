//! Codex's permission profile.

mod configured;

use std::env;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use donegate_core::support::error::Result;
use donegate_core::support::path_pattern::{
    Pattern, escape_except_wildcards, resolve_pattern_path,
};
use donegate_core::support::workspace::Workspace;
use globset::GlobBuilder;
use memchr::memmem;
use serde_json::Value;

use super::policy::{FilePolicy, Policy, list_withheld_variables};
use super::settings::{Settings, get_items, get_strings, is_restriction_enabled};

/// These stay read-only in each writable root, though a named profile's record leaves them out.
const METADATA_DIRECTORIES: [&str; 4] = [".git", ".agents", ".codex", ".aws"];
const CORE_VARIABLES: [&str; 11] = [
    "HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TEMP", "TMP", "TMPDIR",
    "USER",
];

/// The source of the effective profile.
#[derive(Clone, Debug)]
pub enum Profile {
    /// The value that Codex sends to an MCP server.
    Inline(Value),
    /// In the last turn of a transcript, which reflects Codex's command line too.
    Transcript(PathBuf),
    /// Derived from the configuration files.
    Configured,
}

/// The effective configuration of `workspace`, with its layers merged.
pub fn load_config(workspace: &Workspace) -> Result<Value> {
    configured::Config::read(&Settings::current(workspace)).map(|config| config.merged)
}

pub fn read_policy(source: &Profile, settings: &Settings) -> Result<Policy> {
    let config = configured::Config::read(settings)?;
    let turn = match source {
        Profile::Transcript(path) => read_last_turn(path),
        _ => None,
    };
    let start = &settings.workspace.start;
    let (profile, name) = match (source, &turn) {
        (Profile::Inline(profile), _) => (profile.clone(), config.get_selected_profile()),
        (_, Some(turn)) => {
            (turn["permission_profile"].clone(), turn["active_permission_profile"]["id"].as_str())
        }
        _ => (config.build_profile(start), config.get_selected_profile()),
    };
    let withheld_variables = list_filtered_variables(&config.merged["shell_environment_policy"]);
    if profile["type"] == "disabled" {
        return Ok(Policy { withheld_variables, ..Policy::default() });
    }
    let managed = profile["type"] == "managed";
    let files = match profile["file_system"]["type"].as_str() {
        Some("unrestricted") if managed => None,
        Some("restricted") if managed => {
            Some(build_file_policy(get_items(&profile, "/file_system/entries"), start))
        }
        _ => Some(FilePolicy::default()),
    };
    let online = managed
        && profile["network"] == "enabled"
        && !name.is_some_and(|name| config.has_domain_rules(name));
    Ok(Policy { files, allowed_ports: (!online).then(Vec::new), withheld_variables })
}

fn read_last_turn(transcript: &Path) -> Option<Value> {
    let marker = memmem::Finder::new("\"turn_context\"");
    let lines = BufReader::with_capacity(1 << 16, File::open(transcript).ok()?)
        .split(b'\n')
        .map_while(Result::ok);
    let candidates: Vec<_> = lines.filter(|line| marker.find(line).is_some()).collect();
    let mut records =
        candidates.iter().rev().filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    records.find(|record| record["type"] == "turn_context").map(|record| record["payload"].clone())
}

fn build_file_policy(entries: &[Value], start: &Path) -> FilePolicy {
    let mut files = FilePolicy::default();
    let mut readable = Vec::new();
    for entry in entries {
        let Some(pattern) = parse_path_pattern(&entry["path"], start) else {
            continue;
        };
        match (entry["access"].as_str(), pattern.as_path()) {
            (Some("write"), Some(path)) => files.writable.push(path.to_owned()),
            (Some("read"), Some(path)) => readable.push(path.to_owned()),
            (Some("write"), None) => {}
            (Some("read"), None) => files.read_only.push(pattern),
            // Codex masks a denied directory whole, even where a longer path in it is granted.
            _ => files.always_denied.push(pattern),
        }
    }
    for root in &files.writable {
        let narrowed = readable
            .iter()
            .filter(|path| path.starts_with(root) && !files.writable.contains(path))
            .cloned();
        let metadata = METADATA_DIRECTORIES
            .iter()
            .map(|name| root.join(name))
            .filter(|path| !files.writable.contains(path));
        files.read_only.extend(narrowed.chain(metadata).map(|path| Pattern::from_literal(&path)));
    }
    readable.extend(files.writable.iter().cloned());
    files.readable_roots =
        (!readable.iter().any(|path| path == Path::new("/"))).then_some(readable);
    files
}

/// Returns `None` for `minimal`, which is the system directories, and for an unknown kind.
fn parse_path_pattern(path: &Value, start: &Path) -> Option<Pattern> {
    let literal = match (path["type"].as_str()?, path["value"]["kind"].as_str()) {
        ("path", _) => resolve_pattern_path(path["path"].as_str()?, start),
        ("glob_pattern", _) => return Some(Pattern::new(path["pattern"].as_str()?, start)),
        ("special", Some("root")) => "/".into(),
        ("special", Some("slash_tmp")) => "/tmp".into(),
        ("special", Some("tmpdir")) => {
            env::var_os("TMPDIR").filter(|directory| !directory.is_empty())?.into()
        }
        ("special", Some("project_roots")) => {
            start.join(path["value"]["subpath"].as_str().unwrap_or("."))
        }
        _ => return None,
    };
    Some(Pattern::from_literal(&literal))
}

fn list_filtered_variables(rules: &Value) -> Vec<String> {
    let matchers = |patterns: Vec<&str>| -> Vec<_> {
        let globs = patterns.into_iter().filter_map(|pattern| {
            GlobBuilder::new(&escape_except_wildcards(pattern))
                .backslash_escape(false)
                .case_insensitive(true)
                .build()
                .ok()
        });
        globs.map(|glob| glob.compile_matcher()).collect()
    };
    let mut excluded: Vec<_> = get_strings(rules, "/exclude").collect();
    let mut included: Vec<_> = get_strings(rules, "/include_only").collect();
    for (pattern, action) in rules["filters"].as_object().into_iter().flatten() {
        if action == "include" { included.push(pattern) } else { excluded.push(pattern) }
    }
    if rules
        .get("ignore_default_excludes")
        .is_some_and(|ignore| !is_restriction_enabled(Some(ignore)))
    {
        excluded.extend(["*KEY*", "*SECRET*", "*TOKEN*"]);
    }
    let excluded = matchers(excluded);
    let only = matchers(included);
    list_withheld_variables(|name, _| {
        let inherited = match rules.get("inherit").map(Value::as_str) {
            None | Some(Some("all")) => true,
            Some(Some("core")) => CORE_VARIABLES.contains(&name),
            _ => false,
        };
        // A variable in `set` replaces the value that this process has.
        !inherited
            || excluded.iter().any(|glob| glob.is_match(name))
            || (!only.is_empty() && !only.iter().any(|glob| glob.is_match(name)))
            || (rules["set"].get(name).is_some() && !CORE_VARIABLES.contains(&name))
    })
}
