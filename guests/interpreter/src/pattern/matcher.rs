//! Finds the lines that a pattern matches. No regex is built until a line needs one.

use std::cell::OnceCell;
use std::ops::Range;

use donegate_abi::files::Prefilter;
use memchr::{memchr, memrchr};
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, Input, MatchKind};

use super::ast::{Dialect, Node};
use super::bounds::{Bound, translate};
use super::finder::LiteralFinder;
use super::needles::Needles;
use super::parsed::Pattern;
use super::prefilter::build_prefilter;
use crate::locale::Locale;
use crate::stop::{ShellResult, Stop, reject_if, unsupported};
use crate::system::System;

const MAX_NFA_BYTES: usize = 4 << 20;
/// The costs of building a regex in the host and of one search there, each as the number of bytes
/// that the guest could search for a literal in that time.
const HOST_SETUP_COST_BYTES: usize = 1 << 20;
const HOST_SEARCH_COST_BYTES: usize = 512;
/// The cost of a byte for an automaton, relative to a literal search.
const AUTOMATON_BYTE_COST: usize = 4;

type Automaton = Box<(DFA, Cache)>;

/// The match offset that an automaton reports.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The end of the first match.
    End,
    /// The start of a match, searching in reverse from its end.
    Start,
    /// The end of the longest match from a given start, as POSIX requires.
    LongestEnd,
}

pub struct Matcher<'a> {
    pattern: &'a Pattern,
    locale: Locale,
    has_boundary: bool,
    needles: Option<(Needles, LiteralFinder)>,
    /// Indexed by [`Bound`], then by [`Mode`].
    automata: [[Option<Automaton>; 3]; 2],
    /// Caches, by ASCII byte, whether every line that starts with it matches, as for `.` or `^[^#]`.
    first_byte_results: [Option<bool>; 128],
    prefilter: OnceCell<Prefilter>,
    /// The bytes skipped recently, less the cost of each search. It selects where to search.
    skip_credit_bytes: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(pattern: &'a Pattern, locale: Locale) -> ShellResult<Self> {
        let features = &pattern.features;
        let is_unsupported = features.needs_utf8 && locale != Locale::Utf8
            || locale == Locale::Other && (features.has_range || pattern.ignores_case);
        reject_if(is_unsupported, &pattern.source, "has locale-dependent semantics")?;
        let needles = Needles::from_pattern(pattern).map(|needles| {
            let finder = LiteralFinder::new(&needles.literals, pattern.ignores_case);
            (needles, finder)
        });
        let depends_on_rest = needles.is_some()
            || pattern.dialect == Dialect::Perl
            || pattern.root.any(&|node| matches!(node, Node::LineEnd | Node::WordBoundary(_)));
        Ok(Self {
            pattern,
            locale,
            has_boundary: pattern.root.any(&|node| matches!(node, Node::WordBoundary(_))),
            needles,
            automata: Default::default(),
            first_byte_results: [depends_on_rest.then_some(false); 128],
            prefilter: OnceCell::new(),
            skip_credit_bytes: 0,
        })
    }

    /// Returns a prefilter that accepts every file with a matching line.
    pub fn get_prefilter(&self) -> &Prefilter {
        let needles = self.needles.as_ref().map(|(needles, _)| needles);
        self.prefilter.get_or_init(|| build_prefilter(self.pattern, needles, self.locale))
    }

    /// Returns the next lines to search, from the line at offset `from`. Where candidates are
    /// sparse, the host skips to the next one, since native code has wider vectors.
    fn select_lines(&self, system: &dyn System, block: &[u8], from: usize) -> Range<usize> {
        if self.skip_credit_bytes < HOST_SETUP_COST_BYTES {
            return from..block.len();
        }
        // The prefilter needs the preceding newline, which the first line does not have.
        let mut index = from;
        if let Some(newline) = from.checked_sub(1) {
            match system.find_match_start(self.get_prefilter(), &block[newline..]) {
                Some(offset) => index = (newline + offset).clamp(from, block.len() - 1),
                None => return from..block.len(),
            }
        }
        let line = find_enclosing_line(block, from, index);
        line.start..line.end + 1
    }

    /// Finds the first matching line from offset `from`, without its newline. `block` ends in one.
    /// Unless `needs_start`, the range may omit the start of the line.
    pub fn find_next_line(
        &mut self,
        system: &dyn System,
        block: &[u8],
        mut from: usize,
        needs_start: bool,
    ) -> ShellResult<Option<Range<usize>>> {
        while from < block.len() {
            if self.matches_by_first_byte(block[from])? {
                return Ok(Some(find_enclosing_line(block, from, from)));
            }
            let Range { start, end } = self.select_lines(system, block, from);
            let candidate = if let Some((needles, finder)) = &self.needles {
                let found = finder.find(&block[start..end]);
                found.map(|(offset, needle)| (start + offset, needle < needles.exact_count))
            } else {
                let input = Input::new(&block[..end - 1]).range(start..).earliest(true);
                self.search(Bound::Upper, Mode::End, &input)?.map(|index| (index, false))
            };
            let skipped_bytes = candidate.map_or(end, |(index, _)| index) - from;
            let byte_cost = if self.needles.is_some() { 1 } else { AUTOMATON_BYTE_COST };
            self.skip_credit_bytes = (self.skip_credit_bytes + skipped_bytes * byte_cost)
                .saturating_sub(HOST_SEARCH_COST_BYTES)
                .min(HOST_SETUP_COST_BYTES + HOST_SEARCH_COST_BYTES * 64);
            let Some((index, is_exact_match)) = candidate else {
                from = end;
                continue;
            };
            let start = if is_exact_match && !needs_start { index } else { start };
            let Range { start, end } = find_enclosing_line(block, start, index);
            if is_exact_match || self.matches(&block[start..end])? {
                return Ok(Some(start..end));
            }
            from = end + 1;
        }
        Ok(None)
    }

    fn matches_by_first_byte(&mut self, byte: u8) -> ShellResult<bool> {
        let Some(cached) = self.first_byte_results.get(usize::from(byte)) else { return Ok(false) };
        if let Some(result) = cached {
            return Ok(*result);
        }
        let line: &[u8] = if byte == b'\n' { &[] } else { &[byte] };
        let result = self.search(Bound::Upper, Mode::End, &Input::new(line))?.is_some();
        Ok(*self.first_byte_results[usize::from(byte)].insert(result))
    }

    fn matches(&mut self, line: &[u8]) -> ShellResult<bool> {
        let input = Input::new(line).earliest(true);
        if line.is_ascii() {
            // Without needles, the caller has already matched the upper bound on this line.
            let bound = if self.has_boundary { Bound::Lower } else { Bound::Upper };
            let is_confirmed = self.needles.is_none() && !self.has_boundary;
            return Ok(is_confirmed || self.search(bound, Mode::End, &input)?.is_some());
        }
        if self.search(Bound::Upper, Mode::End, &input)?.is_none() {
            return Ok(false);
        }
        let is_exact = if self.has_boundary {
            let span = self.find_span(Bound::Lower, line, 0)?;
            span.is_some_and(|span| has_ascii_context(line, &span))
        } else {
            self.search(Bound::Lower, Mode::End, &input)?.is_some()
        };
        // `grep -P` matches each valid UTF-8 segment of an invalid line separately.
        let is_invalid_utf8 =
            self.pattern.dialect == Dialect::Perl && str::from_utf8(line).is_err();
        if is_exact && !is_invalid_utf8 { Ok(true) } else { Err(self.ambiguity_error()) }
    }

    /// The parts of a matching line that `-o` prints.
    pub fn find_spans(&mut self, line: &[u8]) -> ShellResult<Vec<Range<usize>>> {
        let spans = self.find_all_spans(Bound::Lower, line)?;
        let is_exact = line.is_ascii()
            || !self.has_boundary && self.find_all_spans(Bound::Upper, line)? == spans;
        if is_exact { Ok(spans) } else { Err(self.ambiguity_error()) }
    }

    fn find_all_spans(&mut self, bound: Bound, line: &[u8]) -> ShellResult<Vec<Range<usize>>> {
        let mut spans = Vec::new();
        let mut from = 0;
        while let Some(span) = self.find_span(bound, line, from)? {
            from = span.end;
            spans.push(span);
        }
        Ok(spans)
    }

    fn find_span(
        &mut self,
        bound: Bound,
        line: &[u8],
        from: usize,
    ) -> ShellResult<Option<Range<usize>>> {
        let Some(mut end) = self.search(bound, Mode::End, &Input::new(line).range(from..))? else {
            return Ok(None);
        };
        let anchored = Input::new(line).anchored(Anchored::Yes);
        let start = self
            .search(bound, Mode::Start, &anchored.clone().range(from..end))?
            .ok_or_else(|| self.ambiguity_error())?;
        if !matches!(self.pattern.dialect, Dialect::Perl | Dialect::Rust) {
            end = self.search(bound, Mode::LongestEnd, &anchored.range(start..))?.unwrap_or(end);
        }
        Ok(Some(start..end))
    }

    fn search(&mut self, bound: Bound, mode: Mode, input: &Input) -> ShellResult<Option<usize>> {
        let size_error = || unsupported(&self.pattern.source, "is too big to be compiled");
        let slot = &mut self.automata[bound as usize][mode as usize];
        if slot.is_none() {
            *slot = build_automaton(self.pattern, self.locale, bound, mode);
        }
        let (dfa, cache) = &mut **slot.as_mut().ok_or_else(size_error)?;
        let result = match mode {
            Mode::Start => dfa.try_search_rev(cache, input),
            Mode::End | Mode::LongestEnd => dfa.try_search_fwd(cache, input),
        };
        Ok(result.map_err(|_| size_error())?.map(|result| result.offset()))
    }

    fn ambiguity_error(&self) -> Stop {
        unsupported(&self.pattern.source, "is locale- or version-dependent on non-ASCII text")
    }
}

