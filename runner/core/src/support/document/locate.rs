//! Finds the position of a field in a document's text.
//!
//! Every parser adds a position to an error. So the text is parsed again by a visitor that fails at
//! the field, and parsing a valid document records no positions.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Format, Position, syntax};

pub(super) fn find_position(text: &str, format: Format, segments: &[String]) -> Option<Position> {
    syntax::deserialize_seed(text, format, FailAt(segments)).err()?.position
}

#[derive(Clone, Copy)]
struct FailAt<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FailAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a table")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (index, rest) = self.0.split_first().ok_or_else(create_found_error)?;
        for _ in 0..index.parse().unwrap_or(0) {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(FailAt(rest)).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let (name, rest) = self.0.split_first().ok_or_else(create_found_error)?;
        while let Some(key) = fields.next_key::<String>()? {
            if key == *name {
                return fields.next_value_seed(FailAt(rest));
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

fn create_found_error<E: de::Error>() -> E {
    E::custom("found")
}
