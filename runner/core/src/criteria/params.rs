//! Bundle parameters. Checks receive them as environment variables, so a value is never parsed as
//! shell text.

use std::collections::BTreeMap;
use std::path::Path;

use super::bundle::{Argument, BundleMetadata};
use crate::support::text::{find_similar_name, format_list};

const PARAMETER_VARIABLE_PREFIX: &str = "DONEGATE_PARAM_";

/// Values by parameter name.
pub type Arguments = BTreeMap<String, Argument>;

impl BundleMetadata {
    /// The environment variable for each parameter. The prefix prevents setting `PATH` or
    /// `BASH_ENV`.
    pub fn build_variables(&self, arguments: &Arguments) -> Result<Vec<(String, String)>, String> {
        if let Some(unknown) = arguments.keys().find(|name| !self.params.contains_key(*name)) {
            return Err(match find_similar_name(unknown, self.params.keys().map(String::as_str)) {
                Some(suggestion) => {
                    format!("there is no parameter `{unknown}`; did you mean `{suggestion}`?")
                }
                None if !self.params.is_empty() => format!(
                    "there is no parameter `{unknown}`; the parameters are {}",
                    format_list(&self.params.keys().collect::<Vec<_>>())
                ),
                None => format!(
                    "there is no parameter `{unknown}`, nor any other; an included bundle takes its own in `params`"
                ),
            });
        }
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let variables = self.params.iter().map(|(name, parameter)| {
            if name.is_empty() || !name.chars().all(is_plain) {
                return Err(format!("parameter `{name}`: a name has only a-z, 0-9 and _"));
            }
            let Argument(value) =
                arguments.get(name).or(parameter.default.as_ref()).ok_or_else(|| {
                    format!(
                        "parameter `{name}` has no default; give it in the include's `params`, \
                     or with `--param {name}=VALUE`"
                    )
                })?;
            Ok((format!("{PARAMETER_VARIABLE_PREFIX}{}", name.to_ascii_uppercase()), value.clone()))
        });
        variables.collect()
    }

    /// Empty values for the parameters that have no default, for inspecting a bundle without
    /// running it.
    pub fn build_placeholders(&self) -> Arguments {
        let required = self.params.iter().filter(|(_, parameter)| parameter.default.is_none());
        required.map(|(name, _)| (name.clone(), Argument(String::new()))).collect()
    }
}

/// Expands `$DONEGATE_PARAM_NAME` and a leading `$DONEGATE_BUNDLE/` in `args` from `env`, since a
/// module has no shell to do so.
pub fn expand_module_arguments(args: &[String], env: &[(String, String)]) -> Vec<String> {
    let value =
        |name: &str| env.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
    let expand = |argument: &str| match strip_bundle_prefix(argument) {
        Some(path) => Some(format!("{}/{path}", value(BUNDLE_DIRECTORY_VARIABLE)?)),
        None => value(
            argument
                .strip_prefix('$')
                .filter(|name| name.starts_with(PARAMETER_VARIABLE_PREFIX))?,
        ),
    };
    args.iter().map(|argument| expand(argument).unwrap_or_else(|| argument.clone())).collect()
}

/// The environment variable that contains the directory of a check's bundle.
pub const BUNDLE_DIRECTORY_VARIABLE: &str = "DONEGATE_BUNDLE";

/// The value of [`BUNDLE_DIRECTORY_VARIABLE`] in a check's resolved `env`.
pub fn find_bundle_directory(env: &[(String, String)]) -> Option<&Path> {
    env.iter().find(|(name, _)| name == BUNDLE_DIRECTORY_VARIABLE).map(|(_, it)| Path::new(it))
}

/// `PATH`, if `name` is `$DONEGATE_BUNDLE/PATH` or `${DONEGATE_BUNDLE}/PATH`.
pub fn strip_bundle_prefix(name: &str) -> Option<&str> {
    let rest =
        name.strip_prefix('$')?.trim_start_matches('{').strip_prefix(BUNDLE_DIRECTORY_VARIABLE)?;
    rest.trim_start_matches('}').strip_prefix('/')
}
