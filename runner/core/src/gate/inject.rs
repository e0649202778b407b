//! Packs files, such as hidden tests, that a gate embeds and overlays on the workspace in the
//! scratch layer.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use donegate_fs::normalize;
use donegate_host::{Inject, InjectedFile};
use serde::{Deserialize, Serialize};

use super::frozen::Gate;
use super::globs::BYTECODE_DIRECTORY;
use crate::criteria::Injection;
use crate::support::document::read_at_most;
use crate::support::paths::is_contained_relative_path;

const VERSION: u8 = 1;
pub const MAX_INJECTION_BYTES: u64 = 128 << 20;
const MAX_FILES: usize = 100_000;

#[derive(Serialize, Deserialize)]
struct PackedFile {
    /// Relative to the source. Empty if the source is a file.
    path: PathBuf,
    executable: bool,
    bytes: Vec<u8>,
}

/// Serializes the file or directory `name` in `directory`, and adds each path read to `sources`.
/// Checks can read injected files, so `name` must not escape `directory`.
pub fn pack_injection(
    directory: &Path,
    name: &str,
    sources: &mut Vec<PathBuf>,
) -> io::Result<Vec<u8>> {
    let source = normalize(&directory.canonicalize()?.join(name));
    if !is_contained_relative_path(Path::new(name)) || source.canonicalize()? != source {
        return Err(io::Error::other(
            "the path must be under the criteria file's directory, with no `..` or symlink component",
        ));
    }
    let mut pending = vec![source.clone()];
    let mut files = Vec::new();
    let mut remaining_bytes = MAX_INJECTION_BYTES;
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata()?;
        sources.push(path.clone());
        if metadata.is_dir() {
            for entry in path.read_dir()? {
                pending
                    .extend(Some(entry?.path()).filter(|path| !path.ends_with(BYTECODE_DIRECTORY)));
            }
        } else if !metadata.is_file() {
            return Err(io::Error::other(format!(
                "{} is a link or a special file",
                path.display()
            )));
        } else if metadata.len() > remaining_bytes || files.len() == MAX_FILES {
            return Err(io::Error::other(format!(
                "it is over the limit of {} MiB or {MAX_FILES} files",
                MAX_INJECTION_BYTES >> 20
            )));
        } else {
            let bytes = read_at_most(&path, remaining_bytes)?;
            remaining_bytes -= bytes.len() as u64;
            let path = path.strip_prefix(&source).map_err(io::Error::other)?.to_owned();
            files.push(PackedFile {
                path,
                executable: metadata.permissions().mode() & 0o100 != 0,
                bytes,
            });
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    postcard::to_vec(&(VERSION, files)).map_err(io::Error::other)
}

/// The files for the host to overlay on the workspace. Fails if a source is under a path in
/// `denied`.
pub fn unpack_injections(gate: &Gate, denied: &[PathBuf]) -> Result<Vec<Inject>, String> {
    let unpack = |injection: &Injection| {
        let format_error = |reason: String| format!("cannot inject {}: {reason}", injection.from);
        let (_, files) =
            postcard::from_bytes::<(u8, Vec<PackedFile>)>(&gate.files()[&injection.from])
                .ok()
                .filter(|(version, files)| {
                    *version == VERSION
                        && files.iter().all(|file| {
                            file.path == Path::new("") || is_contained_relative_path(&file.path)
                        })
                })
                .ok_or_else(|| {
                    format_error("its frozen copy is damaged or from a newer donegate".into())
                })?;
        // A gate does not record its criteria's directory, so try every ancestor of a denied path.
        for denied in denied {
            let is_denied = |directory: &Path, file: &PackedFile| {
                normalize(&directory.join(&injection.from).join(&file.path)).starts_with(denied)
            };
            if denied
                .ancestors()
                .skip(1)
                .any(|directory| files.iter().any(|file| is_denied(directory, file)))
            {
                return Err(format_error(format!(
                    "checks may not read {}; keep the source and its criteria outside the workspace",
                    denied.display()
                )));
            }
        }
        let path = normalize(&gate.start().join(&injection.to))
            .components()
            .filter(|part| part.as_os_str() != ".")
            .collect::<PathBuf>();
        let file = |file: PackedFile| InjectedFile {
            path: normalize(&path.join(file.path)),
            bytes: file.bytes.into(),
            executable: file.executable,
            is_symlink: false,
        };
        let files = files.into_iter().map(file).collect();
        Ok(Inject { path, files })
    };
    gate.criteria().inject.iter().map(unpack).collect()
}
