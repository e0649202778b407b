//! Extracts the section of a file that defines a check, so that the rest can be edited.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{conftest, makefile, settings, vite};
use crate::support::document::{Document, Format, MAX_CONTAINERS};

/// The rules by which a goal's digests were computed. A goal keeps them until it is amended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleVersion {
    /// Every pattern is anchored, `may_change` overrides protection, and a section has only the
    /// keys that are known to affect tests.
    #[default]
    V1,
    V2,
}

impl RuleVersion {
    pub const LATEST: Self = Self::V2;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileSection {
    Whole,
    /// A value in JSON or TOML.
    Key(Vec<String>),
    /// A section of an INI file.
    Section(String),
    /// A make target's rule, and the variables and directives that affect it.
    Recipe(String),
    PytestHooks,
    /// The settings of a package manager that can change how scripts run.
    ScriptSettings,
    /// The part of a Vite configuration that can affect tests.
    ViteTest,
    /// The settings of `Cargo.toml` that can exclude targets from `cargo test`.
    CargoTestSwitches,
}

/// The runners that share configuration files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ecosystem {
    Python,
    Node,
    Cargo,
}

impl Ecosystem {
    /// A description of the files that [`Ecosystem::list_config_sections`] selects.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Python => "pytest's configuration, and hooks in any conftest.py",
            Self::Node => "jest, vitest and mocha configuration",
            Self::Cargo => "cargo and nextest configuration, and test switches in Cargo.toml",
        }
    }

    /// The sections of the file at `path` that configure this ecosystem's test runners.
    pub fn list_config_sections(self, path: &Path) -> Vec<FileSection> {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let part = match (self, name) {
            (Self::Python, "conftest.py") => FileSection::PytestHooks,
            (Self::Python, "pytest.ini" | ".pytest.ini" | "pytest.toml" | ".pytest.toml") => {
                FileSection::Whole
            }
            (Self::Python, "sitecustomize.py" | "usercustomize.py") => FileSection::Whole,
            (Self::Python, "tox.ini") => FileSection::Section("pytest".into()),
            (Self::Python, "setup.cfg") => FileSection::Section("tool:pytest".into()),
            (Self::Python, "entry_points.txt") => FileSection::Section("pytest11".into()),
            (Self::Python, "pyproject.toml") => {
                return vec![
                    FileSection::from_keys(["tool", "pytest"]),
                    FileSection::from_keys(["project", "entry-points", "pytest11"]),
                ];
            }
            (Self::Node, "package.json") => {
                return vec![FileSection::from_keys(["jest"]), FileSection::from_keys(["mocha"])];
            }
            (Self::Node, _)
                if matches!(
                    stem,
                    "jest.config" | "vitest.config" | "vitest.workspace" | ".mocharc"
                ) =>
            {
                FileSection::Whole
            }
            (Self::Node, _) if stem == "vite.config" => FileSection::ViteTest,
            (Self::Cargo, "Cargo.toml") => FileSection::CargoTestSwitches,
            (Self::Cargo, "config" | "config.toml")
                if path.ends_with(Path::new(".cargo").join(name)) =>
            {
                FileSection::Whole
            }
            (Self::Cargo, "nextest.toml") => FileSection::Whole,
            _ => return Vec::new(),
        };
        vec![part]
    }
}

impl FileSection {
    pub fn from_keys<const N: usize>(path: [&str; N]) -> Self {
        Self::Key(path.map(String::from).into())
    }

    /// The display name of this section of `file`.
    pub fn format_label(&self, file: &str) -> String {
        let part = match self {
            Self::Whole => return file.to_owned(),
            Self::Key(path) => path.join("."),
            Self::Section(name) => format!("section {name}"),
            Self::Recipe(target) => format!("target {target}"),
            Self::PytestHooks => "hooks, plug-ins and collection rules".into(),
            Self::ScriptSettings => "script settings".into(),
            Self::ViteTest => "test block".into(),
            Self::CargoTestSwitches => "test switches".into(),
        };
        format!("{file} ({part})")
    }

