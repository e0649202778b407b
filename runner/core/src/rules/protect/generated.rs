//! Recognizes the reports and build products that an earlier run left in the workspace.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::files::resolve_workspace_file;
use crate::gate::ExcludedDirectories;

/// A directory that contains one of these files belongs to a tool.
const MARKER_FILES: &[&str] = &["CACHEDIR.TAG", "CMakeCache.txt", "SOURCES.txt", "pyvenv.cfg"];
const GENERATED_EXTENSIONS: &[&str] = &[
    "class",
    "cov",
    "coverage",
    "eslintcache",
    "gcda",
    "gcno",
    "gcov",
    "lcov",
    "log",
    "out",
    "prof",
    "profraw",
    "pyc",
    "sarif",
    "tap",
    "trx",
    "tsbuildinfo",
];
/// The extensions that are a report's only together with one of `REPORT_WORDS`.
const DATA_EXTENSIONS: &[&str] = &["csv", "html", "info", "json", "jsonl", "md", "txt", "xml"];
const REPORT_WORDS: &[&str] = &[
    "coverage", "ctrf", "htmlcov", "junit", "lcov", "log", "logs", "out", "output", "report",
    "reports", "result", "results", "summary",
];
/// A path with one of these words is an input, such as `expected_output.txt`, and not a report.
const SOURCE_WORDS: &[&str] =
    &["expected", "fixture", "fixtures", "golden", "snapshots", "src", "templates", "testdata"];
/// ELF, 64-bit Mach-O, and a static library.
const BINARY_SIGNATURES: &[[u8; 4]] = &[*b"\x7fELF", *b"\xcf\xfa\xed\xfe", *b"!<ar"];

/// Whether the file at `path`, relative to `root`, is a tool's output. An unrecognized file counts
/// as source.
pub(super) fn is_generated_file(root: &Path, path: &Path) -> bool {
    has_report_name(path) || is_in_tool_directory(root, path) || is_compiled(root, path)
}

fn has_report_name(path: &Path) -> bool {
    let path = path.to_string_lossy().to_ascii_lowercase();
    let Some((stem, extension)) = path.rsplit_once('.') else {
        return false;
    };
    let has_word = |words: &[&str]| {
        stem.split(|character: char| !character.is_ascii_alphabetic())
            .any(|word| words.contains(&word))
    };
    !has_word(SOURCE_WORDS)
        && (GENERATED_EXTENSIONS.contains(&extension)
            || DATA_EXTENSIONS.contains(&extension) && has_word(REPORT_WORDS))
}

fn is_in_tool_directory(root: &Path, path: &Path) -> bool {
    let has_marker = |directory: &Path| {
        MARKER_FILES.iter().any(|marker| root.join(directory).join(marker).exists())
    };
    // With `path` as a project file, a name such as `build` is not enough to exclude a directory.
    !ExcludedDirectories::new(root, [path]).is_project_file(path)
        || path.ancestors().skip(1).filter(|directory| !directory.is_empty()).any(has_marker)
}

fn is_compiled(root: &Path, path: &Path) -> bool {
    let mut signature = [0; 4];
    resolve_workspace_file(root, path).is_some_and(|path| {
        File::open(path).and_then(|mut file| file.read_exact(&mut signature)).is_ok()
    }) && BINARY_SIGNATURES.contains(&signature)
}
