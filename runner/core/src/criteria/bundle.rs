//! The `[bundle]` and `[[include]]` tables of a criteria file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::support::digest::Digest;
use crate::support::serde_helpers::is_default;

/// The metadata of these criteria as a bundle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table that describes the bundle")]
pub struct BundleMetadata {
    /// The default prefix of the bundle's check ids where it is included.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The version of the bundle.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// A description of the bundle.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Files, directories and globs to pack, in addition to those that the criteria reference.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<String>,
    /// The parameters that a user of the bundle can set. Checks receive each as
    /// `$DONEGATE_PARAM_<NAME>`.
    #[serde(skip_serializing_if = "is_default")]
    pub params: BTreeMap<String, Parameter>,
}

/// A parameter of a bundle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table with `default` or `description`")]
pub struct Parameter {
    /// The default value. Without one, the parameter is required.
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<Argument>,
    /// A description of the parameter.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
}

/// A parameter's value. An integer or a boolean is converted to a string.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Argument(#[schemars(extend("type" = ["string", "integer", "boolean"]))] pub String);

impl<'de> Deserialize<'de> for Argument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Bool(boolean) => Ok(Self(boolean.to_string())),
            // A float would lose its spelling: version 3.10 is not 3.1.
            Value::Number(number) if !number.is_f64() => Ok(Self(number.to_string())),
            _ => Err(de::Error::custom(
                "a parameter's value must be a string, an integer or a boolean; put it in quotes",
            )),
        }
    }
}

/// A bundle whose checks run before this file's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an include: a table with `ref`")]
pub struct Include {
    /// `HOST/NAME:TAG` in a registry, or the path of a `.gate` file.
    #[serde(rename = "ref")]
    pub reference: String,
    /// The digest that pins the bundle. `donegate bundle update` writes it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub digest: Option<Digest>,
    /// The prefix of the bundle's check ids. Defaults to the bundle's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: Option<String>,
    /// Values for the bundle's parameters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub params: BTreeMap<String, Argument>,
    /// The ids of checks to skip, each with a reason that reports show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: BTreeMap<String, String>,
}
