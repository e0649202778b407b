//! Helpers for serde attributes and JSON values.

use serde_json::Value;

/// The `skip_serializing_if` predicate for a field with its default value.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Returns the elements of `list`, or none if it is not an array.
pub(crate) fn get_array_items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Implements `Display` for enums of unit variants, with each variant's serialized name.
#[macro_export]
macro_rules! impl_display_via_serialize {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )+};
}
