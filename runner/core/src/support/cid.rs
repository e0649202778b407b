//! Content identifiers as MoltNet computes them: over the bytes of JavaScript's `JSON.stringify`.

use std::fmt::{self, Write};

use data_encoding::BASE32_NOPAD;
use indexmap::IndexMap;
use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// Below serde_json's limit of 128 levels, so that a record can contain the document.
pub const MAX_DEPTH: usize = 100;
/// CID version 1, the `json` codec, and a SHA-256 of 32 bytes.
const PREFIX: [u8; 5] = [0x01, 0x80, 0x04, 0x12, 0x20];

/// The CID of the JSON document `text`.
pub fn compute_cid(text: &str) -> serde_json::Result<String> {
    let digest = Sha256::digest(stringify(text, LoneSurrogatePolicy::Escaped)?);
    let bytes = [&PREFIX[..], &digest].concat();
    Ok(format!("b{}", BASE32_NOPAD.encode(&bytes).to_lowercase()))
}

/// How to write a lone surrogate, which is valid in a JavaScript string but not in a Rust string.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LoneSurrogatePolicy {
    Escaped,
    Replaced,
}

/// `JSON.stringify(JSON.parse(text))`.
pub(crate) fn stringify(
    text: &str,
    surrogate_policy: LoneSurrogatePolicy,
) -> serde_json::Result<String> {
    let mut writer = Writer { output: String::with_capacity(text.len()), surrogate_policy };
    writer.write_value(serde_json::from_str(text)?, 0)?;
    Ok(writer.output)
}

struct Writer {
    output: String,
    surrogate_policy: LoneSurrogatePolicy,
}

impl Writer {
    fn write_value(&mut self, value: &RawValue, depth: usize) -> serde_json::Result<()> {
        let text = value.get();
        match text.as_bytes()[0] {
            b'{' | b'[' if depth == MAX_DEPTH => {
                return Err(de::Error::custom(format!(
                    "nested past the limit of {MAX_DEPTH} levels"
                )));
            }
            b'{' => {
                let mut fields: IndexMap<Wtf8, &RawValue> = serde_json::from_str(text)?;
                fields.sort_by_cached_key(|key, _| key.parse_array_index().unwrap_or(u32::MAX));
                self.output.push('{');
                for (index, (key, value)) in fields.iter().enumerate() {
                    self.output.extend((index > 0).then_some(','));
                    self.write_string(key);
                    self.output.push(':');
                    self.write_value(value, depth + 1)?;
                }
                self.output.push('}');
            }
            b'[' => {
                self.output.push('[');
                for (index, item) in serde_json::from_str::<Vec<_>>(text)?.into_iter().enumerate() {
                    self.output.extend((index > 0).then_some(','));
                    self.write_value(item, depth + 1)?;
                }
                self.output.push(']');
            }
            b'"' => self.write_string(&serde_json::from_str(text)?),
            b't' | b'f' | b'n' => self.output.push_str(text),
            _ => match text.parse() {
                Ok(number) if f64::is_finite(number) => {
                    self.output.push_str(ryu_js::Buffer::new().format_finite(number))
                }
                _ => {
                    return Err(de::Error::custom("a number is too large for a 64-bit float"));
                }
            },
        }
        Ok(())
    }

    fn write_string(&mut self, string: &Wtf8) {
        self.output.push('"');
        let mut rest = string.0.as_slice();
        while let Some(chunk) = rest.utf8_chunks().next() {
            let quoted = serde_json::Value::from(chunk.valid()).to_string();
            self.output.push_str(&quoted[1..quoted.len() - 1]);
            let [_, high, low, after @ ..] = &rest[chunk.valid().len()..] else {
                break;
            };
            let unit = 0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f);
            let unit =
                if self.surrogate_policy == LoneSurrogatePolicy::Escaped { unit } else { 0xfffd };
            let _ = write!(self.output, "\\u{unit:04x}");
            rest = after;
        }
        self.output.push('"');
    }
}

