//! Finds the project files that a test runner's configuration loads as plugins.

use std::path::{Path, PathBuf};

use donegate_fs::normalize;

use super::files::ProjectFiles;
use super::sections::{Ecosystem, FileSection, RuleVersion};
use crate::gate::get_parent_directory;

/// The jest and vitest settings whose values are files that the runner loads.
const PLUGIN_KEYS: [&str; 6] = [
    "setupFiles",
    "globalSetup",
    "globalTeardown",
    "testEnvironment",
    "reporters",
    "testResultsProcessor",
];

/// The plugins that `file` references, if it configures `ecosystem`, with the protected section of
/// each.
pub fn list_loaded_plugins(
    root: &Path,
    files: &dyn ProjectFiles,
    file: &Path,
    ecosystem: Ecosystem,
) -> Vec<(PathBuf, FileSection)> {
    let parts = ecosystem
        .list_config_sections(file)
        .into_iter()
        .filter_map(|part| part.extract_from(file, &files.read_file(file)?, RuleVersion::LATEST));
    let names =
        parts.flat_map(|text| list_plugin_names(ecosystem, &String::from_utf8_lossy(&text)));
    let directory = root.join(get_parent_directory(file));
    let candidates = names.flat_map(|name| match ecosystem {
        Ecosystem::Python => {
            let module = format!("{}.py", name.replace('.', "/"));
            directory
                .ancestors()
                .map(|base| (base.join(&module), FileSection::PytestHooks))
                .collect()
        }
        _ => vec![(directory.join(name.trim_start_matches("<rootDir>/")), FileSection::Whole)],
    });
    let resolve_candidate = |(path, part): (PathBuf, FileSection)| {
        let path = normalize(&path).strip_prefix(root).ok()?.to_owned();
        files.read_file(&path).map(|_| (path, part))
    };
    candidates.filter_map(resolve_candidate).collect()
}

/// The words in the value of each plugin setting.
fn list_plugin_names(ecosystem: Ecosystem, text: &str) -> Vec<String> {
    let keys =
        if ecosystem == Ecosystem::Python { &["pytest_plugins", "-p "][..] } else { &PLUGIN_KEYS };
    let values = keys.iter().flat_map(|key| text.split(key).skip(1)).filter_map(|rest| {
        let is_list = rest
            .find(['[', '('])
            .is_some_and(|open| rest.find([',', '\n']).is_none_or(|end| open < end));
        rest.split(if is_list { &[']', ')'][..] } else { &[',', '\n'] }).next()
    });
    let words = values
        .flat_map(|value| value.split(|c: char| c.is_whitespace() || "\"'`,:=[({}".contains(c)));
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}
