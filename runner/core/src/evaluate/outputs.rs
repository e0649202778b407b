//! Verifies that the required `outputs` exist.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::request::Request;
use super::worker_result::WorkerResult;
use crate::report::{Violation, ViolationCode};
use crate::support::input_file::validate_links;

/// A violation for each output that is not in the real workspace.
pub(super) fn find_missing_outputs(
    outputs: &[PathBuf],
    request: &Request,
    start: &Path,
) -> Vec<Violation> {
    let find_violation = |output: &PathBuf, name: Option<&String>| {
        let path = start.join(output);
        if let Some(patched) = &request.patched {
            let subject = format_args!("output {}", output.display());
            return (!patched.contains_path(&path))
                .then(|| Violation::new(ViolationCode::OutputMissing, subject, "missing"));
        }
        let resolved = match validate_links(&path, Some(&request.workspace)) {
            Ok(_) => path.canonicalize(),
            Err(_) => Err(ErrorKind::NotFound.into()),
        };
        let reason = match resolved {
            Ok(real) if real.starts_with(&request.workspace) => return None,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => error.to_string(),
            // One message for both, so that a link cannot probe for files outside.
            _ if path.is_symlink() => "a link to nothing in the workspace".to_owned(),
            _ => "missing".to_owned(),
        };
        let output = output.display();
        Some(match name {
            Some(name) => Violation::new(
                ViolationCode::OutputMissing,
                format_args!("output {name}"),
                format_args!("{reason} ({output})"),
            ),
            None => Violation::new(
                ViolationCode::OutputMissing,
                format_args!("output {output}"),
                reason,
            ),
        })
    };
    let named =
        request.outputs.iter().filter_map(|(name, output)| find_violation(output, Some(name)));
    let exports = request.exports.iter().filter_map(|(name, path)| {
        let file = WorkerResult::File { path: path.clone(), previous_mtime: None };
        let reason = file.find_invalid_reason(&request.workspace)?;
        Some(Violation::new(ViolationCode::OutputMissing, format_args!("export {name}"), reason))
    });
    let unnamed = outputs.iter().filter_map(|output| find_violation(output, None));
    unnamed.chain(named).chain(exports).collect()
}
