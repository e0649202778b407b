//! Parses the subset of each dialect on which all current versions of its tool agree.

use super::ast::{Dialect, Features, Node, WordBoundary};
use super::set::{CharSet, NON_ASCII_CASE_VARIANTS};
use crate::glob::is_portable_range;

const MAX_PATTERN_BYTES: usize = 32 << 10;
const MAX_NESTING: usize = 24;
const MAX_REPEAT_COUNT: u32 = 255;
/// A tool may reject a pattern with more characters than this after expanding repetitions.
const MAX_SIZE: u64 = 2000;

const ESCAPE_ERROR: &str = "has an escape that is not compiled";
const BRACKET_ERROR: &str = "has a bracket expression that is not compiled";
const REPEAT_ERROR: &str = "has a repetition that is not compiled";
const GROUP_ERROR: &str = "has a group or an alternative that is not compiled";
const SIZE_ERROR: &str = "is too long or too deeply nested to be compiled";

type ParseResult<T> = Result<T, &'static str>;

struct Parser<'a> {
    rest: &'a str,
    dialect: Dialect,
    features: &'a mut Features,
}

pub(super) fn parse(source: &str, dialect: Dialect, features: &mut Features) -> ParseResult<Node> {
    if source.len() > MAX_PATTERN_BYTES {
        return Err(SIZE_ERROR);
    }
    if source.contains(['\n', '\0']) {
        return Err("contains a newline or a NUL");
    }
    let mut parser = Parser { rest: source, dialect, features };
    if dialect == Dialect::Fixed {
        let literals = source.chars().map(|c| Node::Char(parser.record_literal(c)));
        return Ok(Node::Concat(literals.collect()));
    }
    let node = parser.parse_alternation(0)?;
    match parser.rest {
        "" if get_size(&node) > MAX_SIZE.max(source.len() as u64) => Err(SIZE_ERROR),
        "" => Ok(node),
        _ => Err(GROUP_ERROR),
    }
}

fn get_size(node: &Node) -> u64 {
    match node {
        Node::Concat(nodes) | Node::Alternation(nodes) => {
            nodes.iter().map(get_size).fold(0, u64::saturating_add).max(1)
        }
        Node::Repeat { node, min, max, .. } => {
            get_size(node).saturating_mul(max.unwrap_or(*min).max(1).into())
        }
        _ => 1,
    }
}

