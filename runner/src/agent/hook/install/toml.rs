//! Editing the hooks of Kimi's TOML settings, keeping their comments and layout.

use serde_json::Value;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TableLike};

use super::registration::{Entry, parse_installed_program};

pub fn add_hooks(text: &str, entries: &[Entry]) -> Result<String, String> {
    edit(text, |settings| {
        let tables = entries.iter().map(|entry| build_table(&entry.item));
        match settings.entry("hooks").or_insert(ArrayOfTables::new().into()) {
            Item::ArrayOfTables(hooks) => hooks.extend(tables),
            inline => inline
                .as_array_mut()
                .ok_or("`hooks` is not a list")?
                .extend(tables.map(Table::into_inline_table)),
        }
        Ok(())
    })
}

pub fn remove_hooks(text: &str) -> Result<String, String> {
    edit(text, |settings| {
        match settings.get_mut("hooks") {
            Some(Item::ArrayOfTables(hooks)) => hooks.retain(|hook| !is_installed(hook)),
            Some(Item::Value(toml_edit::Value::Array(hooks))) => {
                hooks.retain(|hook| !hook.as_inline_table().is_some_and(|hook| is_installed(hook)));
            }
            _ => {}
        }
        Ok(())
    })
}

fn edit(
    text: &str,
    change: impl FnOnce(&mut DocumentMut) -> Result<(), String>,
) -> Result<String, String> {
    let mut settings = text.parse::<DocumentMut>().map_err(|cause| cause.to_string())?;
    let before = settings.to_string();
    change(&mut settings)?;
    let after = settings.to_string();
    Ok(match (after == before, text.contains("\r\n")) {
        (true, _) => text.to_owned(),
        // toml_edit ends lines with LF, except inside strings.
        (false, true) => after.replace("\r\n", "\n").replace('\n', "\r\n"),
        (false, false) => after,
    })
}

fn is_installed(hook: &dyn TableLike) -> bool {
    hook.get("command").and_then(Item::as_str).and_then(parse_installed_program).is_some()
}

fn build_table(item: &Value) -> Table {
    let field = |value: &Value| {
        value
            .as_i64()
            .map_or_else(|| value.as_str().unwrap_or_default().into(), toml_edit::Value::from)
    };
    item.as_object().into_iter().flatten().map(|(key, value)| (key, field(value))).collect()
}
