//! `DONEGATE_BASE`, `DONEGATE_CHANGED_FILES`, `DONEGATE_DIFF` and `DONEGATE_FILES`. Each costs a scan
//! and a copy, so it is set only if a check, or a file that a check runs, contains its name.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use donegate_fs::is_under_any;
use donegate_host::{Inject, ScratchDirectory};
use donegate_tree::{Entry, EntryKind, Tree, quote_path, read_regular_file};
use memchr::memmem;

use super::request::Request;
use crate::bundle::BundleDirectories;
use crate::criteria::{BUNDLE_DIRECTORY_VARIABLE, Check, strip_bundle_prefix};
use crate::gate::{Gate, Route};
use crate::support::error::{Context, Error, Result};

const BASE_VARIABLE: &str = "DONEGATE_BASE";
const CHANGED_FILES_VARIABLE: &str = "DONEGATE_CHANGED_FILES";
const DIFF_VARIABLE: &str = "DONEGATE_DIFF";
/// The only one that needs no base.
const FILES_VARIABLE: &str = "DONEGATE_FILES";
/// The functions of a script's `donegate` module that read a variable.
const SCRIPT_FUNCTIONS: [(&str, &str); 5] = [
    ("changedFiles", CHANGED_FILES_VARIABLE),
    ("changed_files", CHANGED_FILES_VARIABLE),
    ("glob", FILES_VARIABLE),
    ("readDiff", DIFF_VARIABLE),
    ("read_diff", DIFF_VARIABLE),
];
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// The variables of one evaluation. Dropping it removes their files.
#[derive(Default)]
pub(super) struct BaseVariables {
    pub values: Vec<(String, String)>,
    /// The directory that checks must be able to read.
    pub directory: Option<PathBuf>,
    _scratch: Option<ScratchDirectory>,
}

impl BaseVariables {
    /// The paths under `overlay` are as the base has them, so they are not part of the change.
    pub fn create(
        gate: &Gate,
        request: &Request,
        bundles: &BundleDirectories,
        overlay: &[Inject],
        state: &Path,
    ) -> Result<Self> {
        let mut names = BTreeSet::new();
        let mut is_required = request.base.is_explicit();
        for (index, check) in gate.criteria().checks.iter().enumerate() {
            let texts = (check.run.iter().chain(&check.args).chain(&check.stdin))
                .chain(check.env.iter().flat_map(|(name, value)| [name, value]));
            let direct: Vec<_> = texts.flat_map(|text| find_names(text.as_bytes())).collect();
            is_required |= !direct.is_empty();
            names.extend(direct);
            if let Some(module) = check.module.as_ref().and_then(|name| gate.files().get(name)) {
                names.extend(find_names(module));
            }
            if let Some(script) = &gate.prepared()[index].frozen_script {
                names.extend(script.list_texts().flat_map(|text| find_names(text.as_bytes())));
                let called = SCRIPT_FUNCTIONS.iter().filter(|(name, _)| script.may_call(name));
                names.extend(called.map(|(_, variable)| *variable));
            }
            let mut scripts = list_scripts(gate, check, request, bundles);
            // A compiled check runs no script, and may name many files.
            scripts.retain(|path| path.is_file());
            if !scripts.is_empty()
                && !matches!(Route::select(gate, index, None), Route::Compiled(_))
            {
                let texts = scripts.iter().flat_map(|it| read_regular_file(it, MAX_SCRIPT_BYTES));
                texts.for_each(|text| names.extend(find_names(&text)));
            }
        }
        if names.is_empty() {
            return Ok(Self::default());
        }
        match Self::write_files(&names, request, overlay, state) {
            // A script or module that also works without a base may run where there is none.
            Err(_) if !is_required && names.contains(FILES_VARIABLE) => {
                Self::write_files(&[FILES_VARIABLE].into(), request, overlay, state)
            }
            Err(_) if !is_required => Ok(Self::default()),
            result => result,
        }
    }

