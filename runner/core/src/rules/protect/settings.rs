//! Extracts the settings of a package manager or test runner, except those known to be harmless.

use serde_json::{Value, json};

/// Settings of npm, pnpm, Yarn and Bun that affect only installing, publishing or logging. They
/// are in lower case, without `-` and `_`.
const HARMLESS_PACKAGE_KEYS: &str = "access allowbuilds alwaysauth audit auditlevel auth authtoken \
    autoinstallpeers before cafile catalog catalogmode catalogs color dedupepeerdependents \
    defaultsemverrangeprefix email enableglobalcache enabletelemetry enginestrict fetchretries \
    fetchtimeout fund gittagversion hoist hoistpattern httpsproxy ignoredbuiltdependencies install \
    legacypeerdeps linkworkspacepackages lockfile lockfileversion loglevel minimumreleaseage \
    minimumreleaseageexclude minreleaseage networktimeout nodelinker noproxy npmauthtoken \
    npmregistries npmregistryserver npmscopes onlybuiltdependencies overrides packagelock \
    packagemanagerstrict password peerdependencyrules preferoffline preferworkspacepackages progress \
    provenance proxy publichoistpattern registry resolutionmode save saveexact saveprefix \
    saveworkspaceprotocol scope shamefullyhoist signgittag strictpeerdependencies strictssl tag \
    tagversionprefix updatenotifier username";

/// The keys of `Cargo.toml` that exclude no test, by table. An array's entries count as one table.
const HARMLESS_CARGO_KEYS: [(&str, &str); 6] = [
    (
        "",
        "badges bench build-dependencies dependencies dev-dependencies example features lints patch \
         replace target",
    ),
    (
        "package",
        "authors build categories default-run description documentation edition exclude homepage \
         include keywords license license-file links metadata name publish readme repository resolver \
         rust-version version workspace",
    ),
    ("workspace", "dependencies lints members metadata package resolver"),
    ("lib", "bench crate-type doc name proc-macro"),
    ("bin", "bench doc name path"),
    ("profile", "bench release"),
];

/// The lines of `.npmrc` or `.yarnrc`, except comments and harmless settings.
pub fn extract_package_manager_lines(text: &str) -> String {
    let lines = text.split(['\r', '\n']).map(str::trim).filter(|line| {
        let key = line.split(['=', ' ', '\t']).next().unwrap_or_default();
        // `@scope:registry` and `//host/:_authToken` apply a setting to one registry.
        let key = key.trim_matches(['"', '\'']).trim_end_matches("[]");
        let scoped = key.rsplit_once(':').filter(|_| key.starts_with(['@', '/']));
        !line.is_empty()
            && !line.starts_with(['#', ';'])
            && !is_harmless_package_key(scoped.map_or(key, |(_, key)| key))
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// The settings in a YAML or TOML `document`, except the harmless ones.
pub fn extract_package_manager_keys(mut document: Value) -> String {
    if let Some(table) = document.as_object_mut() {
        table.retain(|key, _| !is_harmless_package_key(key));
    }
    serialize_nonempty(document)
}

fn is_harmless_package_key(key: &str) -> bool {
    let key = key.replace(['-', '_'], "").to_ascii_lowercase();
    HARMLESS_PACKAGE_KEYS.split(' ').any(|harmless| harmless == key)
}

/// The keys of a Cargo `manifest`, except the harmless ones.
pub fn extract_cargo_keys(mut manifest: Value) -> String {
    // A default feature can compile a test out.
    let default_features = manifest.pointer("/features/default").cloned();
    for (name, harmless_keys) in HARMLESS_CARGO_KEYS {
        let value = if name.is_empty() { Some(&mut manifest) } else { manifest.get_mut(name) };
        let tables = match value {
            Some(Value::Array(tables)) => tables.iter_mut().collect(),
            value => Vec::from_iter(value),
        };
        for table in tables.into_iter().filter_map(Value::as_object_mut) {
            let original_name = table.get("name").cloned();
            table.retain(|key, value| {
                !harmless_keys.split(' ').any(|harmless| harmless == key) && value != "src/lib.rs"
            });
            // A switch that moves to another binary is a change.
            if name == "bin" && !table.is_empty() {
                table.insert("name".into(), json!(original_name));
            }
        }
    }
    serialize_nonempty(json!({"manifest": manifest, "default-features": default_features}))
}

/// Sorted JSON without nulls and empty containers, or the empty string if nothing else remains.
fn serialize_nonempty(mut value: Value) -> String {
    fn retain_nonempty(value: &mut Value) -> bool {
        match value {
            Value::Object(table) => table.retain(|_, value| retain_nonempty(value)),
            Value::Array(items) => items.retain_mut(retain_nonempty),
            _ => {}
        }
        !(value.is_null() || *value == json!({}) || *value == json!([]))
    }
    value.sort_all_objects();
    if retain_nonempty(&mut value) { value.to_string() } else { String::new() }
}

/// The section `name`, with the line breaks and headers that Python's INI parsers accept.
pub fn extract_ini_section(text: &str, name: &str) -> String {
    let line_breaks =
        ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    let mut is_inside = false;
    let lines = text.trim_start_matches('\u{feff}').split(line_breaks).map(str::trim_end);
    let lines = lines.filter(|line| {
        let code = line.split(['#', ';']).next().unwrap_or_default().trim_end();
        if code.trim_matches(|it: char| it.is_whitespace() || "[]".contains(it)) == name {
            is_inside |= code.contains('[');
        } else if code.starts_with('[') && code.ends_with(']') {
            is_inside = false;
        }
        is_inside && !code.is_empty()
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}
