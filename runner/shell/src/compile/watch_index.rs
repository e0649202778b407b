//! Hands each command's [`Watch`] from the status analysis to the compiler.

use std::collections::HashMap;

use brush_parser::ast::{self, SourceLocation};
use donegate_plan::Watch;

/// The watch of each command, by the text of its script and its offset there. The compiler parses
/// a substitution's body again, so it has no other way to identify a command.
#[derive(Clone, Debug, Default)]
pub struct WatchIndex(HashMap<String, HashMap<usize, Entry>>);

#[derive(Clone, Debug)]
enum Entry {
    Known(Option<Watch>),
    /// The same substitution occurs twice, with different watches.
    Ambiguous,
}

fn get_offset(command: &ast::Command) -> usize {
    command.location().map_or(usize::MAX, |span| span.start.byte_offset)
}

impl WatchIndex {
    pub fn insert(&mut self, source: &str, command: &ast::Command, watch: Option<Watch>) {
        let get_rule = |watch: &Watch| Watch { index: 0, ..watch.clone() };
        if !self.0.contains_key(source) {
            self.0.insert(source.to_owned(), HashMap::new());
        }
        let entries = self.0.get_mut(source).expect("it was just inserted");
        let entry = entries.entry(get_offset(command)).or_insert(Entry::Known(watch.clone()));
        if matches!(entry, Entry::Known(known) if known.as_ref().map(get_rule) != watch.as_ref().map(get_rule))
        {
            *entry = Entry::Ambiguous;
        }
    }

    /// `None` if the analysis did not see `command` in exactly one role.
    pub(super) fn get(&self, source: &str, command: &ast::Command) -> Option<Option<Watch>> {
        match self.0.get(source)?.get(&get_offset(command))? {
            Entry::Known(watch) => Some(watch.clone()),
            Entry::Ambiguous => None,
        }
    }
}
