//! Builds the regex with which the host skips text that has no matching line.

use donegate_abi::files::Prefilter;

use super::ast::Node;
use super::bounds::{Bound, translate};
use super::needles::Needles;
use super::parsed::Pattern;
use crate::locale::Locale;

pub fn build_prefilter(pattern: &Pattern, needles: Option<&Needles>, locale: Locale) -> Prefilter {
    let Some(needles) = needles else {
        let mut root = pattern.root.clone();
        replace_outer_anchors(&mut root);
        let regex = translate(pattern, &root, locale, Bound::Upper).to_string();
        return Prefilter { regex, is_anchored: pattern.root.any(&Node::is_anchor) };
    };
    let escape = |text: &String| text.bytes().map(|byte| format!(r"\x{byte:02x}")).collect();
    let literals: Vec<String> = needles.literals.iter().map(escape).collect();
    let flags = if pattern.ignores_case { "(?i-u)" } else { "(?-u)" };
    Prefilter { regex: [flags, &literals.join("|")].concat(), is_anchored: false }
}

/// Replaces a leading `^` and a trailing `$` with a newline, which a literal search can find.
fn replace_outer_anchors(node: &mut Node) {
    match node {
        Node::Alternation(branches) => branches.iter_mut().for_each(replace_outer_anchors),
        Node::Concat(nodes) => {
            if let Some(first @ Node::LineStart) = nodes.first_mut() {
                *first = Node::Char('\n');
            }
            if let Some(last @ Node::LineEnd) = nodes.last_mut() {
                *last = Node::Char('\n');
            }
        }
        _ => {}
    }
}