impl Parser<'_> {
    fn is_posix(&self) -> bool {
        matches!(self.dialect, Dialect::Basic | Dialect::Extended)
    }

    fn next_char(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn consume(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        true
    }

    /// Returns the byte length of `operator` if it is next. The basic dialect prefixes a backslash.
    fn peek_operator(&self, operator: char) -> Option<usize> {
        let prefix = if self.dialect == Dialect::Basic { "\\" } else { "" };
        self.rest.strip_prefix(prefix)?.starts_with(operator).then_some(prefix.len() + 1)
    }

    fn consume_operator(&mut self, operator: char) -> bool {
        let Some(length) = self.peek_operator(operator) else { return false };
        self.rest = &self.rest[length..];
        true
    }

    fn is_at_branch_end(&self) -> bool {
        self.rest.is_empty() || self.peek_operator('|').or(self.peek_operator(')')).is_some()
    }

    fn record_literal(&mut self, character: char) -> char {
        self.features.has_literal = true;
        self.features.has_uppercase |= character.is_uppercase();
        character
    }

    fn parse_alternation(&mut self, depth: usize) -> ParseResult<Node> {
        if depth > MAX_NESTING {
            return Err(SIZE_ERROR);
        }
        let mut branches = vec![self.parse_concat(depth)?];
        while self.consume_operator('|') {
            branches.push(self.parse_concat(depth)?);
        }
        if branches.len() > 1 && branches.iter().any(Vec::is_empty) && !self.is_posix() {
            return Err(GROUP_ERROR);
        }
        Ok(Node::Alternation(branches.into_iter().map(Node::Concat).collect()))
    }

    fn parse_concat(&mut self, depth: usize) -> ParseResult<Vec<Node>> {
        let mut nodes = Vec::new();
        while !self.is_at_branch_end() {
            let mut node = self.parse_atom(&nodes, depth)?;
            // After an anchor, the next atom decides what a repetition means.
            if !node.is_anchor()
                && let Some((min, max)) = self.parse_repetition()?
            {
                // POSIX reads Markdown's `**`, and the `*?` of other dialects, as one star.
                while self.is_posix()
                    && (min, max) == (0, None)
                    && (self.consume("*") || self.consume_operator('?'))
                {}
                self.features.needs_utf8 |= matches!(node, Node::Char(c) if !c.is_ascii());
                if node.any(&Node::is_anchor) && max != Some(1) || node.can_be_empty() {
                    return Err(REPEAT_ERROR);
                }
                let greedy = self.is_posix() || !self.consume("?");
                node = Node::Repeat { node: Box::new(node), min, max, greedy };
            }
            nodes.push(node);
        }
        Ok(nodes)
    }

    fn parse_repetition(&mut self) -> ParseResult<Option<(u32, Option<u32>)>> {
        Ok(Some(if self.consume("*") {
            (0, None)
        } else if self.consume_operator('+') {
            (1, None)
        } else if self.consume_operator('?') {
            (0, Some(1))
        } else if !self.is_at_literal_brace() && self.consume_operator('{') {
            let min = self.parse_count()?;
            let max = if !self.consume(",") {
                Some(min)
            } else if self.peek_operator('}').is_some() {
                None
            } else {
                Some(self.parse_count()?)
            };
            if !self.consume_operator('}') || max.is_some_and(|max| max < min.max(1)) {
                return Err(REPEAT_ERROR);
            }
            (min, max)
        } else {
            return Ok(None);
        }))
    }

    /// `grep -E` treats a brace as a literal when no count can follow it.
    fn is_at_literal_brace(&self) -> bool {
        let is_literal =
            |after: &str| !after.starts_with(|c: char| c.is_ascii_digit() || ",}\\".contains(c));
        self.dialect == Dialect::Extended && self.rest.strip_prefix('{').is_some_and(is_literal)
    }

    fn parse_count(&mut self) -> ParseResult<u32> {
        let digit_count = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.rest.split_at(digit_count);
        self.rest = rest;
        digits.parse().ok().filter(|count| *count <= MAX_REPEAT_COUNT).ok_or(REPEAT_ERROR)
    }

    fn parse_atom(&mut self, prefix: &[Node], depth: usize) -> ParseResult<Node> {
        let is_basic = self.dialect == Dialect::Basic;
        if self.consume_operator('(') {
            if !self.is_posix() {
                self.consume("?:");
            }
            let inner = self.parse_alternation(depth + 1)?;
            return if self.consume_operator(')') { Ok(inner) } else { Err(GROUP_ERROR) };
        }
        let follows_text = prefix.last().is_some_and(|node| !node.is_anchor());
        let is_literal_brace = follows_text && self.is_at_literal_brace();
        if !is_literal_brace
            && ['+', '?', '{'].into_iter().any(|operator| self.peek_operator(operator).is_some())
        {
            return Err(REPEAT_ERROR);
        }
        Ok(match self.next_char().ok_or(GROUP_ERROR)? {
            '.' => Node::CharSet(CharSet::any()),
            '[' => Node::CharSet(self.parse_brackets()?),
            '\\' => self.parse_escape()?,
            '*' if !is_basic || !matches!(prefix, [] | [Node::LineStart]) => {
                return Err(REPEAT_ERROR);
            }
            // Grep's two engines disagree on an anchor that is not at an end of its branch.
            '^' if self.is_posix() && matches!(prefix, [Node::LineStart]) => {
                return Err(GROUP_ERROR);
            }
            '^' if self.dialect == Dialect::Extended && !prefix.is_empty() => {
                return Err(GROUP_ERROR);
            }
            '^' if !is_basic || prefix.is_empty() => Node::LineStart,
            '$' if is_basic && self.rest.starts_with([')', '|']) => return Err(GROUP_ERROR),
            '$' if self.dialect == Dialect::Extended && !self.is_at_branch_end() => {
                return Err(GROUP_ERROR);
            }
            '$' if !is_basic || self.is_at_branch_end() => Node::LineEnd,
            character => Node::Char(self.record_literal(character)),
        })
    }

    fn parse_escape(&mut self) -> ParseResult<Node> {
        let letter = self.next_char().ok_or(ESCAPE_ERROR)?;
        Ok(match letter {
            'b' => Node::WordBoundary(WordBoundary::Word),
            'B' => Node::WordBoundary(WordBoundary::NotWord),
            '<' if self.is_posix() => Node::WordBoundary(WordBoundary::WordStart),
            '>' if self.is_posix() => Node::WordBoundary(WordBoundary::WordEnd),
            'd' | 'D' if self.is_posix() => return Err(ESCAPE_ERROR),
            _ => match CharSet::from_shorthand(letter) {
                Some(set) => Node::CharSet(set),
                None => Node::Char(self.decode_escape(letter)?),
            },
        })
    }

    /// Returns the character that a backslash followed by `letter` denotes.
    fn decode_escape(&mut self, letter: char) -> ParseResult<char> {
        let is_punctuation = letter.is_ascii_punctuation() || letter == ' ';
        let character = match self.dialect {
            Dialect::Basic | Dialect::Extended if is_punctuation && !"`'".contains(letter) => {
                let special =
                    if self.dialect == Dialect::Basic { "\\.*[]^$" } else { "\\.*[]^$+?(){}|" };
                self.features.has_stray_backslash |= !special.contains(letter);
                letter
            }
            Dialect::Perl if is_punctuation => letter,
            // Before version 14, ripgrep rejects a backslash before any other punctuation.
            Dialect::Rust if "\\.+*?()|[]{}^$#&-~".contains(letter) => letter,
            Dialect::Perl | Dialect::Rust if letter == 't' => '\t',
            Dialect::Perl | Dialect::Rust if letter == 'r' => '\r',
            Dialect::Perl | Dialect::Rust if letter == 'x' => {
                self.parse_code_point().ok_or(ESCAPE_ERROR)?
            }
            _ => return Err(ESCAPE_ERROR),
        };
        Ok(self.record_literal(character))
    }

    fn parse_code_point(&mut self) -> Option<char> {
        let (digits, rest) = match self.rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => self.rest.split_at_checked(2)?,
        };
        self.rest = rest;
        let is_valid = digits.len() <= 6 && !digits.starts_with('+');
        let code = u32::from_str_radix(digits, 16).ok().filter(|_| is_valid)?;
        self.features.needs_utf8 |= code > 0x7f;
        char::from_u32(code)
            .filter(|c| !"\0\n".contains(*c) && !NON_ASCII_CASE_VARIANTS.contains(c))
    }

    fn parse_brackets(&mut self) -> ParseResult<CharSet> {
        let mut set = CharSet { negated: self.consume("^"), ..CharSet::default() };
        let start = self.rest;
        if start.starts_with([':', '.', '=']) {
            // `[:space:]` without its outer brackets is an error.
            let members = start.split(']').next().unwrap_or_default();
            if members.len() > 1 && members.ends_with(&start[..1]) {
                return Err(BRACKET_ERROR);
            }
        }
        while self.rest.len() == start.len() || !self.consume("]") {
            let is_first = self.rest.len() == start.len();
            if self.dialect == Dialect::Rust
                && ["&&", "--", "~~"].iter().any(|op| self.rest.starts_with(op))
            {
                return Err(BRACKET_ERROR);
            }
            if let Some(class) = self.parse_class()? {
                set.add_all(class);
                continue;
            }
            if self.rest.starts_with('-') && !is_first && !self.rest.starts_with("-]") {
                return Err(BRACKET_ERROR);
            }
            let starts_with_metacharacter = self.rest.starts_with(['-', ']']);
            let low = self.parse_member()?;
            let is_range = !self.rest.starts_with("-]") && self.consume("-");
            if is_range && (starts_with_metacharacter || self.rest.starts_with(['-', '['])) {
                return Err(BRACKET_ERROR);
            }
            let high = if is_range { self.parse_member()? } else { low };
            if low > high || is_range && self.is_posix() && !is_portable_range(low, high) {
                return Err(BRACKET_ERROR);
            }
            self.features.has_range |= is_range;
            self.features.needs_utf8 |= !high.is_ascii();
            set.add(low, high);
        }
        Ok(set)
    }

    /// A named or shorthand class within brackets.
    fn parse_class(&mut self) -> ParseResult<Option<CharSet>> {
        if self.consume("[:") {
            let (name, rest) = self.rest.split_once(":]").ok_or(BRACKET_ERROR)?;
            self.rest = rest;
            // Under `-i`, the engines disagree on these two.
            let is_cased = matches!(name, "upper" | "lower") && !self.is_posix();
            let class = CharSet::from_class_name(name).ok_or(BRACKET_ERROR)?;
            return if is_cased { Err(BRACKET_ERROR) } else { Ok(Some(class)) };
        }
        let letter = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next());
        let class = letter.filter(|_| !self.is_posix()).and_then(CharSet::from_shorthand);
        if class.is_some() {
            self.rest = &self.rest[2..];
        }
        Ok(class)
    }

    fn parse_member(&mut self) -> ParseResult<char> {
        match self.next_char().ok_or(BRACKET_ERROR)? {
            '[' if self.dialect == Dialect::Rust || self.rest.starts_with(['.', '=']) => {
                Err(BRACKET_ERROR)
            }
            '\\' if !self.is_posix() => {
                let letter = self.next_char().ok_or(BRACKET_ERROR)?;
                self.decode_escape(letter)
            }
            character => Ok(self.record_literal(character)),
        }
    }
}