    fn write_files(
        names: &BTreeSet<&str>,
        request: &Request,
        overlay: &[Inject],
        state: &Path,
    ) -> Result<Self> {
        let context = "cannot write the base's files";
        let needs_base = names.iter().any(|name| *name != FILES_VARIABLE);
        let mut changes = needs_base.then(|| request.load_changes(state)).transpose()?;
        let restored: BTreeSet<_> = overlay.iter().map(|inject| inject.path.as_path()).collect();
        if let Some(set) = &mut changes {
            set.changes.retain(|change| !change.path.ancestors().any(|it| restored.contains(it)));
        }
        let scratch = ScratchDirectory::new(state).or_fault(context)?;
        let directory = scratch.path.join("base");
        fs::create_dir(&directory).or_fault(context)?;
        let mut values = Vec::new();
        for &name in names {
            let path = directory.join(name["DONEGATE_".len()..].to_ascii_lowercase());
            match (name, &changes) {
                (BASE_VARIABLE, Some(changes)) => changes.export_base(&path)?,
                (DIFF_VARIABLE, Some(changes)) => {
                    let mut file = BufWriter::new(File::create_new(&path).or_fault(context)?);
                    changes.write_diff(&mut file)?;
                    file.flush().or_fault(context)?;
                }
                (CHANGED_FILES_VARIABLE, Some(changes)) => {
                    let paths = changes.changes.iter().map(|change| change.path.as_path());
                    fs::write(&path, format_paths(paths)).or_fault(context)?;
                }
                _ => fs::write(&path, list_workspace_files(request, state)?).or_fault(context)?,
            }
            values.push((name.to_owned(), path.to_string_lossy().into_owned()));
        }
        Ok(Self { values, directory: Some(directory), _scratch: Some(scratch) })
    }
}

fn format_paths<'a>(paths: impl Iterator<Item = &'a Path>) -> String {
    paths.map(|path| quote_path(path) + "\n").collect()
}

/// The regular files that git tracks or does not ignore, and that checks may read.
fn list_workspace_files(request: &Request, state: &Path) -> Result<String> {
    let tree = Tree::scan(&request.workspace, state, &[]).map_err(Error::refused)?;
    let is_listed = |entry: &&Entry| {
        let path = request.workspace.join(entry.path());
        let is_file = match entry.kind {
            EntryKind::Opaque => path.is_file(),
            kind => kind != EntryKind::Symlink,
        };
        is_file && !is_under_any(&path, &request.capabilities.deny_read)
    };
    Ok(format_paths(tree.entries().iter().filter(is_listed).map(Entry::path)))
}

fn find_names(text: &[u8]) -> impl Iterator<Item = &'static str> {
    [BASE_VARIABLE, CHANGED_FILES_VARIABLE, DIFF_VARIABLE, FILES_VARIABLE]
        .into_iter()
        .filter(move |name| memmem::find(text, name.as_bytes()).is_some())
}

/// The paths that `check` names in the workspace or its bundle, and its task runner's file.
fn list_scripts(
    gate: &Gate,
    check: &Check,
    request: &Request,
    bundles: &BundleDirectories,
) -> Vec<PathBuf> {
    let cwd = request.workspace.join(gate.start()).join(check.cwd.clone().unwrap_or_default());
    let environment = bundles.resolve_environment(&check.env);
    let bundle = environment.iter().find(|(name, _)| name == BUNDLE_DIRECTORY_VARIABLE);
    let command = check.run.as_deref().unwrap_or_default().replace(['"', '\''], "");
    let words = command.split(|it: char| it.is_whitespace() || ";&|()<>=".contains(it));
    let resolve = |word: &str| match (word, strip_bundle_prefix(word)) {
        (_, Some(path)) => Some(Path::new(&bundle?.1).join(path)),
        ("make", _) => Some(cwd.join("Makefile")),
        ("just", _) => Some(cwd.join("justfile")),
        ("npm" | "pnpm" | "yarn" | "bun", _) => Some(cwd.join("package.json")),
        _ => word.contains(['.', '/']).then(|| cwd.join(word)).filter(|_| !word.starts_with('/')),
    };
    words.chain(check.args.iter().map(String::as_str)).filter_map(resolve).collect()
}