    /// This section of the file content `bytes`, or `None` if it is absent.
    pub fn extract_from(&self, path: &Path, bytes: &[u8], version: RuleVersion) -> Option<Vec<u8>> {
        let text = String::from_utf8_lossy(bytes);
        let is_v1 = version == RuleVersion::V1;
        let part = match self {
            Self::Whole => return Some(bytes.to_vec()),
            // Padding a file past the parser's limits must not hide a change to it.
            Self::Key(_) | Self::CargoTestSwitches
                if bytes.len() > MAX_CONTAINERS && parse_document(path, bytes).is_none() =>
            {
                text.into_owned()
            }
            Self::Key(keys) => match parse_document(path, bytes) {
                Some(root) => {
                    serialize_sorted(keys.iter().try_fold(&root, |value, key| value.get(key))?)
                }
                // The runner's parser may accept what this one rejects.
                None if text.contains(keys.last()?) => text.into_owned(),
                // An escape sequence can spell the key.
                None if !is_v1 && ["\\u", "\\U", "\\x"].iter().any(|it| text.contains(it)) => {
                    text.into_owned()
                }
                None => return None,
            },
            Self::Section(name) if is_v1 => extract_v1_ini_section(&text, name),
            Self::Section(name) => settings::extract_ini_section(&text, name),
            Self::Recipe(target) if is_v1 => makefile::extract_v1_recipe(&text, target),
            Self::Recipe(target) => makefile::extract_recipe(&text, target),
            Self::PytestHooks => conftest::extract_rules(&text),
            Self::ScriptSettings if is_v1 => {
                let affects_execution = |line: &&str| {
                    ["script-shell", "node-options", "ignore-scripts", "workspace"]
                        .iter()
                        .any(|key| line.trim_start().starts_with(key))
                };
                text.lines().filter(affects_execution).collect()
            }
            Self::ScriptSettings => match parse_document(path, bytes) {
                Some(document) => settings::extract_package_manager_keys(document),
                None if Format::from_extension(path).is_some() => text.into_owned(),
                None => settings::extract_package_manager_lines(&text),
            },
            Self::ViteTest if is_v1 => vite::extract_test_blocks(&text),
            Self::ViteTest => vite::extract_test_settings(&text),
            Self::CargoTestSwitches if is_v1 => {
                extract_v1_cargo_switches(&parse_document(path, bytes)?)
            }
            Self::CargoTestSwitches => parse_document(path, bytes)
                .map_or_else(|| text.into_owned(), settings::extract_cargo_keys),
        };
        (!part.is_empty()).then(|| part.into_bytes())
    }
}

pub fn parse_document(path: &Path, bytes: &[u8]) -> Option<Value> {
    Some(Document::parse("", bytes, Format::from_extension(path)?).ok()?.value)
}

/// Package managers reorder keys when they write a file.
fn serialize_sorted(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}

fn extract_v1_ini_section(text: &str, name: &str) -> String {
    let mut inside = false;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_end).filter(|line| {
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            inside = header.trim() == name;
        }
        inside && !line.is_empty() && !line.trim_start().starts_with(['#', ';'])
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn extract_v1_cargo_switches(manifest: &Value) -> String {
    let listed = ["bin", "test"].into_iter().filter_map(|kind| manifest[kind].as_array()).flatten();
    let is_switched = |target: &&Value| {
        ["test", "doctest", "harness"].iter().any(|switch| target[switch] == false)
            || target.get("required-features").is_some()
    };
    let mut switches: Vec<_> = listed.chain([&manifest["lib"]]).filter(is_switched).collect();
    switches.extend(
        [manifest["package"].get("autotests"), manifest["workspace"].get("default-members")]
            .into_iter()
            .flatten(),
    );
    switches.into_iter().map(serialize_sorted).collect()
}
