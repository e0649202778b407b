//! Packs criteria and the files that they reference into a `.gate` file, and signs one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use donegate_core::bundle::{
    BundleContents, BundleFormatError, BundleStore, PackedBundle, PackedFile, SIGNATURE_NAMESPACE,
    read_bundle_file, write_bundle_file,
};
use donegate_core::criteria::{
    BUNDLE_DIRECTORY_VARIABLE, BundleMetadata, Criteria, Injection, strip_bundle_prefix,
};
use donegate_core::gate::{Draft, MAX_INJECTION_BYTES};
use donegate_core::script::{FrozenScript, Language, PythonRuntime, RuntimeRequest};
use donegate_core::signing::Signer;
use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::paths::is_contained_relative_path;
use donegate_core::support::state::state_dir;
use globset::GlobBuilder;
use serde::Serialize;

/// What [`pack`] has written.
#[derive(Serialize)]
pub struct PackSummary {
    pub digest: Digest,
    pub checks: usize,
    pub files: usize,
    pub bytes: u64,
    pub warnings: Vec<String>,
}

/// Writes the bundle of a draft that has not been expanded. Its bytes depend on the meaning of the
/// criteria, and on the files' names, contents and executable bits, and on nothing else.
pub fn pack_bundle(draft: &Draft, store: &BundleStore, output: &Path) -> Result<PackSummary> {
    if !draft.includes.bundles.is_empty() {
        return Err(Error::invalid("that is a bundle already; name a criteria file"));
    }
    let mut criteria = draft.criteria.clone();
    criteria.assign_check_ids();
    let about = criteria.bundle.clone().unwrap_or_default();
    let mut expanded = draft.clone();
    // A gate loads injected files into memory. Packing does not need their content, so use stubs.
    expanded.files.extend(criteria.inject.iter().map(|it| (it.from.clone(), Vec::new().into())));
    expanded.expand(store, &about.build_placeholders())?;
    let gate = expanded.freeze_measurable()?;

    let directory = draft.search_directories.first().cloned().unwrap_or_default();
    let mut sources = Sources { output: output.canonicalize().ok(), ..Sources::default() };
    let optional = donegate_core::gate::list_optional_schema_files(&criteria).into_iter();
    let optional = optional.filter(|name| gate.files().contains_key(name));
    for (pointer, name) in
        criteria.list_bundled_files().into_iter().chain(optional.map(|name| (String::new(), name)))
    {
        let path =
            draft.search_directories.iter().map(|it| it.join(&name)).find(|path| path.exists());
        let added = sources.add(to_bundle_path(&name), &path.unwrap_or(directory.join(&name)));
        added.map_err(|cause| draft.error_at(&pointer, cause))?;
    }
    for (index, check) in criteria.checks.iter().enumerate() {
        let Some(name) = &check.script else { continue };
        let to_error = |cause| draft.error_at(&format!("/check/{index}/script"), cause);
        for (name, path) in list_script_files(draft, name)? {
            if !is_contained_relative_path(name.as_ref()) {
                return Err(to_error(BundleFormatError::BadPath(name).to_string()));
            }
            sources.add(name, &path).map_err(to_error)?;
        }
    }
    for (pointer, name) in list_referenced_paths(&criteria) {
        sources
            .add_relative_path(&directory, &name)
            .map_err(|cause| draft.error_at(&pointer, cause))?;
    }
    for (index, pattern) in about.files.iter().enumerate() {
        let added = sources.add_matching(&directory, pattern);
        added.map_err(|cause| draft.error_at(&format!("/bundle/files/{index}"), cause))?;
    }

    let json = criteria.to_json_with_names(to_bundle_path)?;
    let local = list_local_paths(&directory);
    let text = json.to_string();
    if let Some(path) = local.iter().find(|path| contains_path(text.as_bytes(), path)) {
        return Err(draft.error_at("", format!(
            "the criteria name {path}, a path of this machine; use a relative path, ~ or ${BUNDLE_DIRECTORY_VARIABLE}"
        )));
    }
    let contents = BundleContents {
        criteria: serde_json::value::to_raw_value(&json).or_fault("cannot store the criteria")?,
        files: sources.measure()?,
    };
    for (index, Injection { from, .. }) in criteria.inject.iter().enumerate() {
        let name = to_bundle_path(from);
        let files = contents.files.iter().filter(|file| Path::new(&file.path).starts_with(&name));
        if files
            .map(|file| file.size)
            .reduce(u64::saturating_add)
            .is_none_or(|size| size > MAX_INJECTION_BYTES)
        {
            let reason = format!(
                "`{from}` must contain at least one file, and at most {} MiB",
                MAX_INJECTION_BYTES >> 20
            );
            return Err(draft.error_at(&format!("/inject/{index}"), reason));
        }
    }
    let layer_file =
        store.cache.create_temporary_file().or_fault("cannot write the bundle cache")?;
    let open = |file: &PackedFile| File::open(&sources.paths[&file.path]);
    let packed = PackedBundle::build(&contents, build_annotations(about), open, layer_file)
        .map_err(|error| error.into_error(output.display()))?;
    write_bundle_file(&packed, output)?;

    let warnings = gate.files().iter().filter_map(|(name, bytes)| {
        // Only the texts of a frozen script are packed, and not its directories.
        if let Some(script) = FrozenScript::decode(bytes) {
            let has_path = |path: &&String| {
                script.list_texts().any(|text| contains_path(text.as_bytes(), path))
            };
            let path = local.iter().find(has_path)?;
            return Some(format!("{name} or one of its imports contains the path {path}"));
        }
        let path = local.iter().find(|path| contains_path(bytes, path))?;
        Some(format!("{name} contains the path {path}; rustc's --remap-path-prefix keeps it out"))
    });
    Ok(PackSummary {
        digest: packed.header.digest,
        checks: gate.criteria().checks.len(),
        files: contents.files.len(),
        bytes: contents.compute_total_size(),
        warnings: warnings.collect(),
    })
}

