//! Converts a job's trace, whose paths are the check's, into a read set of host paths.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use donegate_fs::is_under_any;

use super::JobContext;
use crate::capabilities::Tier;
use crate::layout::{Access, KERNEL_DIRECTORIES, Layout};
use crate::read_set::{Attempt, PathUse, ReadSet, Target};
use crate::trace::Trace;

pub fn build_read_set(context: &JobContext, trace: Trace) -> ReadSet {
    let layout = context.layout_inputs.build_layout();
    let mut read_set = ReadSet {
        incomplete_reason: trace.incomplete_reason,
        reached_file_limit: trace.reached_file_limit,
        ..ReadSet::default()
    };
    for entry in trace.entries {
        let seen_path = PathBuf::from(OsString::from_vec(entry.path.into_vec()));
        let Some(location) = Location::find(context, &layout, seen_path) else { continue };
        if let Some(later_call_count) = entry.later_call_count {
            let moved =
                entry.is_moved_directory.then(|| Target::MovedDirectory(location.path.clone()));
            let targets = location.find_restricted_target(entry.uses).into_iter().chain(moved);
            read_set.attempts.extend(targets.map(|target| Attempt { target, later_call_count }));
        }
        if !location.is_kernel_file {
            let uses = PathUse { is_private: location.is_private, ..entry.uses };
            read_set.paths.entry(location.path).or_insert(uses).merge(uses);
        }
    }
    read_set.attempts.extend(trace.connections.into_iter().map(|(address, later_call_count)| {
        Attempt { target: Target::Address(address), later_call_count }
    }));
    read_set
}

/// How the sandbox presented one path.
struct Location {
    /// The host's path.
    path: PathBuf,
    is_visible: bool,
    /// Only opening such a path fails.
    is_denied: bool,
    is_private: bool,
    is_writable: bool,
    is_kernel_file: bool,
}

impl Location {
    /// Returns `None` for the directories that contain a jail's remapped paths.
    fn find(context: &JobContext, layout: &Layout, seen_path: PathBuf) -> Option<Self> {
        let path = match &context.jail {
            Some(jail) => jail.to_host_path(&seen_path)?,
            None => seen_path.clone(),
        };
        let access = layout.get_access(&path);
        let is_visible = access.is_some_and(Access::is_visible);
        let is_in_workspace = path.starts_with(&context.spec.workspace);
        let (is_private, is_writable) = match context.get_tier() {
            Tier::Landlock if path != seen_path => (!(is_in_workspace && is_visible), true),
            // The broker provides a private `/dev/shm`.
            Tier::Landlock if access == Some(Access::Private) && path.starts_with("/dev/shm") => {
                (true, true)
            }
            // Landlock hides no metadata.
            Tier::Landlock => (false, access == Some(Access::Write)),
            _ => (
                !is_visible,
                matches!(access, Some(Access::Scratch | Access::Write | Access::Private)),
            ),
        };
        let is_kernel_file = is_under_any(&path, &KERNEL_DIRECTORIES)
            && !path.starts_with(Path::new("/dev/shm"))
            && access.is_none();
        let is_denied = access == Some(Access::Denied);
        Some(Self { path, is_visible, is_denied, is_private, is_writable, is_kernel_file })
    }

    fn find_restricted_target(&self, uses: PathUse) -> Option<Target> {
        if uses.write {
            return (!self.is_writable).then(|| Target::ReadOnlyPath(self.path.clone()));
        }
        let is_opened = uses.content || uses.listing;
        let is_hidden = !self.is_visible && (is_opened || self.is_private && !self.is_denied);
        is_hidden.then(|| Target::HiddenPath(self.path.clone()))
    }
}
