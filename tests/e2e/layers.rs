//! Imports point down only: within each crate, and between crates.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::get_repository_root;

/// Each crate's top-level modules, lowest layer first. A module may import only earlier ones.
const LAYERS: [(&str, &str); 5] = [
    (
        "runner",
        "golden registry image policy render authoring receipt batch goal flow agent cli main",
    ),
    ("runner/core", "support criteria report signing bundle secrets script gate rules evaluate"),
    ("runner/shell", "compile lint status test_command prerequisites"),
    (
        "host",
        "sys channel capture read_set trace job deadline logging helper capabilities image spec environment virtualenv \
         layout view scratch jail engine worker compiler code_cache supervisor denial sandbox inputs entry host",
    ),
    (
        "guests/interpreter",
        "stop system variables locale streams glob state pattern call expand pipeline walk search tools \
         executor",
    ),
];

fn list_source_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { list_source_files(&path) } else { vec![path] })
        .collect()
}

/// The names that `source` imports from the crate's root. `depth` is its module's nesting depth.
fn list_root_imports(source: &str, depth: usize) -> BTreeSet<String> {
    let product_code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Regex::new("//.*").unwrap().replace_all(product_code, "");
    let path = format!(r"[^:\w](?:crate::|(?:super::){{{depth}}})(\w+|\{{[^;]*\}})");
    let list_item = Regex::new(r"[{,]\s*(\w+)").unwrap();
    let mut names = BTreeSet::new();
    for found in Regex::new(&path).unwrap().captures_iter(&code) {
        if found[1].starts_with('{') {
            names.extend(list_item.captures_iter(&found[1]).map(|item| item[1].to_owned()));
        } else {
            names.insert(found[1].to_owned());
        }
    }
    names
}

#[test]
fn import_scanner_finds_every_path_to_the_root() {
    let source =
        "\nuse crate::a::X;\nuse crate::{b, C};\nuse super::super::d;\nuse super::e; // crate::f";
    assert_eq!(Vec::from_iter(list_root_imports(source, 2)), ["C", "a", "b", "d"]);
}

#[test]
fn modules_import_only_lower_layers() {
    let mut violations = Vec::new();
    for (package, layers) in LAYERS {
        let layers: Vec<_> = layers.split_whitespace().collect();
        let root = get_repository_root().join(package).join("src");
        for file in list_source_files(&root) {
            let path = file.strip_prefix(&root).unwrap().with_extension("");
            let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap()).collect();
            let is_product_code = file.extension().is_some_and(|extension| extension == "rs")
                && !parts.ends_with(&["tests"]);
            if parts == ["lib"] || !is_product_code {
                continue;
            }
            let index = layers.iter().position(|layer| *layer == parts[0]);
            let index = index.unwrap_or_else(|| panic!("add {} to LAYERS", file.display()));
            let depth = parts.len() - usize::from(parts.ends_with(&["mod"]));
            // A name that lib.rs re-exports is a violation too, since it hides its layer.
            for name in list_root_imports(&fs::read_to_string(&file).unwrap(), depth) {
                // An exported macro is always at the root.
                if !layers[..=index].contains(&name.as_str()) && !name.starts_with("impl_") {
                    violations.push(format!("{} imports crate::{name}", file.display()));
                }
            }
        }
    }
    assert!(violations.is_empty(), "upward imports:\n{}", violations.join("\n"));
}

#[test]
fn lower_crates_exclude_heavy_dependencies() {
    let cases: [(&str, &[&str]); 3] = [
        ("donegate-shell", &["wasmtime"]),
        ("donegate-tree", &["wasmtime"]),
        ("donegate-core", &["clap", "rusqlite", "reqwest", "oci-client", "rmcp"]),
    ];
    for (package, excluded) in cases {
        let output = std::process::Command::new(env!("CARGO"))
            .args(["tree", "--offline", "--prefix", "none", "--package", package])
            .current_dir(get_repository_root())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let tree = String::from_utf8(output.stdout).unwrap();
        for name in tree.lines().filter_map(|line| line.split(' ').next()) {
            assert!(!excluded.contains(&name), "{package} depends on {name}");
        }
    }
}