/// The bundle path and source path of the script `name`, its imports and its runtime.
fn list_script_files(draft: &Draft, name: &str) -> Result<Vec<(String, PathBuf)>> {
    let collected = draft.collect_script(name).or_invalid(format_args!("cannot pack {name}"))?;
    let mut files = Vec::from_iter(collected.sources);
    if collected.script.get_language() == Language::Python {
        let runtime = PythonRuntime::find_or_build(RuntimeRequest {
            state_directory: &state_dir()?,
            workspace: draft.workspace_root.as_deref(),
            cancel: &Default::default(),
            deadline: None,
            on_build: &mut || {},
        })?;
        files.extend(runtime.list_files());
    }
    Ok(files)
}

/// Adds a signature to the bundle in `file`, which keeps its digest, and writes it to `output`.
pub fn sign_bundle(file: &Path, signer: &Signer, output: &Path) -> Result<Digest> {
    let mut packed = read_bundle_file(file)?;
    packed.unpack(None).map_err(|error| error.into_error(file.display()))?;
    let signature =
        signer.sign_with_namespace(SIGNATURE_NAMESPACE, &packed.header.manifest_json)?;
    packed.signatures.extend([signature]);
    write_bundle_file(&packed, output)?;
    Ok(packed.header.digest)
}

/// The source path of each file to pack, keyed by its path in the bundle.
#[derive(Default)]
struct Sources {
    paths: BTreeMap<String, PathBuf>,
    bytes: u64,
    /// An existing output file, which is excluded from the bundle.
    output: Option<PathBuf>,
}

type AddResult = std::result::Result<(), String>;

impl Sources {
    /// Adds a file, or all that is in a directory.
    fn add(&mut self, name: String, path: &Path) -> AddResult {
        self.walk(name, path, &|_| true)
    }

    fn add_relative_path(&mut self, directory: &Path, name: &str) -> AddResult {
        let is_whole_directory = Path::new(name).components().all(|part| part == Component::CurDir);
        if !is_whole_directory && !is_contained_relative_path(name.as_ref()) {
            return Err(BundleFormatError::BadPath(name.to_owned()).to_string());
        }
        self.add(normalize_path(name), &directory.join(name))
    }

    fn add_matching(&mut self, directory: &Path, pattern: &str) -> AddResult {
        let Some(wildcard) = pattern.find(['*', '?', '[', '{']) else {
            return self.add_relative_path(directory, pattern);
        };
        let stem = &pattern[..pattern[..wildcard].rfind('/').unwrap_or(0)];
        if !is_contained_relative_path(pattern.as_ref()) {
            return Err(BundleFormatError::BadPath(pattern.to_owned()).to_string());
        }
        let glob = GlobBuilder::new(&normalize_path(pattern)).literal_separator(true).build();
        let glob = glob.map_err(|cause| cause.to_string())?.compile_matcher();
        self.walk(normalize_path(stem), &directory.join(stem).join("."), &|name| {
            glob.is_match(name)
        })?;
        if !self.paths.keys().any(|name| glob.is_match(name)) {
            return Err(format!("no file matches `{pattern}`"));
        }
        Ok(())
    }

