//! Runs a jq filter.

use super::filter::{Filter, Operator};
use super::json::{Value, sort_members};

pub enum EvalError {
    /// Every version of jq stops here with an error.
    Error(&'static str),
    Unsupported,
}

type EvalResult = Result<(), EvalError>;
type Emit<'a> = &'a mut dyn FnMut(Value) -> EvalResult;

/// The maximum number of values that one filter may buffer.
const MAX_COLLECTED_VALUES: usize = 1 << 20;

impl Filter {
    /// Calls `emit` with each result, in order.
    pub fn run(&self, input: &Value, emit: Emit) -> EvalResult {
        match self {
            Self::Identity => emit(input.clone()),
            Self::Literal(value) => emit(value.clone()),
            Self::Iterate(inner) => inner
                .run(input, &mut |value| get_members(&value)?.into_iter().try_for_each(&mut *emit)),
            Self::Collect(inner) => emit(Value::Array(inner.collect_values(input)?.into())),
            Self::Binary(left, operator, right) => {
                evaluate_binary(left, *operator, right, input, emit)
            }
            Self::Call(name, args) => evaluate_call(name, args, input, emit),
        }
    }

    fn collect_values(&self, input: &Value) -> Result<Vec<Value>, EvalError> {
        let mut values = Vec::new();
        self.run(input, &mut |value| {
            values.push(value);
            if values.len() > MAX_COLLECTED_VALUES { Err(EvalError::Unsupported) } else { Ok(()) }
        })?;
        Ok(values)
    }