/// Returns the line at `index` without its newline. `from` is the start of it or of an earlier line.
fn find_enclosing_line(block: &[u8], from: usize, index: usize) -> Range<usize> {
    let start = memrchr(b'\n', &block[from..index]).map_or(from, |newline| from + newline + 1);
    start..memchr(b'\n', &block[index..]).map_or(block.len(), |newline| index + newline)
}

/// Whether `span` and its adjacent bytes are ASCII, so that its word boundaries are unambiguous.
fn has_ascii_context(line: &[u8], span: &Range<usize>) -> bool {
    line[span.start.saturating_sub(1)..line.len().min(span.end + 1)].is_ascii()
}

fn build_automaton(
    pattern: &Pattern,
    locale: Locale,
    bound: Bound,
    mode: Mode,
) -> Option<Automaton> {
    let config = thompson::Config::new()
        .utf8(false)
        .reverse(mode == Mode::Start)
        .which_captures(WhichCaptures::None)
        .nfa_size_limit(Some(MAX_NFA_BYTES));
    let hir = translate(pattern, &pattern.root, locale, bound);
    let nfa = thompson::Compiler::new().configure(config).build_from_hir(&hir).ok()?;
    let kind = if mode == Mode::End { MatchKind::LeftmostFirst } else { MatchKind::All };
    let dfa = DFA::builder().configure(DFA::config().match_kind(kind)).build_from_nfa(nfa).ok()?;
    let cache = dfa.create_cache();
    Some(Box::new((dfa, cache)))
}
