//! The layer: a bundle's files in a tar, in the order of the config's list.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::contents::PackedFile;
use super::manifest::{Descriptor, LAYER_TYPE};
use super::tar_reader::{self, StrictTarReader};
use super::{BundleFormatError, BundleHeader};
use crate::support::digest::HashingReader;

pub fn write(
    files: &[PackedFile],
    open: impl Fn(&PackedFile) -> io::Result<File>,
    mut output: &File,
) -> io::Result<Descriptor> {
    let mut archive = tar::Builder::new(BufWriter::with_capacity(64 << 10, output));
    for file in files {
        tar_reader::append(&mut archive, &file.path, file.size, file.executable, open(file)?)?;
    }
    archive.into_inner()?.flush()?;
    let size = output.stream_position()?;
    output.rewind()?;
    let digest = HashingReader::new(BufReader::with_capacity(64 << 10, output)).finish()?;
    Ok(Descriptor { digest, size, ..Descriptor::from_blob(LAYER_TYPE, &[]) })
}

/// Verifies the layer and unpacks it to `destination`. Paths and sizes come from the validated file
/// list, never from tar headers.
pub fn read(
    source: impl Read,
    header: &BundleHeader,
    destination: Option<&Path>,
) -> Result<(), BundleFormatError> {
    let mut source = HashingReader::new(source);
    let mut reader = StrictTarReader::new(&mut source);
    let mut listed = header.contents.files.iter();
    let mut seen = HashSet::new();
    while let Some(member) = reader.next_file()? {
        if seen.contains(&member.path) {
            return Err(BundleFormatError::Duplicate(member.path));
        }
        let file = listed
            .next()
            .filter(|file| file.path == member.path && file.size == member.size)
            .ok_or_else(|| {
                BundleFormatError::Damaged(format!("`{}` is not as listed", member.path))
            })?;
        seen.insert(&file.path);
        unpack_file(&mut reader, file, destination)?;
    }
    if let Some(file) = listed.next() {
        return Err(BundleFormatError::Damaged(format!("`{}` is missing", file.path)));
    }
    if source.finish()? != header.manifest.layer().digest {
        return Err(BundleFormatError::Damaged("the files do not match their digest".into()));
    }
    Ok(())
}

fn unpack_file(
    body: impl Read,
    file: &PackedFile,
    destination: Option<&Path>,
) -> Result<(), BundleFormatError> {
    let mut body = HashingReader::new(body);
    let mut start = Vec::with_capacity(1024);
    (&mut body).take(1024).read_to_end(&mut start)?;
    if is_native(&start) {
        return Err(BundleFormatError::Native(file.path.clone()));
    }
    if let Some(directory) = destination {
        let path = directory.join(&file.path);
        fs::create_dir_all(path.parent().unwrap_or(directory))?;
        let mode = if file.executable { 0o755 } else { 0o644 };
        let mut output = File::options().write(true).create_new(true).mode(mode).open(path)?;
        io::copy(&mut start.chain(&mut body), &mut output)?;
    }
    if body.finish()? != file.digest {
        return Err(BundleFormatError::Damaged(format!(
            "`{}` does not match its digest",
            file.path
        )));
    }
    Ok(())
}

/// Whether a file starts as ELF (which precompiled WebAssembly also is), Mach-O or PE does.
fn is_native(start: &[u8]) -> bool {
    let word = |offset: usize| start.get(offset..)?.first_chunk::<4>().copied();
    let windows_header = || word(u32::from_le_bytes(word(0x3c)?) as usize);
    match word(0) {
        Some([0x7f, b'E', b'L', b'F'] | [0xce | 0xcf, 0xfa, 0xed, 0xfe]) => true,
        // A universal binary counts its architectures where a Java class has a version from 45 up.
        Some([0xca, 0xfe, 0xba, 0xbe]) => word(4).is_some_and(|n| u32::from_be_bytes(n) < 45),
        Some([b'M', b'Z', ..]) => windows_header() == Some(*b"PE\0\0"),
        _ => false,
    }
}
