//! Decides how each check gets the writes of its dependencies.
//!
//! A check takes over the sandbox of an ancestor, its parent, and copies in the writes that are
//! missing there. The plan depends only on the criteria, so timing cannot change what a check sees.

use crate::criteria::Check;
use crate::gate::CheckGraph;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct LayerPlan {
    /// The check whose sandbox this one takes over.
    pub parent: Option<usize>,
    /// Whether another check takes over this one's sandbox.
    pub has_successor: bool,
    /// Whether another sandbox needs a copy of its writes.
    pub is_exported: bool,
    pub ancestor_count: usize,
    /// The number of leading ancestors whose writes the parent's sandbox contains.
    pub inherited_count: usize,
}

/// Returns the plan of each of `checks`.
pub(super) fn plan_layers(checks: &[Check], graph: &CheckGraph) -> Vec<LayerPlan> {
    let mut plans = vec![LayerPlan::default(); checks.len()];
    for &index in graph.get_order() {
        let has_retries = checks[index].retries > 0;
        let (parent, ancestor_count, inherited_count) = match *graph.get_dependencies(index) {
            // The general case gives the same result, in quadratic time for a sequence.
            [parent] if !plans[parent].has_successor && !has_retries => {
                let count = plans[parent].ancestor_count + 1;
                (Some(parent), count, count)
            }
            _ => {
                let ancestors = graph.list_ancestors(index);
                // The parent's sandbox must contain exactly the ancestors up to the parent.
                let parent = ancestors.iter().enumerate().rfind(|&(position, &ancestor)| {
                    plans[ancestor].ancestor_count == position && !plans[ancestor].has_successor
                });
                let inherited_count = parent.map_or(0, |(position, _)| position + 1);
                // A retry starts in a new sandbox.
                for &ancestor in &ancestors[if has_retries { 0 } else { inherited_count }..] {
                    plans[ancestor].is_exported = true;
                }
                (parent.map(|(_, &parent)| parent), ancestors.len(), inherited_count)
            }
        };
        plans[index] = LayerPlan { parent, ancestor_count, inherited_count, ..plans[index] };
        if let Some(parent) = parent {
            plans[parent].has_successor = true;
        }
    }
    plans
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a check whose id is its index: `-` has no `depends_on`, and `:01` has two.
    fn list_parents_and_exports(specification: &str) -> (Vec<Option<usize>>, Vec<usize>) {
        let checks = specification.split(' ').enumerate().map(|(index, word)| Check {
            id: index.to_string(),
            depends_on: word.strip_prefix(':').map(|ids| ids.chars().map(String::from).collect()),
            ..Check::default()
        });
        let checks: Vec<_> = checks.collect();
        let plans = plan_layers(&checks, &CheckGraph::new(&checks));
        let exported = (0..plans.len()).filter(|&index| plans[index].is_exported).collect();
        (plans.iter().map(|plan| plan.parent).collect(), exported)
    }

    #[test]
    fn plan_exports_only_the_writes_that_no_parent_provides() {
        for (specification, parents, exported) in [
            ("- - -", vec![None, Some(0), Some(1)], vec![]),
            (": : :0 :1", vec![None, None, Some(0), Some(1)], vec![]),
            (": : -", vec![None, None, Some(0)], vec![1]),
            (": :0 :0 :12", vec![None, Some(0), None, Some(1)], vec![0, 2]),
            (":1 :", vec![Some(1), None], vec![]),
        ] {
            assert_eq!(list_parents_and_exports(specification), (parents, exported));
        }
    }
}
