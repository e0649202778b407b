//! Formats one file's change as `git diff --no-renames` does, without the `index` line.

use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use similar::{Algorithm, DiffTag};

use crate::entry::EntryKind;

const CONTEXT_LINE_COUNT: usize = 3;
/// Git treats a file as binary if this many leading bytes contain a NUL.
const BINARY_PROBE_BYTES: usize = 8000;

/// Writes the change of `path` from `old` to `new`, each a kind and content if the file exists.
/// After `deadline`, the diff is still correct but not minimal.
pub fn write_diff(
    output: &mut dyn Write,
    path: &Path,
    old: Option<(EntryKind, &[u8])>,
    new: Option<(EntryKind, &[u8])>,
    deadline: Instant,
) -> io::Result<()> {
    let format_mode = |kind| match kind {
        EntryKind::Executable => "100755",
        EntryKind::Symlink => "120000",
        EntryKind::File | EntryKind::Opaque => "100644",
    };
    if let (Some((old_kind, _)), Some((new_kind, _))) = (old, new)
        && (old_kind == EntryKind::Symlink) != (new_kind == EntryKind::Symlink)
    {
        write_diff(output, path, old, None, deadline)?;
        return write_diff(output, path, None, new, deadline);
    }
    let [old_name, new_name] = ["a", "b"].map(|side| quote_path(&Path::new(side).join(path)));
    writeln!(output, "diff --git {old_name} {new_name}")?;
    match [old, new].map(|side| side.map(|(kind, _)| format_mode(kind))) {
        [None, Some(mode)] => writeln!(output, "new file mode {mode}")?,
        [Some(mode), None] => writeln!(output, "deleted file mode {mode}")?,
        [Some(old), Some(new)] if old != new => writeln!(output, "old mode {old}\nnew mode {new}")?,
        _ => {}
    }
    let old_name = old.map_or("/dev/null", |_| &old_name);
    let new_name = new.map_or("/dev/null", |_| &new_name);
    let contents = [old, new].map(|side| side.map_or(&[][..], |(_, content)| content));
    if contents[0] == contents[1] {
        return Ok(());
    }
    if contents.iter().any(|content| content.iter().take(BINARY_PROBE_BYTES).any(|it| *it == 0)) {
        return writeln!(output, "Binary files {old_name} and {new_name} differ");
    }
    for (marker, name) in [("---", old_name), ("+++", new_name)] {
        writeln!(output, "{marker} {name}{}", if name.contains(' ') { "\t" } else { "" })?;
    }
    let [old_lines, new_lines] =
        contents.map(|content| Vec::from_iter(content.split_inclusive(|byte| *byte == b'\n')));
    let operations = similar::capture_diff_slices_deadline(
        Algorithm::Myers,
        &old_lines,
        &new_lines,
        Some(deadline),
    );
    for hunk in similar::group_diff_ops(operations, CONTEXT_LINE_COUNT) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        let old_range = format_range(first.old_range().start..last.old_range().end);
        let new_range = format_range(first.new_range().start..last.new_range().end);
        writeln!(output, "@@ -{old_range} +{new_range} @@")?;
        for operation in &hunk {
            if operation.tag() == DiffTag::Equal {
                write_lines(output, b' ', &old_lines[operation.old_range()])?;
            } else {
                write_lines(output, b'-', &old_lines[operation.old_range()])?;
                write_lines(output, b'+', &new_lines[operation.new_range()])?;
            }
        }
    }
    Ok(())
}

/// `path` as git prints it with `core.quotePath=false`: C-quoted if it contains a control
/// character, a quote or a backslash, or is not UTF-8.
pub fn quote_path(path: &Path) -> String {
    let is_special = |byte: u8| byte.is_ascii_control() || b"\"\\".contains(&byte);
    if let Some(text) = path.to_str().filter(|text| !text.bytes().any(is_special)) {
        return text.into();
    }
    let escape = |byte: &u8| match *byte {
        b'\t' | b'\n' | b'\r' | b'"' | b'\\' => byte.escape_ascii().to_string(),
        b' '..=b'~' => char::from(*byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", String::from_iter(path.as_os_str().as_bytes().iter().map(escape)))
}

fn format_range(range: Range<usize>) -> String {
    match range.len() {
        0 => format!("{},0", range.start),
        1 => range.end.to_string(),
        length => format!("{},{length}", range.start + 1),
    }
}

fn write_lines(output: &mut dyn Write, marker: u8, lines: &[&[u8]]) -> io::Result<()> {
    for line in lines {
        output.write_all(&[marker])?;
        output.write_all(line)?;
        if !line.ends_with(b"\n") {
            output.write_all(b"\n\\ No newline at end of file\n")?;
        }
    }
    Ok(())
}
