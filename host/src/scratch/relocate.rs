//! Rewrites the workspace's absolute path in a copy that has another path. Otherwise a virtualenv or
//! a configured build directory would run the real workspace's files, which may be stale.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_fs::read_bounded;

const MAX_SCRIPT_BYTES: u64 = 1 << 20;
const MAX_BUILD_FILE_BYTES: u64 = 256 << 20;

/// Relocates the virtualenv or build directory that the entry `marker` of `copy` identifies, if
/// any. `marker` is a relative path. Returns the changed files.
pub fn relocate_directory(
    marker: &Path,
    workspace: &Path,
    copy: &Path,
) -> io::Result<Vec<PathBuf>> {
    let get_directory = || copy.join(marker.parent().unwrap_or(marker));
    let (files, max_bytes) = match marker.file_name().and_then(|name| name.to_str()) {
        Some("pyvenv.cfg") => (list_virtualenv_files(&get_directory()), MAX_SCRIPT_BYTES),
        Some("CMakeCache.txt") => (list_build_files(&get_directory()), MAX_BUILD_FILE_BYTES),
        Some("meson-private") => {
            // This pickle cannot be edited as text. Meson recreates it from `cmd_line.txt`.
            let configuration = copy.join(marker).join("coredata.dat");
            if has_no_symlink(&configuration) && configuration.is_file() {
                fs::remove_file(configuration)?;
            }
            (list_build_files(&get_directory()), MAX_BUILD_FILE_BYTES)
        }
        _ => return Ok(Vec::new()),
    };
    let (Some(workspace), Some(copy)) = (workspace.to_str(), copy.to_str()) else {
        return Ok(Vec::new());
    };
    // Make and Ninja escape spaces.
    let spaces: &[&str] = if workspace.contains(' ') { &[" ", "\\ ", "$ "] } else { &[" "] };
    let mut changed = Vec::new();
    for path in files {
        let Some(text) = read_text(&path, max_bytes) else { continue };
        let relocated_text = spaces.iter().fold(text.clone(), |text, space| {
            replace_path_prefix(&text, &workspace.replace(' ', space), &copy.replace(' ', space))
        });
        if relocated_text == text {
            continue;
        }
        let mode = path.metadata()?.permissions();
        // It may be read-only.
        fs::remove_file(&path)?;
        let mut file = File::create_new(&path)?;
        file.write_all(relocated_text.as_bytes())?;
        file.set_permissions(mode)?;
        if path.ends_with("build.ninja") {
            // Ninja then reruns the generator, which rewrites the paths in its binary files.
            file.set_modified(SystemTime::UNIX_EPOCH)?;
        }
        changed.push(path);
    }
    Ok(changed)
}

/// The scripts, and the files that contain the paths of editable installs.
fn list_virtualenv_files(environment: &Path) -> Vec<PathBuf> {
    let is_pointer =
        |name: &str| name.ends_with(".pth") || name.ends_with(".py") && name.contains("_editable_");
    list_entries(environment, "lib")
        .flat_map(|python| list_entries(&python, "site-packages"))
        .filter(|file| file.file_name().is_some_and(|name| is_pointer(&name.to_string_lossy())))
        .chain(list_entries(environment, "bin"))
        .collect()
}

/// The files that CMake and Meson generate to drive the build and the tests.
fn list_build_files(directory: &Path) -> Vec<PathBuf> {
    const NAMES: [&str; 4] = ["CMakeCache.txt", "Makefile", "Makefile2", "link.txt"];
    const SUFFIXES: [&str; 5] = [".cmake", ".make", ".ninja", ".d", ".internal"];
    if !has_no_symlink(directory) {
        return Vec::new();
    }
    let entries = donegate_fs::walk_directory(directory).flatten();
    let generated = entries.filter(|entry| {
        let name = entry.file_name().to_string_lossy();
        NAMES.contains(&&*name) || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
    });
    generated.map(|entry| entry.path().to_owned()).collect()
}

fn list_entries(parent: &Path, directory: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let directory = parent.join(directory);
    let listing = has_no_symlink(&directory).then(|| directory.read_dir());
    let listed = listing.into_iter().flatten().flatten().flatten();
    listed.map(|entry| entry.path())
}

/// A symlink could point outside the copy.
fn has_no_symlink(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

fn read_text(path: &Path, max_bytes: u64) -> Option<String> {
    let is_file = path.symlink_metadata().ok()?.is_file();
    let file = is_file.then(|| File::open(path))?.ok()?;
    String::from_utf8(read_bounded(file, max_bytes).ok()?).ok()
}

/// Replaces `old` only as a whole path prefix, so a sibling such as `/app-b` is unchanged.
fn replace_path_prefix(text: &str, old: &str, new: &str) -> String {
    let is_delimiter = |it: char| it.is_whitespace() || "'\"!=:;,()\\".contains(it);
    let mut replaced = String::new();
    let mut offset = 0;
    for (start, _) in text.match_indices(old) {
        let end = start + old.len();
        // The path may be the value of an option such as `-I`.
        let before = text[..start].trim_end_matches(|it: char| it.is_ascii_alphabetic());
        let before = before.strip_suffix('-').unwrap_or(&text[..start]).chars().next_back();
        let after = text[end..].chars().next();
        if before.is_none_or(is_delimiter) && after.is_none_or(|it| it == '/' || is_delimiter(it)) {
            replaced.extend([&text[offset..start], new]);
            offset = end;
        }
    }
    replaced + &text[offset..]
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    #[test]
    fn relocate_directory_makes_meson_regenerate_only_inside_the_copy() {
        let directory = tempfile::tempdir().unwrap();
        let base = directory.path().canonicalize().unwrap();
        let copy = base.join("copy");
        for build in [copy.join("build"), base.join("outside")] {
            fs::create_dir_all(build.join("meson-private")).unwrap();
            fs::write(build.join("meson-private/coredata.dat"), "").unwrap();
            fs::write(build.join("build.ninja"), "meson regenerate /my$ app .").unwrap();
        }
        std::os::unix::fs::symlink("../outside", copy.join("link")).unwrap();
        for marker in ["build/meson-private", "link/meson-private"] {
            super::relocate_directory(Path::new(marker), Path::new("/my app"), &copy).unwrap();
        }
        let read_manifest = |name| fs::read_to_string(copy.join(name).join("build.ninja")).unwrap();
        assert_eq!(read_manifest("build"), format!("meson regenerate {} .", copy.display()));
        assert!(!copy.join("build/meson-private/coredata.dat").exists());
        assert_eq!(read_manifest("link"), "meson regenerate /my$ app .");
        assert!(copy.join("link/meson-private/coredata.dat").exists());
    }

    #[test]
    fn replace_path_prefix_matches_only_whole_paths() {
        let text = "#!/app/bin/python\n/app\n{'a': '/app/a', 'b': '/app-b', 'c': '/srv/app/c'}\n\
                    cd /app && cc -I/app/a -Wl,-rpath,/app:/app/b x/app x-y/app";
        assert_eq!(
            super::replace_path_prefix(text, "/app", "/copy"),
            "#!/copy/bin/python\n/copy\n{'a': '/copy/a', 'b': '/app-b', 'c': '/srv/app/c'}\n\
             cd /copy && cc -I/copy/a -Wl,-rpath,/copy:/copy/b x/app x-y/app"
        );
    }
}
