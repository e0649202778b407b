//! Criteria that are loaded but not yet validated.

use std::path::{Path, PathBuf};
use std::{fs, io, mem};

use serde_json::{Value, json};

use super::formats;
use super::frozen::Gate;
use super::include::{IncludeState, add_mandatory_scope, merge_criteria};
use super::validate::validate_criteria;
use crate::bundle::{
    BundleFormatError, BundleSource, BundleStore, UnpackedBundle, validate_bundle_path,
};
use crate::criteria::{
    Arguments, BUNDLE_DIRECTORY_VARIABLE, Blob, Check, Criteria, Diagnostic, Diagnostics,
    FileContents, Include,
};
use crate::report::ResolvedBundle;
use crate::script::{CollectedScript, SearchScope, collect_script};
use crate::signing::format_fingerprint;
use crate::support::digest::Digest;
use crate::support::document::{Document, Format, read_at_most};
use crate::support::error::{Context, Error, Result};
use crate::support::input_file;
use crate::support::state::state_dir;
use crate::support::workspace::{CRITERIA_FILES, Workspace};

/// Includes transitive includes, so it also bounds the nesting depth.
const MAX_BUNDLES: usize = 64;
/// The maximum size of a file that criteria reference.
const MAX_FILE_BYTES: u64 = 128 << 20;

/// Unvalidated criteria and their source. [`Draft::freeze`] converts them to a [`Gate`].
#[derive(Clone, Debug)]
pub struct Draft {
    /// The decoded criteria.
    pub criteria: Criteria,
    /// The canonical path of the criteria file, if there is one.
    pub file: Option<PathBuf>,
    /// The start directory of the checks, relative to the workspace root.
    pub start: PathBuf,
    /// The root of the workspace, if the criteria were loaded for one.
    pub workspace_root: Option<PathBuf>,
    /// The directories that are searched for referenced files, in order.
    pub search_directories: Vec<PathBuf>,
    /// Referenced files that are already loaded, and so are not searched for.
    pub files: FileContents,
    /// Every file that was read for these criteria, by its unresolved path.
    pub sources: Vec<PathBuf>,
    /// The bundles that have been expanded.
    pub includes: IncludeState,
    /// The number of checks, after the included ones, that were frozen earlier.
    stored_check_count: usize,
    /// Whether the search directory is a bundle in the cache.
    pub is_packed: bool,
    document: Document,
}

impl Draft {
    /// Loads `file` and appends a check for each of `runs`. With neither, loads the nearest
    /// `donegate.toml` in `workspace`.
    pub fn load(workspace: &Workspace, file: Option<&Path>, runs: &[String]) -> Result<Self> {
        Self::load_with(workspace, file, runs, Self::read)
    }

    /// Like [`Draft::load`], but loads `file` with `read`. [`Draft::from_argument`] can use a
    /// registry.
    pub fn load_with(
        workspace: &Workspace,
        file: Option<&Path>,
        runs: &[String],
        read: impl FnOnce(&Path) -> Result<Self>,
    ) -> Result<Self> {
        let mut start = workspace.start.clone();
        let mut draft = match file {
            Some(file) => input_file::load(file, Some(&workspace.root), || read(file))?,
            None if !runs.is_empty() => Self::from_value("--run", json!({}))?,
            None => {
                let file = workspace.find_criteria().ok_or_else(|| {
                    Error::invalid(format!(
                        "no donegate.toml in {}; write one with `donegate init`, or name a check with `--run CMD`",
                        workspace.root.display()
                    ))
                })?;
                start = file.parent().unwrap_or(&workspace.root).to_owned();
                ensure_single_criteria_file(&start)?;
                input_file::validate_links(&file, Some(&workspace.root))?;
                // Opening a FIFO would block indefinitely.
                if !file.is_file() {
                    let name = file.display();
                    return Err(Error::invalid(format!("{name} is not a regular file")));
                }
                input_file::load(&file, Some(&workspace.root), || Self::read(&file))?
            }
        };
        draft.criteria.checks.extend(runs.iter().map(Check::run));
        draft.start = workspace.relative(&start).to_owned();
        draft.workspace_root = Some(workspace.root.clone());
        draft.search_directories.push(start);
        Ok(draft)
    }