    fn walk(&mut self, name: String, path: &Path, is_selected: &dyn Fn(&str) -> bool) -> AddResult {
        let unreadable = |cause| format!("cannot pack {}: {cause}", path.display());
        let metadata = path.symlink_metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            for entry in fs::read_dir(path).map_err(unreadable)? {
                let entry = entry.map_err(unreadable)?.file_name();
                // These differ between machines, and `__pycache__` contains absolute paths.
                if entry != ".git" && entry != "__pycache__" && entry != ".DS_Store" {
                    let child = Path::new(&name).join(&entry).into_os_string().into_string();
                    let child = child.map_err(|it| format!("{} is not UTF-8", it.display()))?;
                    self.walk(child, &path.join(entry), is_selected)?;
                }
            }
            return Ok(());
        }
        if !is_selected(&name) || self.output.is_some() && path.canonicalize().ok() == self.output {
            return Ok(());
        }
        if !metadata.is_file() {
            return Err(BundleFormatError::NotRegular(name).to_string());
        }
        match self.paths.insert(name.clone(), path.to_owned()) {
            None => self.bytes += metadata.len(),
            Some(other) if other.canonicalize().ok() == path.canonicalize().ok() => {}
            Some(_) => return Err(format!("two different files would be packed as `{name}`")),
        }
        BundleContents::check_totals(self.paths.len(), self.bytes)
            .map_err(|error| error.to_string())
    }

    fn measure(&self) -> Result<Vec<PackedFile>> {
        let measured = self.paths.iter().map(|(name, path)| {
            (File::open(path).and_then(|file| PackedFile::measure(name.clone(), file)))
                .or_invalid(format_args!("cannot pack {}", path.display()))
        });
        measured.collect()
    }
}

/// The bundle path of `name`. A file outside the criteria's directory becomes `outside/FILE_NAME`.
fn to_bundle_path(name: &str) -> String {
    let path = Path::new(name);
    if is_contained_relative_path(path) {
        return normalize_path(name);
    }
    format!("outside/{}", path.file_name().unwrap_or_default().display())
}

/// `path` with no `.` and no doubled or closing `/`.
fn normalize_path(path: &str) -> String {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    parts.join("/")
}

/// The literal paths after `$DONEGATE_BUNDLE`, each with the JSON pointer of its field. A path that
/// continues with a variable or a wildcard is reduced to its directory.
fn list_referenced_paths(criteria: &Criteria) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut commands = Vec::new();
    for (index, service) in criteria.services.iter().enumerate() {
        commands.push((format!("/service/{index}/run"), &service.run));
        commands.extend(service.ready.iter().map(|it| (format!("/service/{index}/ready"), it)));
    }
    for (index, check) in criteria.checks.iter().enumerate() {
        let arguments = check.args.iter().filter_map(|argument| strip_bundle_prefix(argument));
        found.extend(arguments.map(|path| (format!("/check/{index}/args"), path.to_owned())));
        commands.extend(check.run.iter().map(|run| (format!("/check/{index}/run"), run)));
    }
    for (pointer, command) in commands {
        for rest in command.split(BUNDLE_DIRECTORY_VARIABLE).skip(1) {
            let Some(rest) = rest.trim_start_matches(['}', '"']).strip_prefix('/') else {
                continue;
            };
            let is_literal = |c: char| c.is_alphanumeric() || "/._-+@".contains(c);
            let (path, after) = rest.split_at(rest.find(|c| !is_literal(c)).unwrap_or(rest.len()));
            let is_dynamic =
                after.trim_start_matches('"').starts_with(['$', '*', '?', '[', '{', '\\']);
            let path = if is_dynamic { &path[..path.rfind('/').unwrap_or(0)] } else { path };
            if !path.is_empty() {
                found.push((pointer.clone(), path.to_owned()));
            }
        }
    }
    found
}

/// The machine-specific directories that a portable bundle must not reference.
fn list_local_paths(directory: &Path) -> Vec<String> {
    let paths = [directory.canonicalize().ok(), std::env::home_dir()].into_iter().flatten();
    paths.filter(|path| path.parent().is_some()).map(|path| path.display().to_string()).collect()
}

/// Whether `text` contains `path` as the prefix of an absolute path.
fn contains_path(text: &[u8], path: &str) -> bool {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    memchr::memmem::find_iter(text, path).any(|at| {
        // A short one, such as `/src`, is also the end of many relative paths.
        let nested = path.rfind('/') != Some(0);
        let starts = nested || text[..at].last().is_none_or(|byte| b" \"'=:<>(".contains(byte));
        starts && !text.get(at + path.len()).is_some_and(in_name)
    })
}

/// The OCI annotations that registries display.
fn build_annotations(about: BundleMetadata) -> BTreeMap<String, String> {
    [("title", about.name), ("version", about.version), ("description", about.description)]
        .into_iter()
        .filter_map(|(key, value)| Some((format!("org.opencontainers.image.{key}"), value?)))
        .collect()
}
