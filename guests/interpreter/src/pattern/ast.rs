//! The syntax tree of a regular expression.

use super::set::CharSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Fixed,
    Basic,
    Extended,
    Perl,
    Rust,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WordBoundary {
    Word,
    NotWord,
    WordStart,
    WordEnd,
    /// The two boundaries that `-w` adds.
    NoWordBefore,
    NoWordAfter,
}

#[derive(Clone)]
pub enum Node {
    Char(char),
    CharSet(CharSet),
    LineStart,
    LineEnd,
    WordBoundary(WordBoundary),
    Concat(Vec<Node>),
    Alternation(Vec<Node>),
    Repeat { node: Box<Node>, min: u32, max: Option<u32>, greedy: bool },
}

impl Node {
    pub fn any(&self, predicate: &dyn Fn(&Self) -> bool) -> bool {
        predicate(self)
            || match self {
                Self::Concat(nodes) | Self::Alternation(nodes) => {
                    nodes.iter().any(|node| node.any(predicate))
                }
                Self::Repeat { node, .. } => node.any(predicate),
                _ => false,
            }
    }

    pub fn is_anchor(&self) -> bool {
        matches!(self, Self::LineStart | Self::LineEnd | Self::WordBoundary(_))
    }

    pub fn can_be_empty(&self) -> bool {
        match self {
            Self::Char(_) | Self::CharSet(_) => false,
            Self::Concat(nodes) => nodes.iter().all(Self::can_be_empty),
            Self::Alternation(nodes) => nodes.iter().any(Self::can_be_empty),
            Self::Repeat { node, min, .. } => *min == 0 || node.can_be_empty(),
            _ => true,
        }
    }
}

/// Properties of a pattern, recorded during parsing.
#[derive(Default)]
pub struct Features {
    pub has_literal: bool,
    pub has_uppercase: bool,
    pub has_range: bool,
    /// The pattern has different semantics in a single-byte locale.
    pub needs_utf8: bool,
    /// Some versions of grep print a warning for a stray backslash.
    pub has_stray_backslash: bool,
}