    /// Loads the criteria in `file`. Checks start at the workspace root, and file references are
    /// relative to `file`.
    pub fn read(file: &Path) -> Result<Self> {
        if BundleSource::is_bundle_argument(file) {
            return Self::from_argument(file, &BundleStore::offline(&state_dir()?));
        }
        let mut draft = input_file::load(file, None, || Self::new(Document::read(file)?))?;
        // A pipe has no canonical path.
        draft.file = file.canonicalize().ok();
        let absolute = std::path::absolute(file).or_invalid(file.display())?;
        draft.search_directories.extend(absolute.parent().map(Path::to_owned));
        draft.sources.push(absolute);
        Ok(draft)
    }

    /// Decodes criteria from `value`, in any supported format. `name` labels errors.
    pub fn from_value(name: &str, value: Value) -> Result<Self> {
        Self::new(Document::from_value(name, value))
    }

    /// Decodes the criteria in `document`. Checks start at the workspace root. File references do
    /// not resolve until search directories or `files` are set.
    pub fn new(document: Document) -> Result<Self> {
        let criteria = formats::decode_criteria(&document)?.strip_bundle_prefixes()?;
        Ok(Self {
            criteria,
            file: None,
            start: PathBuf::new(),
            workspace_root: None,
            search_directories: Vec::new(),
            files: FileContents::new(),
            includes: IncludeState::default(),
            sources: Vec::new(),
            stored_check_count: 0,
            is_packed: false,
            document,
        })
    }

    /// Every diagnostic that would make [`Draft::freeze`] fail.
    pub fn list_diagnostics(&mut self) -> Vec<Diagnostic> {
        let mut diagnostics = self.resolve_references();
        validate_criteria(&self.criteria, &self.files, &mut diagnostics);
        diagnostics.into_vec()
    }

    /// Reads the referenced files and validates the criteria.
    pub fn freeze(mut self) -> Result<Gate> {
        let diagnostics = self.resolve_references();
        let mut gate = Gate::validate_parts(self.criteria, self.start, self.files, diagnostics)
            .map_err(|diagnostics| {
                render_at_source(&self.document, &self.includes, &diagnostics)
            })?;
        gate.sources = self.sources;
        gate.bundles = self.includes.bundles;
        Ok(gate)
    }

    /// Like [`Draft::freeze`], for criteria that were frozen earlier: see [`Gate::restore`].
    pub fn restore(mut self) -> Result<Gate> {
        self.stored_check_count = self.criteria.checks.len();
        self.freeze()
    }

    /// Like [`Draft::freeze`], but also rejects criteria with no required, measurable condition.
    pub fn freeze_measurable(self) -> Result<Gate> {
        let unmeasurable =
            self.diagnose_unmeasurable().map(|diagnostic| self.render_diagnostics(&[diagnostic]));
        let gate = self.freeze()?;
        unmeasurable.map_or(Ok(gate), Err)
    }

    /// A diagnostic if the criteria have no required, measurable condition.
    pub fn diagnose_unmeasurable(&self) -> Option<Diagnostic> {
        (!self.criteria.is_measurable()).then(|| Diagnostic {
            pointer: "/check".to_owned(),
            code: "nothing_required",
            message: "nothing here is both required and measurable; add a required check or an entry in `outputs`".to_owned(),
        })
    }

    /// An error that shows each diagnostic at its source location.
    pub fn render_diagnostics(&self, diagnostics: &[Diagnostic]) -> Error {
        render_at_source(&self.document, &self.includes, diagnostics)
    }

    /// An error at the source location of `pointer`, a JSON Pointer into the criteria.
    pub fn error_at(&self, pointer: &str, message: impl std::fmt::Display) -> Error {
        self.document
            .error_at(&formats::map_to_source_pointer(&self.document, pointer), message)
            .into()
    }

    /// Reads the referenced files now, before more search directories are added.
    pub fn read_files(&mut self) -> Result<()> {
        let diagnostics = self.read_referenced_files().into_vec();
        if diagnostics.is_empty() { Ok(()) } else { Err(self.render_diagnostics(&diagnostics)) }
    }

