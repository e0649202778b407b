//! OpenCode's plug-in file: a line with the hook settings, followed by fixed code that runs them.

use serde_json::{Map, Value, json};

use super::registration::Entry;

const SETTINGS_PREFIX: &str = "const settings = ";
const CODE: &str = include_str!("opencode.js");

/// Fails if `text`, the file's content without donegate's plug-in, is not empty.
pub fn add_hooks(text: &str, entries: &[Entry]) -> Result<String, String> {
    if !text.trim().is_empty() {
        return Err("it is not donegate's plug-in, so rename it".to_owned());
    }
    let hooks: Map<_, _> =
        entries.iter().map(|entry| (entry.event.clone(), json!([entry.item]))).collect();
    Ok(format!("{SETTINGS_PREFIX}{};\n{CODE}", json!({"hooks": hooks})))
}

/// The settings of `text`, if it is donegate's plug-in.
pub fn parse_settings(text: &str) -> Option<Value> {
    let json = text.lines().next()?.strip_prefix(SETTINGS_PREFIX)?.strip_suffix(';')?;
    json.parse().ok().filter(|settings: &Value| settings["hooks"].is_object())
}

/// Whether `text` has this version's code.
pub fn is_current(text: &str) -> bool {
    text.ends_with(CODE)
}
