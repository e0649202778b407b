//! Finds the modules and packages that Python imports, from its text alone. A package is frozen
//! whole, so only the first component of an absolute import matters.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, io};

use super::PACKAGE_PREFIX;
use super::collector::{Collector, SearchScope};

pub(super) fn collect_imports(collector: &mut Collector<'_>) -> io::Result<()> {
    let scope = collector.scope;
    let entry = PathBuf::from(&collector.script.entry);
    let local_prefix = entry.parent().unwrap_or(Path::new(""));
    let local_directory = donegate_fs::normalize(&scope.directory.join(local_prefix));
    let mut roots = vec![(local_prefix, local_directory)];
    let package_directory = find_package_directory(scope);
    roots.extend(package_directory.clone().map(|directory| (Path::new(PACKAGE_PREFIX), directory)));
    // The runtime has this module. A virtualenv may have the client library of the same name.
    let mut seen = BTreeSet::from(["donegate".to_owned()]);
    while let Some(importer) = collector.unscanned.pop() {
        if !importer.ends_with(".py") {
            continue;
        }
        for module in list_imported_names(&collector.script.files[&importer]) {
            if seen.insert(module.clone()) {
                add_module(collector, &roots, &module)?;
            }
        }
    }
    // An unused virtualenv must not affect the criteria's digest.
    if collector.script.files.keys().any(|name| Path::new(name).starts_with(PACKAGE_PREFIX)) {
        collector.script.package_directory =
            package_directory.map(|directory| scope.to_relative_path(&directory));
    }
    Ok(())
}

/// The `site-packages` of a bundle, of `$VIRTUAL_ENV`, or of the nearest `.venv`.
fn find_package_directory(scope: &SearchScope) -> Option<PathBuf> {
    if scope.is_packed {
        return Some(scope.directory.join(PACKAGE_PREFIX));
    }
    let active = env::var_os("VIRTUAL_ENV").and_then(|path| Path::new(&path).canonicalize().ok());
    let local = scope.list_directories().map(|directory| directory.join(".venv"));
    active.into_iter().chain(local).find_map(|environment| {
        let versions = environment.join("lib").read_dir().ok()?.flatten();
        let directories = versions.map(|version| version.path().join("site-packages"));
        directories.filter(|directory| directory.is_dir()).max()
    })
}

/// Adds `module` in Python's order: a package, a file, and only then a namespace package.
fn add_module(
    collector: &mut Collector<'_>,
    roots: &[(&Path, PathBuf)],
    module: &str,
) -> io::Result<()> {
    let file_name = format!("{module}.py");
    for (prefix, directory) in roots {
        if directory.join(module).join("__init__.py").is_file() {
            return add_tree(collector, &prefix.join(module), &directory.join(module), true);
        }
        if directory.join(&file_name).is_file() {
            return add_tree(collector, &prefix.join(&file_name), &directory.join(file_name), true);
        }
    }
    for (prefix, directory) in roots.iter().filter(|(_, it)| it.join(module).is_dir()) {
        add_tree(collector, &prefix.join(module), &directory.join(module), false)?;
    }
    Ok(())
}

/// Adds the Python files at and below `path` and, if `includes_data`, the other text files.
fn add_tree(
    collector: &mut Collector<'_>,
    name: &Path,
    path: &Path,
    includes_data: bool,
) -> io::Result<()> {
    let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    if path.symlink_metadata()?.is_dir() {
        let includes_data = includes_data || path.join("__init__.py").is_file();
        for entry in path.read_dir()? {
            let child = entry?.file_name();
            if !child.as_encoded_bytes().starts_with(b".") && child != "__pycache__" {
                add_tree(collector, &name.join(&child), &path.join(&child), includes_data)?;
            }
        }
    } else if path.is_file() {
        let is_data = includes_data && !["so", "pyi", "pyc"].contains(&extension);
        if extension == "py" || is_data {
            collector.add_file(name.to_string_lossy().into_owned(), path)?;
        }
    }
    Ok(())
}

/// The first component of each absolute import in `text`.
fn list_imported_names(text: &str) -> Vec<String> {
    let text = text.trim_start_matches('\u{feff}').replace("\\\n", " ");
    let modules = text.split(['\n', ';', ':']).flat_map(|statement| {
        match statement.trim_start().split_once(char::is_whitespace) {
            Some(("import", rest)) => rest.split(',').collect(),
            Some(("from", rest)) => vec![rest],
            Some(("lazy", rest)) => rest.split([',', ' ']).collect(),
            _ => Vec::new(),
        }
    });
    let is_separator = |character: char| !character.is_alphanumeric() && character != '_';
    let names = modules.filter_map(|module| module.trim_start().split(is_separator).next());
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn list_imported_names_finds_first_components_of_absolute_imports() {
        let text = "import a.b as c, d\nfrom e.f import g, h\nfrom . import i\nfrom .j import k
try: import l; import m, \\\n  n\r\nimportant = 1\n# import o";
        assert_eq!(super::list_imported_names(text), ["a", "d", "e", "l", "m", "n"]);
    }
}
