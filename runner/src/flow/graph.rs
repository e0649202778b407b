//! Graph traversal for states and tickets.

use std::hash::Hash;

use indexmap::IndexSet;

/// Returns `starts` and every node that is reachable from them, in breadth-first order.
pub fn find_reachable<T: Hash + Eq, I: IntoIterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    list_successors: impl Fn(&T) -> I,
) -> IndexSet<T> {
    let mut reachable = IndexSet::from_iter(starts);
    let mut index = 0;
    while let Some(successors) = reachable.get_index(index).map(&list_successors) {
        reachable.extend(successors);
        index += 1;
    }
    reachable
}
