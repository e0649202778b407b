//! Translates a pattern into two byte regexes: a lower bound, which matches a subset of what the
//! native tool matches, and an upper bound, which matches a superset. They differ only outside
//! ASCII, except that the upper bound ignores word boundaries.

use regex_syntax::hir::{
    Capture, Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, HirKind,
    Look, Repetition,
};
use regex_syntax::utf8::Utf8Sequences;

use super::ast::{Dialect, Node, WordBoundary};
use super::parsed::Pattern;
use super::set::{CharSet, NON_ASCII, has_case};
use crate::locale::Locale;

#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Lower,
    Upper,
}

/// Translates `root` with the options of `pattern`.
pub fn translate(pattern: &Pattern, root: &Node, locale: Locale, bound: Bound) -> Hir {
    Translator { pattern, locale, bound }.translate_node(root, false)
}

struct Translator<'a> {
    pattern: &'a Pattern,
    locale: Locale,
    bound: Bound,
}

impl Translator<'_> {
    /// `is_repeated`: `node` is directly under `*` or `+`, where bytes and characters are
    /// equivalent.
    fn translate_node(&self, node: &Node, is_repeated: bool) -> Hir {
        let translate_all =
            |nodes: &[Node]| nodes.iter().map(|node| self.translate_node(node, false)).collect();
        match node {
            Node::Char(c) if self.pattern.ignores_case && has_case(*c) => {
                self.translate_set(CharSet::from_char(*c), false)
            }
            Node::Char(c) => Hir::literal(c.encode_utf8(&mut [0; 4]).as_bytes()),
            Node::CharSet(set) => self.translate_set(set.clone(), is_repeated),
            Node::LineStart => Hir::look(Look::StartLF),
            Node::LineEnd => Hir::look(Look::EndLF),
            Node::WordBoundary(_) if self.bound == Bound::Upper => Hir::empty(),
            Node::WordBoundary(boundary) => Hir::look(match boundary {
                WordBoundary::Word => Look::WordAscii,
                WordBoundary::NotWord => Look::WordAsciiNegate,
                WordBoundary::WordStart => Look::WordStartAscii,
                WordBoundary::WordEnd => Look::WordEndAscii,
                WordBoundary::NoWordBefore => Look::WordStartHalfAscii,
                WordBoundary::NoWordAfter => Look::WordEndHalfAscii,
            }),
            Node::Concat(nodes) => Hir::concat(translate_all(nodes)),
            Node::Alternation(nodes) => Hir::alternation(translate_all(nodes)),
            &Node::Repeat { ref node, min, max, greedy } => {
                let mut sub = Box::new(self.translate_node(node, min <= 1 && max.is_none()));
                // With no group, `(a+)?` would be printed as the lazy `a+?`.
                if matches!(sub.kind(), HirKind::Repetition(_)) {
                    *sub = Hir::capture(Capture { index: 1, name: None, sub: sub.clone() });
                }
                Hir::repetition(Repetition { min, max, greedy, sub })
            }
        }
    }

    fn translate_set(&self, mut set: CharSet, is_repeated: bool) -> Hir {
        if self.pattern.ignores_case {
            set.fold();
        }
        let is_posix = !matches!(self.pattern.dialect, Dialect::Perl | Dialect::Rust);
        let is_c_locale = matches!(self.locale, Locale::Bytes | Locale::Utf8);
        if set.has_range && is_posix && !is_c_locale {
            set.ambiguous.push(NON_ASCII);
        }
        // With some versions of PCRE2, grep's `\S` matches nothing outside ASCII.
        if self.pattern.dialect == Dialect::Perl && set.negated && !set.ambiguous.is_empty() {
            set.ambiguous.push(NON_ASCII);
        }
        let ascii = if set.negated { !set.ascii } else { set.ascii } & !(1 << b'\n');
        let members = (0..128).filter(|byte| ascii >> byte & 1 == 1);
        let mut alternatives = vec![build_byte_class(members.map(|byte| (byte, byte)))];

        let is_upper_bound = self.bound == Bound::Upper;
        let may_be_bytes = self.locale != Locale::Utf8;
        let is_only_bytes = self.locale == Locale::Bytes;
        if set.negated && (is_only_bytes || may_be_bytes && is_upper_bound) {
            alternatives.push(build_byte_class([(0x80, 0xff)]));
        }
        let includes_multibyte = if is_upper_bound {
            !is_only_bytes
        } else {
            !may_be_bytes || is_repeated && set.negated && !is_only_bytes
        };
        if includes_multibyte || !set.non_ascii.is_empty() && !set.negated {
            alternatives.extend(encode_non_ascii(&set, is_upper_bound));
        }
        if is_posix
            && is_upper_bound
            && !is_only_bytes
            && (set.negated || set.ambiguous.contains(&NON_ASCII))
        {
            // The C library accepts surrogates and code points above U+10FFFF as characters.
            let sub = Box::new(build_byte_class([(0x80, 0xbf)]));
            let tail = Hir::repetition(Repetition { min: 1, max: None, greedy: true, sub });
            for (first, second) in [((0xed, 0xed), (0xa0, 0xbf)), ((0xf4, 0xfd), (0x80, 0xbf))] {
                alternatives.push(Hir::concat(vec![
                    build_byte_class([first]),
                    build_byte_class([second]),
                    tail.clone(),
                ]));
            }
        }
        Hir::alternation(alternatives)
    }
}

/// The UTF-8 encodings of a set's characters outside ASCII.
fn encode_non_ascii(set: &CharSet, is_upper_bound: bool) -> Vec<Hir> {
    let ambiguous = set.ambiguous.iter().filter(|_| is_upper_bound != set.negated);
    let range = |&(low, high): &(char, char)| ClassUnicodeRange::new(low, high);
    let mut class = ClassUnicode::new(set.non_ascii.iter().chain(ambiguous).map(range));
    if set.negated {
        class.push(range(&('\0', '\x7f')));
        class.negate();
    }
    let sequences = class.iter().flat_map(|range| Utf8Sequences::new(range.start(), range.end()));
    let encode =
        |range: &regex_syntax::utf8::Utf8Range| build_byte_class([(range.start, range.end)]);
    sequences
        .map(|sequence| Hir::concat(sequence.as_slice().iter().map(encode).collect()))
        .collect()
}

fn build_byte_class(ranges: impl IntoIterator<Item = (u8, u8)>) -> Hir {
    let ranges = ranges.into_iter().map(|(low, high)| ClassBytesRange::new(low, high));
    Hir::class(Class::Bytes(ClassBytes::new(ranges)))
}
