//! A submitted output.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::criteria::TaskType;
use crate::support::cid::{LoneSurrogatePolicy, compute_cid, stringify};
use crate::support::document::{MAX_BYTES, decode_utf8};
use crate::support::error::{Context, Error};
use crate::support::input_file;
use crate::support::text::format_one_line;

/// Reads `file`, or standard input for `-`. Stops one byte past the size limit.
pub fn read_payload(file: &Path) -> crate::support::error::Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> =
            if file == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
        let mut bytes = Vec::new();
        source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    input_file::load(file, None, || {
        read().or_invalid(format_args!("cannot read {}", file.display()))
    })
}

/// A JSON document, with its CID at the time of submission.
#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    text: String,
    value: Value,
    cid: String,
}

/// The metadata that the agent's executor adds to a submission.
#[derive(Clone, Debug, Default)]
pub struct ExecutorMetadata {
    /// Input and output tokens together.
    pub total_tokens: u64,
    /// The time that the agent used.
    pub duration: Duration,
    /// The W3C Trace Context `traceparent` of the agent's run.
    pub traceparent: Option<String>,
    /// The CID that the stored output must have.
    pub output_cid: Option<String>,
}

impl Submission {
    /// Fails if `bytes` are not a JSON document within the limits.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err(format!("output: larger than the limit of {} MiB", MAX_BYTES >> 20));
        }
        let text = decode_utf8(bytes).map_err(|cause| format!("output: {cause}"))?;
        let parse = || {
            let cid = compute_cid(text)?;
            // serde_json rejects lone surrogates, which the CID encoding accepts.
            let value = serde_json::from_str(text).or_else(|_| {
                serde_json::from_str(&stringify(text, LoneSurrogatePolicy::Replaced)?)
            })?;
            Ok(Self { text: text.trim().to_owned(), value, cid })
        };
        parse().map_err(|cause: serde_json::Error| {
            let line = text.lines().nth(cause.line().wrapping_sub(1)).unwrap_or_default();
            let excerpt = &line[line.floor_char_boundary(cause.column().saturating_sub(20))..];
            let excerpt = if excerpt.is_empty() {
                String::new()
            } else {
                format!(", near: {}", format_one_line(excerpt, 50))
            };
            format!("output: not usable as JSON: {cause}{excerpt}")
        })
    }

    /// Reads `file`. Invalid JSON is attributed to the workspace.
    pub fn read(file: &Path) -> crate::support::error::Result<Self> {
        input_file::load(file, None, || Self::parse(&read_payload(file)?).map_err(Error::refused))
    }

    /// Restores a submission from the ledger, with its recorded `cid`.
    pub fn restore(text: &str, cid: String) -> Result<Self, String> {
        Ok(Self { cid, ..Self::parse(text.as_bytes())? })
    }

    /// The JSON source text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The parsed document.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Its `outputCid`.
    pub fn cid(&self) -> &str {
        &self.cid
    }

    /// Removes the `{"output": {...}}` wrapper that models put around a tool's arguments.
    pub(super) fn unwrap_output(self) -> Result<Self, String> {
        match serde_json::from_str::<HashMap<&str, &RawValue>>(&self.text) {
            Ok(fields) if fields.len() == 1 && self.value["output"].is_object() => {
                Self::parse(fields["output"].get().as_bytes())
            }
            _ => Ok(self),
        }
    }

    /// Appends the executor fields of `task_type`. `self` must conform to its schema.
    pub(super) fn append_executor_fields(
        self,
        task_type: TaskType,
        executor: &ExecutorMetadata,
    ) -> Result<Self, String> {
        let metadata = json!({
            "totalTokens": executor.total_tokens,
            "durationMs": executor.duration.as_millis() as u64,
            "traceparent": executor.traceparent.as_ref().filter(|text| !text.is_empty()),
        });
        let names = task_type
            .list_executor_fields()
            .into_iter()
            .map(|(name, _)| name.trim_end_matches('?'));
        let added: String = names
            .filter(|&name| !metadata[name].is_null())
            .map(|name| format!(r#","{name}":{}"#, metadata[name]))
            .collect();
        match self.text.strip_suffix('}') {
            Some(open) if !added.is_empty() => Self::parse(format!("{open}{added}}}").as_bytes()),
            _ => Ok(self),
        }
    }
}
