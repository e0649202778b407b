//! Extracts literals of which every match contains at least one, so that most lines need no regex.

use super::ast::Node;
use super::parsed::Pattern;
use super::set::{get_case_variants, has_case};

/// With more needles, the automaton is faster than testing each at every candidate offset.
const MAX_NEEDLES: usize = 12;

pub struct Needles {
    /// In lower case if the pattern ignores case.
    pub literals: Vec<String>,
    /// The number of leading `literals` whose occurrence proves a match.
    pub exact_count: usize,
}

impl Needles {
    pub fn from_pattern(pattern: &Pattern) -> Option<Self> {
        let (mut literals, is_exact) = extract_needles(&pattern.root, pattern.ignores_case)?;
        if literals.len() > MAX_NEEDLES || !is_exact && get_min_length(&literals) < 2 {
            return None;
        }
        let exact_count = if is_exact { literals.len() } else { 0 };
        if pattern.ignores_case {
            literals.iter_mut().for_each(|text| text.make_ascii_lowercase());
            let combined = literals.concat();
            let letters = ['i', 'k', 's'].into_iter().filter(|letter| combined.contains(*letter));
            literals.extend(letters.flat_map(get_case_variants).map(char::to_string));
        }
        Some(Self { literals, exact_count })
    }
}

fn get_min_length(literals: &[String]) -> usize {
    literals.iter().map(String::len).min().unwrap_or(usize::MAX)
}

/// Returns the needles of `node`, and whether they are exactly the strings that it matches.
fn extract_needles(node: &Node, ignores_case: bool) -> Option<(Vec<String>, bool)> {
    let to_literal = |node: &Node| match node {
        Node::Char(c) if c.is_ascii() || !ignores_case || !has_case(*c) => Some(*c),
        _ => None,
    };
    match node {
        Node::Alternation(branches) => {
            let (mut combined, mut is_exact) = (Vec::new(), true);
            for branch in branches {
                let (literals, is_branch_exact) = extract_needles(branch, ignores_case)?;
                combined.extend(literals);
                is_exact &= is_branch_exact;
            }
            Some((combined, is_exact))
        }
        Node::Concat(nodes) => {
            let runs = nodes.split(|node| to_literal(node).is_none()).filter(|run| !run.is_empty());
            let runs = runs.map(|run| vec![run.iter().filter_map(to_literal).collect()]);
            let inner =
                nodes.iter().filter_map(|node| Some(extract_needles(node, ignores_case)?.0));
            let best = runs.chain(inner).max_by_key(|literals| {
                get_min_length(literals).min(8) * 8 / literals.len().max(1)
            })?;
            Some((best, nodes.iter().all(|node| to_literal(node).is_some())))
        }
        Node::Repeat { node, min: 1.., .. } => {
            Some((extract_needles(node, ignores_case)?.0, false))
        }
        _ => None,
    }
}