    /// Collects the results in a context where jq versions differ on whether an error is raised.
    fn collect_without_errors(&self, input: &Value) -> Result<Vec<Value>, EvalError> {
        self.collect_values(input).map_err(|_| EvalError::Unsupported)
    }
}

fn evaluate_binary(
    left: &Filter,
    operator: Operator,
    right: &Filter,
    input: &Value,
    emit: Emit,
) -> EvalResult {
    match operator {
        Operator::Pipe => left.run(input, &mut |value| right.run(&value, emit)),
        Operator::Comma => left.run(input, emit).and_then(|()| right.run(input, emit)),
        Operator::Alternative => {
            let mut values = left.collect_without_errors(input)?;
            values.retain(Value::is_truthy);
            if values.is_empty() {
                right.run(input, emit)
            } else {
                values.into_iter().try_for_each(emit)
            }
        }
        Operator::Or | Operator::And => left.run(input, &mut |first| {
            if first.is_truthy() == matches!(operator, Operator::Or) {
                return emit(Value::Bool(first.is_truthy()));
            }
            right.run(input, &mut |second| emit(Value::Bool(second.is_truthy())))
        }),
        Operator::Compare(results) => right.run(input, &mut |second| {
            left.run(input, &mut |first| {
                let order = first.compare(&second).ok_or(EvalError::Unsupported)?;
                emit(Value::Bool(Operator::accepts(results, order)))
            })
        }),
        Operator::Index => right.run(input, &mut |key| {
            left.run(input, &mut |value| emit(get_element(&value, &key)?.unwrap_or(Value::Null)))
        }),
    }
}

fn get_members(value: &Value) -> Result<Vec<Value>, EvalError> {
    match value {
        Value::Array(items) => Ok(items.to_vec()),
        Value::Object(members) => Ok(members.iter().map(|(_, value)| value.clone()).collect()),
        _ => Err(EvalError::Error(
            "cannot iterate over a value that is neither an array nor an object",
        )),
    }
}

fn get_element(value: &Value, key: &Value) -> Result<Option<Value>, EvalError> {
    match (value, key) {
        (_, Value::Number { value, .. }) if value.fract() != 0.0 || value.abs() > 1e9 => {
            Err(EvalError::Unsupported)
        }
        (Value::Null, Value::String(_) | Value::Number { .. }) => Ok(None),
        (Value::Object(members), Value::String(key)) => {
            Ok(members.iter().find(|(known, _)| known == key).map(|(_, value)| value.clone()))
        }
        (Value::Array(items), &Value::Number { value, .. }) => {
            let position = if value < 0.0 {
                items.len().checked_sub(-value as usize)
            } else {
                Some(value as usize)
            };
            Ok(position.and_then(|position| items.get(position)).cloned())
        }
        (_, Value::String(_) | Value::Number { .. }) => {
            Err(EvalError::Error("cannot index a value of this type"))
        }
        _ => Err(EvalError::Unsupported),
    }
}

fn evaluate_call(name: &str, args: &[Filter], input: &Value, emit: Emit) -> EvalResult {
    match (name, args) {
        ("empty", _) => Ok(()),
        ("select", [test]) => test.run(input, &mut |value| {
            if value.is_truthy() { emit(input.clone()) } else { Ok(()) }
        }),
        ("map", [mapper]) => {
            let mut mapped = Vec::new();
            for member in get_members(input)? {
                mapped.extend(mapper.collect_values(&member)?);
            }
            emit(Value::Array(mapped.into()))
        }
        ("all" | "any", _) => {
            let elements = if let [source, _] = args {
                source.collect_without_errors(input)?
            } else {
                get_members(input)?
            };
            let short_circuit_value = name == "any";
            let mut is_decided = false;
            for element in &elements {
                let results =
                    args.last().unwrap_or(&Filter::Identity).collect_without_errors(element)?;
                let [result] = &results[..] else {
                    return Err(EvalError::Unsupported);
                };
                is_decided |= result.is_truthy() == short_circuit_value;
            }
            emit(Value::Bool(is_decided == short_circuit_value))
        }
        ("IN", [source]) => {
            emit(Value::Bool(find_index(&source.collect_without_errors(input)?, input)?.is_some()))
        }
        (_, [argument]) => {
            argument.run(input, &mut |argument| emit(call_with_argument(name, input, &argument)?))
        }
        _ => emit(call_without_argument(name, input)?),
    }
}

fn find_index(values: &[Value], needle: &Value) -> Result<Option<usize>, EvalError> {
    for (position, value) in values.iter().enumerate() {
        if value.compare(needle).ok_or(EvalError::Unsupported)?.is_eq() {
            return Ok(Some(position));
        }
    }
    Ok(None)
}

fn call_with_argument(name: &str, input: &Value, argument: &Value) -> Result<Value, EvalError> {
    Ok(Value::Bool(match (name, input, argument) {
        ("has", Value::Null, Value::String(_)) => false,
        ("has", Value::Object(_), Value::String(_)) => get_element(input, argument)?.is_some(),
        ("startswith", Value::String(text), Value::String(start)) => text.starts_with(&**start),
        ("endswith", Value::String(text), Value::String(end)) => text.ends_with(&**end),
        ("contains", ..) if input.get_type() == argument.get_type() => contains(input, argument)?,
        ("index", Value::Array(items), Value::String(_) | Value::Number { .. }) => {
            return Ok(find_index(items, argument)?.map_or(Value::Null, Value::from_count));
        }
        _ => return Err(EvalError::Unsupported),
    }))
}

fn contains(container: &Value, part: &Value) -> Result<bool, EvalError> {
    match (container, part) {
        (Value::String(container), Value::String(part))
            if !container.contains('\0') && !part.contains('\0') =>
        {
            Ok(container.contains(&**part))
        }
        (Value::String(_), Value::String(_)) | (Value::Object(_), Value::Object(_)) => {
            Err(EvalError::Unsupported)
        }
        (Value::Array(items), Value::Array(parts)) => parts.iter().try_fold(true, |all, part| {
            Ok(all && items.iter().try_fold(false, |any, item| Ok(any || contains(item, part)?))?)
        }),
        _ => Ok(container.compare(part).ok_or(EvalError::Unsupported)?.is_eq()),
    }
}

fn call_without_argument(name: &str, input: &Value) -> Result<Value, EvalError> {
    Ok(match (name, input) {
        ("null", _) => Value::Null,
        ("true" | "false", _) => Value::Bool(name == "true"),
        ("not", _) => Value::Bool(!input.is_truthy()),
        ("type", _) => Value::String(input.get_type().1.into()),
        ("length", Value::Null) => Value::from_count(0),
        ("length", Value::Bool(_)) => return Err(EvalError::Error("a boolean has no length")),
        ("length", &Value::Number { value, is_canonical }) => {
            Value::Number { value: value.abs(), is_canonical }
        }
        ("length", Value::String(text)) => Value::from_count(text.chars().count()),
        ("length", Value::Array(items)) => Value::from_count(items.len()),
        ("length", Value::Object(members)) => Value::from_count(members.len()),
        ("keys", Value::Object(members)) => Value::Array(sort_members(members).0.into()),
        ("keys", Value::Array(items)) => {
            Value::Array((0..items.len()).map(Value::from_count).collect())
        }
        ("keys", _) => return Err(EvalError::Error("only objects and arrays have keys")),
        _ => return Err(EvalError::Unsupported),
    })
}