    /// Expands includes, assigns default ids and reads the referenced files.
    fn resolve_references(&mut self) -> Diagnostics {
        let expand = |draft: &mut Self| {
            draft.expand(&BundleStore::offline(&state_dir()?), &Arguments::new())
        };
        let failure = self.needs_expansion().then(|| expand(self).err()).flatten();
        let mut diagnostics = self.read_referenced_files();
        diagnostics.stored_check_count =
            self.includes.include_indexes.len() + self.stored_check_count;
        if let Some(error) = failure {
            diagnostics.add("/include", "bad_include", error);
        }
        diagnostics
    }

    fn read_referenced_files(&mut self) -> Diagnostics {
        let mut diagnostics = Diagnostics::default();
        self.criteria.assign_check_ids();
        for (pointer, name) in self.criteria.list_file_references() {
            if !self.files.contains_key(&name) {
                match self.read_referenced_file(&name) {
                    Ok(bytes) => drop(self.files.insert(name, Blob::from(bytes))),
                    Err(cause) => diagnostics.add(
                        pointer,
                        "unreadable_file",
                        format!("cannot read `{name}`: {cause}"),
                    ),
                }
            }
        }
        for name in super::schemas::list_optional_schema_files(&self.criteria) {
            if let Ok(bytes) = self.read_referenced_file(&name) {
                self.files.insert(name, Blob::from(bytes));
            }
        }
        diagnostics
    }

    /// Reads the script `name` and its imports.
    pub fn collect_script(&self, name: &str) -> io::Result<CollectedScript> {
        let directory = self.search_directories.iter().find(|it| it.join(name).exists());
        let directory = directory.ok_or(io::ErrorKind::NotFound)?;
        let scope = SearchScope {
            directory: directory.canonicalize()?,
            root: self.workspace_root.as_deref().map(Path::canonicalize).transpose()?,
            is_packed: self.is_packed,
        };
        collect_script(&scope, name)
    }

    /// Whether `path` resolves to a file under the workspace or the criteria file's directory.
    fn is_in_search_directories(&self, path: &Path) -> io::Result<bool> {
        let root = self.workspace_root.as_deref();
        let resolved = path.canonicalize()?;
        let mut directories = self.search_directories.iter().map(PathBuf::as_path).chain(root);
        Ok(directories.any(|directory| {
            directory.canonicalize().is_ok_and(|directory| resolved.starts_with(directory))
        }))
    }

