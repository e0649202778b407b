//! Searches a stream for a matching line, in constant memory.

use std::sync::Arc;

use regex_automata::Input;
use regex_automata::dfa::dense;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition};

const MAX_AUTOMATON_BYTES: usize = 4 << 20;
const CANNOT_FAIL: &str =
    "a lazy DFA with no quit bytes and no limit on cache clears never gives up";

/// A regular expression, in the `regex` crate's syntax, that matches within one line.
#[derive(Clone, Debug)]
pub struct LinePattern(Arc<DFA>);

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("the pattern is empty, so every line matches it")]
    Empty,
    #[error("the pattern contains a line break, so no line can match it")]
    LineBreak,
    #[error("the pattern is too large")]
    TooLarge,
    #[error(transparent)]
    Syntax(Box<regex_syntax::Error>),
}

impl LinePattern {
    pub fn new(source: &str) -> Result<Self, PatternError> {
        if source.is_empty() {
            return Err(PatternError::Empty);
        }
        let parsed =
            regex_syntax::parse(source).map_err(|error| PatternError::Syntax(error.into()))?;
        let config = thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_AUTOMATON_BYTES));
        let nfa = thompson::Compiler::new()
            .configure(config)
            .build_from_hir(&restrict_to_line(parsed)?)
            .map_err(|_| PatternError::TooLarge)?;
        let dfa = DFA::builder()
            .configure(DFA::config().skip_cache_capacity_check(true))
            .build_from_nfa(nfa);
        dfa.map(|dfa| Self(Arc::new(dfa))).map_err(|_| PatternError::TooLarge)
    }

    /// The whole automaton, in the sparse little-endian form that a standalone module reads.
    pub fn to_bytes(&self) -> Result<Vec<u8>, PatternError> {
        let limit = Some(MAX_AUTOMATON_BYTES);
        let config = dense::Config::new().dfa_size_limit(limit).determinize_size_limit(limit);
        let dense = dense::Builder::new().configure(config).build_from_nfa(self.0.get_nfa());
        let sparse = dense.ok().and_then(|dense| dense.to_sparse().ok());
        Ok(sparse.ok_or(PatternError::TooLarge)?.to_bytes_little_endian())
    }

    pub fn start_search(&self) -> LineSearch<'_> {
        LineSearch {
            dfa: &self.0,
            cache: self.0.create_cache(),
            line_state: None,
            has_match: false,
        }
    }
}

/// Rewrites `hir` so that no match crosses a line, and many lines can be searched in one pass.
fn restrict_to_line(hir: Hir) -> Result<Hir, PatternError> {
    let restrict_all =
        |parts: Vec<Hir>| parts.into_iter().map(restrict_to_line).collect::<Result<_, _>>();
    Ok(match hir.into_kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(text) if text.0.contains(&b'\n') => return Err(PatternError::LineBreak),
        HirKind::Literal(text) => Hir::literal(text.0),
        HirKind::Class(class) => {
            let mut class = match class {
                Class::Unicode(class) => class,
                // The parser admits only ASCII in a class of bytes.
                Class::Bytes(class) => class.to_unicode_class().unwrap_or_else(ClassUnicode::empty),
            };
            class.difference(&ClassUnicode::new([ClassUnicodeRange::new('\n', '\n')]));
            Hir::class(Class::Unicode(class))
        }
        HirKind::Look(look) => Hir::look(convert_look_around(look)),
        HirKind::Repetition(repeat) => {
            Hir::repetition(Repetition { sub: Box::new(restrict_to_line(*repeat.sub)?), ..repeat })
        }
        HirKind::Capture(group) => restrict_to_line(*group.sub)?,
        HirKind::Concat(parts) => Hir::concat(restrict_all(parts)?),
        HirKind::Alternation(parts) => Hir::alternation(restrict_all(parts)?),
    })
}

