//! Rejects a document that would take too much memory, before its value is built.
//!
//! A size limit is not enough: two bytes of TOML can allocate a table of a kilobyte, and a YAML
//! alias copies its anchor.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use toml_parser::lexer::TokenKind;

use super::MAX_BYTES;

/// The maximum number of keys and values, or of tokens in TOML.
pub(super) const MAX_NODES: usize = 1_000_000;
/// The maximum number of tables and lists.
pub const MAX_CONTAINERS: usize = 200_000;

/// Counts tokens, because the TOML parser builds its whole tree before it calls a visitor.
pub(super) fn check_toml_tokens(text: &str) -> Result<(), String> {
    let mut container_count = 0;
    for (index, token) in toml_parser::Source::new(text).lex().enumerate() {
        container_count += usize::from(matches!(
            token.kind(),
            TokenKind::Dot | TokenKind::LeftCurlyBracket | TokenKind::LeftSquareBracket
        ));
        check_count(index, MAX_NODES, "TOML tokens")?;
        check_count(container_count, MAX_CONTAINERS, "tables and lists")?;
    }
    Ok(())
}

fn check_count(count: usize, limit: usize, unit: &str) -> Result<(), String> {
    if count > limit { Err(format!("more than the limit of {limit} {unit}")) } else { Ok(()) }
}

/// A visitor that enforces the limits on JSON and on YAML with its aliases expanded. It also
/// rejects a duplicate key, of which serde_json would keep the last.
#[derive(Default)]
pub(super) struct NodeCounter {
    node_count: usize,
    container_count: usize,
    string_bytes: usize,
}

impl NodeCounter {
    fn count_node<E: de::Error>(&mut self, string_length: usize) -> Result<(), E> {
        self.node_count += 1;
        self.string_bytes += string_length;
        check_count(self.node_count, MAX_NODES, "keys and values")
            .and_then(|()| check_count(self.string_bytes, MAX_BYTES as usize, "bytes of strings"))
            .map_err(E::custom)
    }

    fn count_container<E: de::Error>(&mut self) -> Result<(), E> {
        self.container_count += 1;
        check_count(self.container_count, MAX_CONTAINERS, "tables and lists").map_err(E::custom)?;
        self.count_node(0)
    }
}

impl<'de> DeserializeSeed<'de> for &mut NodeCounter {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! count_scalars {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E: de::Error>(self $(, _: $scalar)?) -> Result<(), E> {
            self.count_node(0)
        }
    )*};
}

impl<'de> Visitor<'de> for &mut NodeCounter {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    count_scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.count_node(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.count_container()?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.count_container()?;
        let mut keys = HashSet::new();
        while let Some(key) = fields.next_key::<String>()? {
            self.count_node(key.len())?;
            if let Some(key) = keys.replace(key) {
                return Err(de::Error::custom(format!("duplicate key `{key}`; keep one")));
            }
            fields.next_value_seed(&mut *self)?;
        }
        Ok(())
    }
}