    fn read_referenced_file(&mut self, name: &str) -> io::Result<Vec<u8>> {
        let mut candidates = self.search_directories.iter().map(|directory| directory.join(name));
        let path = candidates.find(|path| path.exists()).ok_or_else(|| {
            match self.search_directories.first() {
                Some(directory) => {
                    io::Error::other(format!("it is not in {}", directory.display()))
                }
                None => io::Error::other("inline criteria have no directory to search"),
            }
        })?;
        if self.criteria.inject.iter().any(|injection| injection.from == name) {
            let directory =
                self.search_directories.iter().find(|directory| directory.join(name) == path);
            return super::inject::pack_injection(
                directory.unwrap_or(&path),
                name,
                &mut self.sources,
            );
        }
        if self.criteria.checks.iter().any(|check| check.script.as_deref() == Some(name)) {
            let CollectedScript { script, sources } = self.collect_script(name)?;
            sources.values().for_each(|path| input_file::record_input(path));
            self.sources.extend(sources.into_values().chain([path]));
            return Ok(script.encode()?);
        }
        // A schema is shown to the agent, so criteria could otherwise leak any JSON file.
        if self.criteria.get_schema_file() == Some(name) {
            if !self.is_in_search_directories(&path)? {
                return Err(io::Error::other("the file is outside the workspace; copy it there"));
            }
            input_file::validate_links(&path, self.workspace_root.as_deref())
                .and_then(|()| input_file::validate_disclosure(&path, self.file.as_deref()))
                .map_err(io::Error::other)?;
        }
        // Opening a FIFO would block indefinitely.
        if !fs::metadata(&path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let bytes = read_at_most(&path, MAX_FILE_BYTES)?;
        input_file::record_input(&path);
        self.sources.push(path);
        Ok(bytes)
    }

    /// Loads the bundle or criteria file that `argument` names.
    pub fn from_argument(argument: &Path, store: &BundleStore) -> Result<Draft> {
        if !BundleSource::is_bundle_argument(argument) {
            return Draft::read(argument);
        }
        let name = argument.to_string_lossy();
        let source = BundleSource::parse(&name, "".as_ref())?;
        let mut draft = load_bundle_draft(&name, &store.open(&source)?)?;
        draft.sources.extend(source.get_local_path());
        Ok(draft)
    }

    /// Binds `arguments` to the bundle's parameters, and inserts included checks before the draft's
    /// own. [`Draft::freeze`] otherwise does this offline and with no arguments.
    pub fn expand(&mut self, store: &BundleStore, arguments: &Arguments) -> Result<()> {
        if self.needs_expansion() || !arguments.is_empty() {
            // Expand a clone, so that an error cannot leave a draft with some includes missing.
            let mut expanded = self.clone();
            expanded.expand_recursively(store, arguments, &mut 0)?;
            *self = expanded;
        }
        Ok(())
    }

    /// Whether [`Draft::expand`] has parameters to bind or includes to resolve.
    pub fn needs_expansion(&self) -> bool {
        self.includes.unbound.is_some()
            || self.criteria.bundle.is_some()
            || !self.criteria.include.is_empty()
    }

    fn expand_recursively(
        &mut self,
        store: &BundleStore,
        arguments: &Arguments,
        bundle_count: &mut usize,
    ) -> Result<()> {
        let own_digest = self.includes.unbound.take();
        let metadata = self.criteria.bundle.take();
        // An unpacked bundle's files are in the directory of its criteria file.
        let directory = match (own_digest, &metadata) {
            (Some(digest), _) => Some(digest.to_string()),
            (None, Some(_)) => {
                self.search_directories.first().map(|it| it.to_string_lossy().into_owned())
            }
            (None, None) => None,
        };
        let mut variables = (metadata.unwrap_or_default().build_variables(arguments))
            .map_err(|cause| self.error_at("/bundle/params", cause))?;
        variables
            .extend(directory.map(|directory| (BUNDLE_DIRECTORY_VARIABLE.to_owned(), directory)));
        self.criteria.assign_check_ids();
        for check in &mut self.criteria.checks {
            check.env.extend(variables.iter().cloned());
        }
        for service in &mut self.criteria.services {
            service.env.extend(variables.iter().cloned());
        }

        for (index, include) in mem::take(&mut self.criteria.include).iter().enumerate() {
            *bundle_count += 1;
            let included = match *bundle_count {
                ..=MAX_BUNDLES => {
                    self.merge_include(index, include, own_digest, store, bundle_count)
                }
                _ => Err(Error::invalid(format!("more than the limit of {MAX_BUNDLES} bundles"))),
            };
            included.map_err(|error| {
                let located = self.error_at(&format!("/include/{index}/ref"), &error);
                error.with_message(located)
            })?;
        }
        Ok(())
    }

    fn merge_include(
        &mut self,
        index: usize,
        include: &Include,
        within: Option<Digest>,
        store: &BundleStore,
        bundle_count: &mut usize,
    ) -> Result<()> {
        let base = self.search_directories.first().map_or(Path::new(""), PathBuf::as_path);
        let source = BundleSource::parse(&include.reference, base)?;
        self.sources.extend(source.get_local_path());
        let mut inner =
            load_bundle_draft(&include.reference, &include.open_bundle(source, store)?)?;
        let prefix = include.get_id_prefix(inner.criteria.bundle.as_ref());
        let has_mandatory_check = inner.criteria.checks.iter().any(|check| check.mandatory);
        inner.expand_recursively(store, &include.params, bundle_count)?;
        if has_mandatory_check {
            add_mandatory_scope(&mut inner.criteria);
        }
        inner.includes.bundles[0].within = within;
        inner.includes.bundles[0].skipped = include.remove_skipped_checks(&mut inner.criteria)?;

        let prefixed = |name: &str| format!("{prefix}/{name}");
        for check in &mut inner.criteria.checks {
            for id in check.depends_on.iter_mut().flatten().chain([&mut check.id]) {
                *id = prefixed(id);
            }
        }
        for service in &mut inner.criteria.services {
            service.id = prefixed(&service.id);
        }
        for scope in &mut inner.criteria.mandatory_scopes {
            let service_ids = scope.services.iter_mut().map(|service| &mut service.id);
            scope.check_ids.iter_mut().chain(service_ids).for_each(|id| *id = prefixed(id));
        }
        for skipped in inner.includes.bundles.iter_mut().flat_map(|used| &mut used.skipped) {
            skipped.id = prefixed(&skipped.id);
        }
        // The digest prefix prevents collisions with files of the including criteria or other
        // bundles.
        let digest = inner.includes.bundles[0].digest;
        let add_digest_prefix = |name: &str| format!("{digest}/{name}");
        let named = inner.criteria.list_file_references();
        for (name, blob) in mem::take(&mut inner.files) {
            // The others are schemas that are named by their content.
            let is_named = named.iter().any(|(_, it)| *it == name);
            self.files.insert(if is_named { add_digest_prefix(&name) } else { name }, blob);
        }

        inner.criteria.rename_files(add_digest_prefix);
        let added = merge_criteria(&mut self.criteria, inner.criteria)?;
        let insert_index = self.includes.include_indexes.len();
        self.includes.include_indexes.extend(added.iter().map(|_| index));
        self.criteria.checks.splice(insert_index..insert_index, added);
        self.includes.bundles.append(&mut inner.includes.bundles);
        Ok(())
    }
}

/// Loads a bundle's criteria, which can reference only the bundle's own files.
pub fn load_bundle_draft(name: &str, bundle: &UnpackedBundle) -> Result<Draft> {
    let json = bundle.header.contents.criteria.get().as_bytes();
    // The JSON is one generated line, so errors name fields instead of positions.
    let value = Document::parse(name, json, Format::Json)?.value;
    let mut draft = Draft::from_value(name, value)?;
    for (_, path) in draft.criteria.list_bundled_files() {
        validate_bundle_path(&path).map_err(|error: BundleFormatError| error.into_error(name))?;
    }
    draft.search_directories = vec![bundle.directory.clone()];
    draft.is_packed = true;
    draft.read_files()?;
    draft.stored_check_count = draft.criteria.checks.len();
    draft.includes.unbound = Some(bundle.header.digest);
    draft.includes.bundles.push(ResolvedBundle {
        reference: name.to_owned(),
        digest: bundle.header.digest,
        signers: bundle.signatures.list_signers().iter().map(format_fingerprint).collect(),
        within: None,
        skipped: Vec::new(),
    });
    Ok(draft)
}

/// Choosing one of several criteria files would silently drop the checks of the others.
fn ensure_single_criteria_file(directory: &Path) -> Result<()> {
    let exists = |name: &&str| directory.join(name).symlink_metadata().is_ok();
    let names: Vec<_> = CRITERIA_FILES.into_iter().filter(exists).collect();
    if names.len() > 1 {
        return Err(Error::invalid(format!(
            "{} has more than one criteria file ({}); keep one, or pass one as an argument",
            directory.display(),
            names.join(", ")
        )));
    }
    Ok(())
}

fn render_at_source(
    document: &Document,
    links: &IncludeState,
    diagnostics: &[Diagnostic],
) -> Error {
    // Locating a pointer parses the whole document again.
    const MAX_RENDERED_DIAGNOSTICS: usize = 10;
    let render = |diagnostic: &Diagnostic| {
        let Diagnostic { pointer, code, message } = diagnostic;
        document
            .error_at(
                &formats::map_to_source_pointer(
                    document,
                    &links.map_to_unexpanded_pointer(pointer),
                ),
                format!("{message} [{code}]"),
            )
            .to_string()
    };
    let mut lines: Vec<String> =
        diagnostics.iter().take(MAX_RENDERED_DIAGNOSTICS).map(render).collect();
    if diagnostics.len() > MAX_RENDERED_DIAGNOSTICS {
        lines.push(format!(
            "and {} more; `donegate explain` lists them all",
            diagnostics.len() - MAX_RENDERED_DIAGNOSTICS
        ));
    }
    Error::invalid(lines.join("\n"))
}
