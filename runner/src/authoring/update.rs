//! Updates the digest of each `[[include]]`, preserving the rest of the criteria file.

use std::fs;
use std::path::Path;

use donegate_core::bundle::{BundleSource, BundleStore};
use donegate_core::criteria::Include;
use donegate_core::gate::Draft;
use donegate_core::support::digest::Digest;
use donegate_core::support::document::Format;
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::output_file::{FileKind, OutputFile};
use jsonc_parser::cst::CstRootNode;
use serde::Serialize;

/// An include's previous and current digest.
#[derive(Serialize)]
pub struct Pin {
    #[serde(rename = "ref")]
    pub reference: String,
    pub before: Option<Digest>,
    pub after: Digest,
}

/// The file changes only if every include could be looked up.
pub fn update_pins(file: &Path, store: &BundleStore) -> Result<Vec<Pin>> {
    let draft = Draft::read(file)?;
    let name = file.display();
    let original = fs::read_to_string(file).or_invalid(&name)?;
    let mut text = original.trim_start_matches('\u{feff}').to_owned();
    let mut pins = Vec::new();
    for (index, include) in draft.criteria.include.iter().enumerate() {
        let source = BundleSource::parse(&include.reference, file.parent().unwrap_or(file))?;
        let before = include.get_pinned_digest(&source)?;
        let after = match &source {
            BundleSource::Registry(named) if named.tag.is_some() || before.is_none() => {
                store.pull(&named.with_digest(None))?.header.digest
            }
            BundleSource::Registry(named) => {
                store.open(&BundleSource::Registry(named.with_digest(before)))?.header.digest
            }
            BundleSource::File(_) => store.open(&source)?.header.digest,
        };
        let pin = Pin { reference: include.reference.clone(), before, after };
        if before != Some(after) {
            let format = Format::from_extension(file).unwrap_or(Format::Toml);
            text = replace_pin(&text, format, index, include, &pin).ok_or_else(|| {
                let pointer = format!("/include/{index}");
                draft.error_at(&pointer, format!("cannot edit this; write `digest: {after}` in it"))
            })?;
        }
        pins.push(pin);
    }
    if pins.is_empty() {
        return Err(Error::invalid(format!("{name} has no [[include]] to update")));
    }
    if pins.iter().any(|pin| pin.before != Some(pin.after)) {
        if original.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        let mark = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        OutputFile::new(file, FileKind::Edit)
            .write(|output| write!(output, "{mark}{text}"))
            .or_fault(format_args!("cannot write {name}"))?;
    }
    Ok(pins)
}

fn replace_pin(
    text: &str,
    format: Format,
    index: usize,
    include: &Include,
    pin: &Pin,
) -> Option<String> {
    let digest = pin.after.to_string();
    let mut fields = Vec::new();
    if let Some((tagged, _)) = include.reference.split_once("@sha256:") {
        fields.push(("ref", format!("{tagged}@{digest}")));
    }
    if fields.is_empty() || include.digest.is_some() {
        fields.push(("digest", digest.clone()));
    }
    match format {
        Format::Toml => {
            let mut document: toml_edit::DocumentMut = text.parse().ok()?;
            let table = document.get_mut("include")?.get_mut(index)?.as_table_like_mut()?;
            for (key, value) in fields {
                let mut value = toml_edit::Value::from(value);
                let field = table.entry(key).or_insert(toml_edit::Item::None);
                if let Some(old) = field.as_value() {
                    *value.decor_mut() = old.decor().clone();
                }
                *field = value.into();
            }
            Some(document.to_string())
        }
        Format::Json => {
            let document = CstRootNode::parse(text, &Default::default()).ok()?;
            let includes = document.object_value()?.array_value("include")?.elements();
            let object = includes.get(index)?.as_object()?;
            for (key, value) in fields {
                match object.get(key) {
                    Some(field) => field.set_value(value.into()),
                    None => drop(object.append(key, value.into())),
                }
            }
            Some(document.to_string())
        }
        // No library preserves YAML comments, so replace the digest textually if it is unambiguous.
        Format::Yaml => {
            let old = pin.before?.to_string();
            (text.matches(&old).count() == fields.len()).then(|| text.replace(&old, &digest))
        }
    }
}
