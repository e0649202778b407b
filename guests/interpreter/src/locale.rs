//! Classifies the locale by name. Its data is never read, and it may not be installed.

use std::cmp::Ordering;

use crate::stop::{ShellResult, unsupported};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locale {
    /// `C`: a character is a byte.
    Bytes,
    /// `C.UTF-8`: characters sort by code point.
    Utf8,
    /// A UTF-8 language that orders and folds ASCII letters as English does, or `C` if it is not
    /// installed.
    Latin,
    /// Any other UTF-8 language, or `C` if it is not installed.
    Other,
}

/// The locale of a tool's messages.
#[derive(Clone, Copy, PartialEq)]
pub enum MessageLocale {
    Posix,
    Utf8,
    /// English, or `Posix` if it is not installed.
    English,
    Translated,
}

impl MessageLocale {
    pub fn from_env(env: &[(String, String)]) -> Self {
        let is_english = |name: &str| name.split([':', '_']).next() == Some("en");
        let name = ["LC_ALL", "LC_MESSAGES", "LANG"].iter().find_map(|it| get_variable(env, it));
        match name.unwrap_or("C") {
            "C" | "POSIX" => Self::Posix,
            _ if !get_variable(env, "LANGUAGE").is_none_or(is_english) => Self::Translated,
            _ if Locale::from_env(env).is_ok_and(|locale| locale == Locale::Utf8) => Self::Utf8,
            name if name.starts_with("C.") || is_english(name) => Self::English,
            _ => Self::Translated,
        }
    }
}

/// The value of `name`, unless it is empty.
fn get_variable<'a>(env: &'a [(String, String)], name: &str) -> Option<&'a str> {
    let binding = env.iter().find(|(key, value)| key == name && !value.is_empty());
    binding.map(|(_, value)| value.as_str())
}

impl Locale {
    pub fn from_env(env: &[(String, String)]) -> ShellResult<Self> {
        let get_variable = |name| get_variable(env, name);
        if let Some(all) = get_variable("LC_ALL") {
            return Self::from_name(all);
        }
        // If any category's locale is not installed, all categories fall back to `C`.
        let mut locale =
            Self::from_name(get_variable("LC_CTYPE").or(get_variable("LANG")).unwrap_or("C"))?;
        for (key, name) in env {
            if (key == "LANG" || key.starts_with("LC_")) && !name.is_empty() {
                locale = match (locale, Self::from_name(name)?) {
                    (current, category) if current == category => current,
                    (Self::Other, _) | (_, Self::Other) => Self::Other,
                    _ => Self::Latin,
                };
            }
        }
        Ok(locale)
    }

    fn from_name(name: &str) -> ShellResult<Self> {
        let (language, encoding) = name.split_once('.').unwrap_or((name, ""));
        let is_utf8 = ["utf-8", "utf8"].iter().any(|suffix| encoding.eq_ignore_ascii_case(suffix));
        let is_latin = ["en_", "de_", "fr_", "it_", "nl_", "pt_"]
            .iter()
            .any(|prefix| name.starts_with(prefix));
        match name {
            "C" | "POSIX" => Ok(Self::Bytes),
            _ if !is_utf8 => Err(unsupported(name, "is a locale that is neither C nor UTF-8")),
            _ if language == "C" => Ok(Self::Utf8),
            _ if is_latin => Ok(Self::Latin),
            _ => Ok(Self::Other),
        }
    }

    /// Sorts as `strcoll` would, if that is also the order of the bytes.
    pub fn sort(self, names: &mut [String]) -> ShellResult {
        names.sort_unstable();
        let may_differ =
            |pair: &&[String]| self.collate(pair[0].as_bytes(), pair[1].as_bytes()).is_none();
        match names.windows(2).find(may_differ) {
            Some(pair) => Err(unsupported(&pair[1], "may sort differently in this locale")),
            None => Ok(()),
        }
    }

    pub fn is_language(self) -> bool {
        matches!(self, Self::Latin | Self::Other)
    }

    /// Compares as `strcoll` would. Returns `None` unless that is also the order of the bytes.
    pub fn collate(self, first: &[u8], second: &[u8]) -> Option<Ordering> {
        let ordering = compare_bytes(first, second);
        let is_utf8 = |text: &[u8]| text.is_ascii() || str::from_utf8(text).is_ok();
        let is_exact = match (self, ordering) {
            (Self::Bytes, _) | (_, Ordering::Equal) => true,
            // Old C libraries order invalid sequences differently.
            (Self::Utf8, _) => is_utf8(first) && is_utf8(second),
            (Self::Latin, Ordering::Less) => precedes_in_latin(first, second),
            (Self::Latin, Ordering::Greater) => precedes_in_latin(second, first),
            (Self::Other, _) => false,
        };
        is_exact.then_some(ordering)
    }
}

/// `first.cmp(second)`, which would call wasi-libc's `memcmp`, one byte at a time.
fn compare_bytes(first: &[u8], second: &[u8]) -> Ordering {
    let words = first.as_chunks::<8>().0.iter().zip(second.as_chunks::<8>().0);
    let equal_words = words.take_while(|(a, b)| u64::from_ne_bytes(**a) == u64::from_ne_bytes(**b));
    let start = equal_words.count() * 8;
    first[start..].iter().cmp(&second[start..])
}

/// A language compares letters without regard to case first. Old C libraries also skip
/// punctuation, and new ones put it before digits and letters.
fn precedes_in_latin(first: &[u8], second: &[u8]) -> bool {
    fn to_collation_key(text: &[u8]) -> impl Iterator<Item = u8> {
        text.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase)
    }
    let difference = first.iter().zip(second).find(|(a, b)| !a.eq_ignore_ascii_case(b));
    let is_before = difference.map_or(first.len() < second.len(), |(a, b)| {
        let is_lower = a.to_ascii_lowercase() < b.to_ascii_lowercase();
        b.is_ascii_alphanumeric() && (is_lower || !a.is_ascii_alphanumeric())
    });
    let is_printable_ascii = |text: &[u8]| text.iter().all(|byte| (b' '..=b'~').contains(byte));
    is_printable_ascii(first)
        && is_printable_ascii(second)
        && is_before
        && to_collation_key(first).lt(to_collation_key(second))
}
