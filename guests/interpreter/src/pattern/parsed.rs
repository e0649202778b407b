//! Combines the patterns of one command with its matching options.

use super::ast::{Dialect, Features, Node, WordBoundary};
use super::{parser, set};
use crate::stop::{Unsupported, reject_if};

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Exact,
    Ignored,
    /// Case is ignored if the patterns contain literals and none is uppercase.
    Smart,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MatchScope {
    Anywhere,
    Word,
    Line,
}

#[derive(Clone, Copy)]
pub struct Syntax {
    pub dialect: Dialect,
    pub case: Case,
    pub scope: MatchScope,
    /// Whether match offsets are required, as for `-o`.
    pub has_spans: bool,
}

pub struct Pattern {
    pub source: String,
    pub root: Node,
    pub dialect: Dialect,
    pub ignores_case: bool,
    pub features: Features,
}

impl Pattern {
    /// One pattern that matches wherever any of `sources` does.
    pub fn parse(sources: &[String], syntax: Syntax) -> Result<Self, Unsupported> {
        let mut features = Features::default();
        let mut alternatives = Vec::new();
        for source in sources {
            let node = parser::parse(source, syntax.dialect, &mut features);
            alternatives.push(node.map_err(|reason| Unsupported::new(source, reason))?);
        }
        let root = Node::Alternation(alternatives);
        let source = sources.first().cloned().unwrap_or_default();
        let ignores_case = match syntax.case {
            Case::Exact => false,
            Case::Ignored => true,
            Case::Smart => features.has_literal && !features.has_uppercase,
        };
        let is_unsupported = ignores_case
            && sources.iter().any(|source| source.contains(set::NON_ASCII_CASE_VARIANTS));
        reject_if(is_unsupported, &source, "has locale-dependent case folding")?;
        let is_word = syntax.scope == MatchScope::Word;
        let has_anchor = root.any(&Node::is_anchor);
        let is_unsupported = (is_word || syntax.has_spans) && root.can_be_empty()
            || is_word && (syntax.has_spans || has_anchor);
        reject_if(is_unsupported, &source, "is not compiled together with these options")?;
        let root = match syntax.scope {
            MatchScope::Anywhere => root,
            MatchScope::Line => Node::Concat(vec![Node::LineStart, root, Node::LineEnd]),
            MatchScope::Word => Node::Concat(vec![
                Node::WordBoundary(WordBoundary::NoWordBefore),
                root,
                Node::WordBoundary(WordBoundary::NoWordAfter),
            ]),
        };
        Ok(Self { source, root, dialect: syntax.dialect, ignores_case, features })
    }

    pub fn may_cause_warning(&self) -> bool {
        self.features.has_stray_backslash
    }
}
