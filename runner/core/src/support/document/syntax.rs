//! One interface to the TOML, JSON and YAML parsers.

use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeSeed;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser;

use super::folding::reject_joined_commands;
use super::limits::{MAX_NODES, NodeCounter, check_toml_tokens};
use super::{Format, Position};

pub(super) struct Failure {
    pub message: String,
    pub position: Option<Position>,
}

pub(super) fn parse(text: &str, format: Format) -> Result<Value, Failure> {
    match format {
        Format::Toml => {
            check_toml_tokens(text).map_err(|message| Failure { message, position: None })?;
        }
        Format::Json => deserialize_seed(text, format, &mut NodeCounter::default())?,
        Format::Yaml => {
            if text.contains('!') {
                reject_tags(text)?;
            }
            deserialize_seed(text, format, &mut NodeCounter::default())?;
            reject_joined_commands(text)?;
        }
    }
    deserialize_seed(text, format, PhantomData)
}

/// YAML reads `run: ! grep x` as `grep x` with a tag, which would invert the check.
fn reject_tags(text: &str) -> Result<(), Failure> {
    let mut events = granit_parser::Parser::new_from_str(text).map_while(Result::ok);
    match events.find(|(event, _)| event.tag().is_some_and(|tag| !tag.is_yaml_core_schema())) {
        Some((_, span)) => Err(Failure {
            message: "YAML takes a leading `!` for a tag and drops it; put the value in quotes"
                .to_owned(),
            position: Some(Position { line: span.start.line(), column: span.start.col() + 1 }),
        }),
        None => Ok(()),
    }
}

pub(super) fn deserialize_seed<'de, S: DeserializeSeed<'de>>(
    text: &'de str,
    format: Format,
    seed: S,
) -> Result<S::Value, Failure> {
    match format {
        Format::Toml => toml::Deserializer::parse(text)
            .and_then(|parser| seed.deserialize(parser))
            .map_err(|error| Failure {
                message: error.message().to_owned(),
                position: error.span().map(|span| convert_offset(text, span.start)),
            }),
        Format::Json => {
            let mut parser = serde_json::Deserializer::from_str(text);
            seed.deserialize(&mut parser).and_then(|value| parser.end().map(|()| value)).map_err(
                |error| {
                    let position = Position { line: error.line(), column: error.column() };
                    if error.is_syntax() && is_comment_at(text, position) {
                        let message = "JSON does not allow comments; remove this one";
                        return Failure::new(&message, Some(position));
                    }
                    Failure::new(&error, Some(position))
                },
            )
        }
        Format::Yaml => {
            // These budgets exceed the limits of `NodeCounter`, whose errors are clearer.
            let options = serde_saphyr::options! {
                strict_booleans: true,
                budget: serde_saphyr::budget! {
                    enforce_alias_anchor_ratio: false,
                    max_aliases: MAX_NODES,
                    max_anchors: MAX_NODES,
                    max_merge_keys: MAX_NODES,
                    max_nodes: 2 * MAX_NODES,
                    max_events: 2 * MAX_NODES,
                    max_recorded_anchor_events: 2 * MAX_NODES,
                },
                alias_limits: serde_saphyr::alias_limits! {
                    max_total_replayed_events: 2 * MAX_NODES,
                },
            };
            serde_saphyr::with_deserializer_from_str_with_options(text, options, |parser| {
                seed.deserialize(parser)
            })
            .map_err(|error| {
                let position = error
                    .location()
                    .map(|at| Position { line: at.line() as usize, column: at.column() as usize });
                match error.budget_breach() {
                    Some(BudgetBreach::Depth { .. }) => {
                        Failure::new(&"nested deeper than the limit of 64 levels", position)
                    }
                    Some(_) => Failure::new(
                        &format!("anchors and aliases expand past the limit of {MAX_NODES} keys and values"),
                        position,
                    ),
                    None => Failure::new(error.without_snippet(), position),
                }
            })
        }
    }
}

impl Failure {
    /// Strips the trailing position from a parser's message, because it is rendered as a prefix.
    fn new(error: &dyn fmt::Display, position: Option<Position>) -> Self {
        let mut message = error.to_string();
        for marker in [" (defined at line ", " at line "] {
            message.truncate(message.rfind(marker).unwrap_or(message.len()));
        }
        Self { message, position }
    }
}

fn convert_offset(text: &str, offset: usize) -> Position {
    let before = &text[..text.floor_char_boundary(offset)];
    Position {
        line: before.matches('\n').count() + 1,
        column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
    }
}

/// Whether a comment starts at `position`, whose column counts bytes.
fn is_comment_at(text: &str, position: Position) -> bool {
    let line = text.lines().nth(position.line.saturating_sub(1)).unwrap_or_default();
    line.split_at_checked(position.column.saturating_sub(1)).is_some_and(|(before, rest)| {
        !before.ends_with('\\') && ["//", "/*", "#"].iter().any(|marker| rest.starts_with(marker))
    })
}