/// A JSON string deserialized as bytes: UTF-8 that may contain lone surrogates.
#[derive(PartialEq, Eq, Hash)]
struct Wtf8(Vec<u8>);

impl Wtf8 {
    /// JavaScript lists keys that are array indices first, in ascending order.
    fn parse_array_index(&self) -> Option<u32> {
        let key = str::from_utf8(&self.0).ok()?;
        key.parse().ok().filter(|index: &u32| index.to_string() == key)
    }
}

impl<'de> Deserialize<'de> for Wtf8 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = Wtf8;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Wtf8, E> {
                Ok(Wtf8(bytes.into()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `multiformats` 13.4.2 on Node 20: the text, and its CID.
    const VECTORS: &str = r#"
{} bagaaieraiqjw7i2vwntyuekgvulpp2det2kpwt6cd7tx5ayqybqpmhfk76fa
{"a":1,"b":2} bagaaieraimsyz73yh7tqg3mkimbt7ayk37da5qbxhashgveky5blrcbje53q
{"b":2,"a":1} bagaaierah63viuzclrzsu5vxrgpkecln3ikfkge4rgaxeoltegbpop7fucpq
{"a":1,"b":2,"a":3} bagaaieraje67mvvfsclhzbgwio65kxxjk35vgjrmkgyviekqqpe3zrgjslrq
{"x":1.0} bagaaierakba36h3rhxzai6cdkpuc62skknmtds3e6h2ljjnov76loierrmra
{"x":1e20} bagaaieragvvm2im3rq3j7q4jke73lq7z7quxp77tyqzlvoo7lmpdukaawbza
{"x":1e21} bagaaiera6s6lwv556vfvwwk5raewibwjg3mgx4fw3uyw2cwswtjfatdbaqbq
[0.000001,1e-7,-0.0,0.10] bagaaieral4kxkdqycqbxttwy64wt52if6zm5xrxyzuldh7tdqomk55f5abra
{"n":9007199254740993} bagaaieram3eh3hftafhalii3vkl56yrifwe5ijpsf3qvqfsxpscfgtro6g5q
{"b":0,"10":0,"2":0,"01":0,"-1":0} bagaaierazcfjkpkfwgujzf2vu36azfxwyh2la5kzjeaonpvmcyarucfjgrja
{"z":0,"4294967295":0,"4294967294":0} bagaaieraa6vrpho2jaq4q4gsrvj3v5jhq3qxw4v7nflzm3da3ufbzirmsg6q
{"s":"caf\u00e9 \u65e5\u672c \ud83d\ude00"} bagaaieraimcq4ahxcyakkshdpffd5fxubdurkrcogurubuhxtrlpgjn5nnwa
"\u0009\u001F\/" bagaaierakeama5uicyugj7zpqlz7tsz4x7otupdjymd3ouzofd24y2xk7d3a
"\ud800" bagaaierarqgftxine5nk3tkgfjp6clvtklf572xzmhvoj6c2izqfehpx2l2q
"#;

    #[test]
    fn cid_matches_multiformats_vectors() {
        for line in VECTORS.trim().lines() {
            let (text, expected) = line.rsplit_once(' ').unwrap();
            assert_eq!(compute_cid(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn stringify_with_lone_surrogates_preserves_adjacent_characters() {
        let text = r#"{"\udc00":"a\ud800\ud800\udc00\n\ud83d"}"#;
        assert_eq!(
            stringify(text, LoneSurrogatePolicy::Escaped).unwrap(),
            r#"{"\udc00":"a\ud800𐀀\n\ud83d"}"#
        );
        assert_eq!(
            stringify(r#""\ud800!""#, LoneSurrogatePolicy::Replaced).unwrap(),
            r#""\ufffd!""#
        );
    }

    #[test]
    fn cid_rejects_deep_nesting_and_infinite_numbers() {
        let create_nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(compute_cid(&create_nested(MAX_DEPTH)).is_ok());
        assert!(compute_cid(&create_nested(MAX_DEPTH + 1)).is_err());
        assert!(compute_cid("1e999").is_err());
    }
}
