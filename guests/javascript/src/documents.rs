//! The TOML and YAML parsers. Each throws `[message, line]`.

use granit_parser::{Event, Parser, ScalarStyle};
use rquickjs::convert::List;
use rquickjs::object::Property;
use rquickjs::{Array, Ctx, Error, IntoJs, Object, Result, Value};
use toml::de::{DeTable, DeValue};

use crate::add_function;

pub fn add_functions(native: &Object<'_>) -> Result<()> {
    add_function(native, "parseToml", parse_toml)?;
    add_function(native, "listYamlEvents", list_yaml_events)
}

fn throw_syntax_error(ctx: &Ctx<'_>, message: &str, line: usize) -> Error {
    List((message, line)).into_js(ctx).map_or_else(|error| error, |value| ctx.throw(value))
}

fn parse_toml(ctx: Ctx<'_>, text: String) -> Result<Value<'_>> {
    let converter = TomlConverter { ctx, text: &text };
    let table = DeTable::parse(&text).map_err(|error| {
        converter.throw_at(error.message(), error.span().map_or(0, |span| span.start))
    })?;
    converter.convert_value(&DeValue::Table(table.into_inner()), 0)
}

struct TomlConverter<'a, 'js> {
    ctx: Ctx<'js>,
    text: &'a str,
}

impl<'js> TomlConverter<'_, 'js> {
    fn throw_at(&self, message: &str, offset: usize) -> Error {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        throw_syntax_error(&self.ctx, message, line)
    }

    fn convert_value(&self, value: &DeValue<'_>, offset: usize) -> Result<Value<'js>> {
        let ctx = &self.ctx;
        let throw_range_error = || self.throw_at("the number is out of range", offset);
        match value {
            DeValue::String(text) => text.as_ref().into_js(ctx),
            DeValue::Boolean(boolean) => boolean.into_js(ctx),
            DeValue::Datetime(datetime) => datetime.to_string().into_js(ctx),
            DeValue::Float(float) => {
                let number = float.as_str().parse().map_err(|_| throw_range_error())?;
                Ok(Value::new_float(ctx.clone(), number))
            }
            DeValue::Integer(integer) => {
                let number = i64::from_str_radix(integer.as_str(), integer.radix());
                match number.map_err(|_| throw_range_error())? {
                    number if number.unsigned_abs() < 1 << 53 => (number as f64).into_js(ctx),
                    number => rquickjs::BigInt::from_i64(ctx.clone(), number)?.into_js(ctx),
                }
            }
            DeValue::Array(items) => {
                let array = Array::new(ctx.clone())?;
                for (index, item) in items.iter().enumerate() {
                    array.set(index, self.convert_value(item.get_ref(), item.span().start)?)?;
                }
                Ok(array.into_value())
            }
            DeValue::Table(table) => {
                let object = Object::new(ctx.clone())?;
                for (key, item) in table.iter() {
                    let item = self.convert_value(item.get_ref(), item.span().start)?;
                    // Assignment would treat the key `__proto__` as the prototype.
                    let property = Property::from(item).writable().enumerable().configurable();
                    object.prop(key.get_ref().as_ref(), property)?;
                }
                Ok(object.into_value())
            }
        }
    }
}

/// Returns `[kind, line, anchorId, text]` for each node, and for the end of each collection.
/// `lib/yaml.js` composes them.
fn list_yaml_events(ctx: Ctx<'_>, text: String) -> Result<Array<'_>> {
    let events = Array::new(ctx.clone())?;
    for item in Parser::new_from_str(&text) {
        let (event, span) =
            item.map_err(|error| throw_syntax_error(&ctx, &error.info(), error.marker().line()))?;
        let (kind, anchor_id, text) = match &event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = match tag {
                    Some(tag) => tag.core_suffix().is_some_and(|suffix| suffix != "str"),
                    None => matches!(style, ScalarStyle::Plain { .. }),
                };
                (if is_plain { "plain" } else { "string" }, *anchor_id, value.as_ref())
            }
            Event::Alias { anchor_id, .. } => ("alias", *anchor_id, ""),
            Event::SequenceStart { anchor_id, .. } => ("sequence", *anchor_id, ""),
            Event::MappingStart { anchor_id, .. } => ("mapping", *anchor_id, ""),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => ("end", 0, ""),
            _ => continue,
        };
        events.set(events.len(), List((kind, span.start.line(), anchor_id, text)))?;
    }
    Ok(events)
}