/// Makes anchors match at line boundaries, and word boundaries ASCII-only, as a DFA requires.
fn convert_look_around(look: Look) -> Look {
    match look {
        Look::Start | Look::StartLF => Look::StartCRLF,
        Look::End | Look::EndLF => Look::EndCRLF,
        Look::WordUnicode => Look::WordAscii,
        Look::WordUnicodeNegate => Look::WordAsciiNegate,
        Look::WordStartUnicode => Look::WordStartAscii,
        Look::WordEndUnicode => Look::WordEndAscii,
        Look::WordStartHalfUnicode => Look::WordStartHalfAscii,
        Look::WordEndHalfUnicode => Look::WordEndHalfAscii,
        other => other,
    }
}

pub struct LineSearch<'a> {
    dfa: &'a DFA,
    cache: Cache,
    /// The automaton's state inside an unterminated line.
    line_state: Option<LazyStateID>,
    has_match: bool,
}

impl LineSearch<'_> {
    pub fn feed(&mut self, text: &str) {
        let mut rest = text.as_bytes();
        if self.line_state.is_some() {
            let (head, after) =
                rest.split_at(memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1));
            self.advance_state(head);
            rest = after;
        }
        if let Some(end) = memchr::memrchr(b'\n', rest) {
            // The last newline is visible to `$`, but is outside the search range.
            let lines = Input::new(rest).range(..end).earliest(true);
            self.has_match = self.has_match
                || self.dfa.try_search_fwd(&mut self.cache, &lines).expect(CANNOT_FAIL).is_some();
            rest = &rest[end + 1..];
        }
        self.advance_state(rest);
    }

    /// Ends the stream, and returns whether any line matched.
    pub fn finish(mut self) -> bool {
        if self.line_state.is_some() {
            self.advance_state(b"\n");
        }
        self.has_match
    }

    /// Advances over part of one line.
    fn advance_state(&mut self, part: &[u8]) {
        if self.has_match || part.is_empty() {
            return;
        }
        let mut state = match self.line_state {
            Some(state) => state,
            None => {
                self.dfa.start_state(&mut self.cache, &start::Config::new()).expect(CANNOT_FAIL)
            }
        };
        for &byte in part {
            state = self.dfa.next_state(&mut self.cache, state, byte).expect(CANNOT_FAIL);
            if state.is_match() {
                self.has_match = true;
                break;
            }
        }
        self.line_state = (!part.ends_with(b"\n")).then_some(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_with_any_chunk_boundaries_agrees_with_per_line_regex() {
        let mut random = fastrand::Rng::with_seed(7);
        for source in
            ["^$", "^a b$", r"a\s+b", "[^a]b", r"\bab\b", "(?s)a.b", r"\Aa*\z", "é|^b{2}", "b*"]
        {
            let pattern = LinePattern::new(source).unwrap();
            let reference = regex::Regex::new(&source.replace(r"\b", r"(?-u:\b)")).unwrap();
            for _ in 0..400 {
                let chunks: Vec<String> = (0..random.usize(..4))
                    .map(|_| {
                        (0..random.usize(..5))
                            .map(|_| ["a", "b", " ", "é", "\n", "\n"][random.usize(..6)])
                            .collect()
                    })
                    .collect();
                let mut search = pattern.start_search();
                chunks.iter().for_each(|chunk| search.feed(chunk));
                let expected = chunks.concat().lines().any(|line| reference.is_match(line));
                assert_eq!(search.finish(), expected, "{source} in {chunks:?}");
            }
        }
    }

    #[test]
    fn search_treats_crlf_as_line_terminator() {
        for (source, expected) in [("^ok$", true), ("^$", false)] {
            let pattern = LinePattern::new(source).unwrap();
            let mut search = pattern.start_search();
            ["no\r\nok\r", "\nno\r\n"].into_iter().for_each(|chunk| search.feed(chunk));
            assert_eq!(search.finish(), expected, "{source}");
        }
    }
}
