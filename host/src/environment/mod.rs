//! The environment variables of a check.

pub mod toolchains;

use std::collections::BTreeMap;

use crate::capabilities::Tier;
use crate::image::CachedImage;
use crate::spec::SandboxSpec;

/// Passed by default, in addition to the `LC_` variables and those that locate a toolchain.
const PASSED_VARIABLES: &[&str] = &[
    "LANG",
    "LANGUAGE",
    "TZ",
    "USER",
    "LOGNAME",
    "CI",
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "LD_LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    "RUSTUP_TOOLCHAIN",
    "RUSTFLAGS",
    "RUST_BACKTRACE",
    "PYENV_VERSION",
    "PYTHONPATH",
    "PYTHONDONTWRITEBYTECODE",
    "NODE_PATH",
    "GOFLAGS",
    "GOTOOLCHAIN",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];

/// The variables in a root, unless its image sets them.
const ROOT_VARIABLES: [(&str, &str); 2] =
    [("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"), ("HOME", "/root")];

/// Omits variables that are not UTF-8, which WASI cannot pass.
fn read_process_variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

pub fn build_check_environment(
    spec: &SandboxSpec,
    image: Option<&CachedImage>,
) -> BTreeMap<String, String> {
    let capabilities = &spec.capabilities;
    // Disable Python's output buffering, so that SIGKILL does not discard buffered output.
    let mut defaults = vec![("PYTHONUNBUFFERED", "1")];
    if !capabilities.allow_net && capabilities.sandbox != Some(Tier::None) {
        // These tools otherwise retry for a long time before they use their caches.
        defaults.extend([
            ("CARGO_NET_OFFLINE", "true"),
            ("UV_OFFLINE", "1"),
            ("npm_config_fetch_retries", "0"),
        ]);
    }
    if spec.is_safe_directory {
        // A check cannot read `~/.gitconfig`, and a copy of the workspace has another path.
        defaults.extend([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "safe.directory"),
            ("GIT_CONFIG_VALUE_0", "*"),
        ]);
    }
    // The host's paths and locales mean nothing in a root.
    let has_root = capabilities.root.is_some();
    if has_root {
        defaults.extend(ROOT_VARIABLES);
    }
    let passed = read_process_variables().filter(|(name, _)| {
        !has_root && (PASSED_VARIABLES.contains(&name.as_str()) || name.starts_with("LC_"))
            || capabilities.allow_env.contains(name)
    });
    let passed = passed
        .chain((!has_root).then(toolchains::read_variables).into_iter().flatten())
        .filter(|(name, _)| !capabilities.deny_env.contains(name));
    (defaults.into_iter().map(|(name, value)| (name.into(), value.into())))
        .chain(image.into_iter().flat_map(|image| image.settings.env.clone()))
        .chain(passed)
        .collect()
}
