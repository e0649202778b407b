//! A capability set as text.

use donegate_host::Capabilities;
use serde_json::json;

/// Returns `name = value` for each field of `capabilities` that differs from the default.
pub fn list_non_default_capabilities(capabilities: &Capabilities) -> Vec<String> {
    let actual = json!(capabilities);
    let default = json!(Capabilities::default());
    let fields = actual.as_object().into_iter().flatten();
    fields
        .filter(|(name, value)| default[name] != **value)
        .map(|(name, value)| format!("{name} = {value}"))
        .collect()
}
