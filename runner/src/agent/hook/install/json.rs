//! Editing the hooks of a JSON settings file, keeping its comments and layout.

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::registration::{Entry, parse_installed_program};
use crate::policy::harness::Harness;

pub fn add_hooks(text: &str, harness: Harness, entries: &[Entry]) -> Result<String, String> {
    let root = parse(text)?;
    let settings = root.object_value_or_create().ok_or("the settings are not a JSON object")?;
    if matches!(harness, Harness::Cursor | Harness::Copilot) && settings.get("version").is_none() {
        settings.insert(0, "version", to_cst_value(&1.into()));
    }
    let hooks = settings.object_value_or_create("hooks").ok_or("`hooks` is not an object")?;
    for Entry { event, item } in entries {
        hooks
            .array_value_or_create(event)
            .ok_or(format!("`hooks.{event}` is not a list"))?
            .append(to_cst_value(item));
    }
    Ok(root.to_string())
}

/// Removes the installed handlers, and the containers that become empty.
pub fn remove_hooks(text: &str) -> Result<String, String> {
    let root = parse(text)?;
    let Some(property) = root.object_value().and_then(|settings| settings.get("hooks")) else {
        return Ok(text.to_owned());
    };
    let Some(hooks) = property.object_value() else {
        return Ok(text.to_owned());
    };
    let had_events = !hooks.properties().is_empty();
    for event in hooks.properties() {
        if event.array_value().is_some_and(|list| remove_handlers(&list)) {
            event.remove();
        }
    }
    if had_events && hooks.properties().is_empty() {
        property.remove();
    }
    Ok(root.to_string())
}

/// Removes the installed handlers from `list`, and returns whether it became empty.
fn remove_handlers(list: &CstArray) -> bool {
    let items = list.elements();
    for item in items.iter().filter_map(|item| item.as_object()) {
        if is_installed(&item)
            || item.array_value("hooks").is_some_and(|group| remove_handlers(&group))
        {
            item.remove();
        }
    }
    !items.is_empty() && list.elements().is_empty()
}

fn is_installed(handler: &CstObject) -> bool {
    let command = || {
        handler
            .get("command")
            .or(handler.get("bash"))?
            .value()?
            .as_string_lit()?
            .decoded_value()
            .ok()
    };
    command().is_some_and(|command| parse_installed_program(&command).is_some())
}

fn parse(text: &str) -> Result<CstRootNode, String> {
    CstRootNode::parse(text, &crate::policy::session::settings::JSON_WITH_COMMENTS)
        .map_err(|cause| cause.to_string())
}

fn to_cst_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst_value).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), to_cst_value(value))).collect(),
        ),
    }
}
