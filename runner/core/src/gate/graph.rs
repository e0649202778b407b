//! The dependencies between checks.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use crate::criteria::{Check, Diagnostics};
use crate::support::text::find_similar_name;

/// The dependency graph of checks, which are identified by their indexes in the criteria.
pub struct CheckGraph {
    dependencies: Vec<Vec<usize>>,
    dependents: Vec<Vec<usize>>,
    /// The written order, except that each check follows its dependencies. Omits the checks that
    /// are in a cycle or depend on one.
    order: Vec<usize>,
    /// The index of each check in `order`.
    ranks: Vec<Option<usize>>,
}

impl CheckGraph {
    /// Ignores an unknown id in `depends_on`.
    pub fn new(checks: &[Check]) -> Self {
        let indexes: HashMap<_, _> = checks.iter().map(|check| &check.id).zip(0..).collect();
        let mut dependencies = Vec::with_capacity(checks.len());
        let mut dependents = vec![Vec::new(); checks.len()];
        // A check without `depends_on` already follows every check before it.
        let mut last_sequential_index = 0;
        for (index, check) in checks.iter().enumerate() {
            let mut direct: Vec<usize> = match &check.depends_on {
                Some(ids) => ids.iter().filter_map(|id| indexes.get(id).copied()).collect(),
                None => (std::mem::replace(&mut last_sequential_index, index)..index).collect(),
            };
            direct.sort_unstable();
            direct.dedup();
            direct.iter().for_each(|&dependency| dependents[dependency].push(index));
            dependencies.push(direct);
        }

        let mut pending_counts: Vec<_> = dependencies.iter().map(Vec::len).collect();
        let roots = (0..checks.len()).filter(|&index| pending_counts[index] == 0);
        let mut ready: BinaryHeap<_> = roots.map(Reverse).collect();
        let (mut order, mut ranks) = (Vec::new(), vec![None; checks.len()]);
        while let Some(Reverse(index)) = ready.pop() {
            ranks[index] = Some(order.len());
            order.push(index);
            for &dependent in &dependents[index] {
                pending_counts[dependent] -= 1;
                ready.extend((pending_counts[dependent] == 0).then_some(Reverse(dependent)));
            }
        }
        Self { dependencies, dependents, order, ranks }
    }

    /// The written order, except that each check follows its dependencies.
    pub fn get_order(&self) -> &[usize] {
        &self.order
    }

    /// The direct dependencies of the check at `index`.
    pub fn get_dependencies(&self, index: usize) -> &[usize] {
        &self.dependencies[index]
    }

    /// The checks that have `index` as a direct dependency.
    pub fn get_dependents(&self, index: usize) -> &[usize] {
        &self.dependents[index]
    }

    /// The checks whose writes the check at `index` sees, in the order in which they apply.
    pub fn list_ancestors(&self, index: usize) -> Vec<usize> {
        self.list_with_ancestors(self.dependencies[index].clone())
    }

    /// The checks that see the writes of the check at `index`.
    pub fn list_descendants(&self, index: usize) -> Vec<usize> {
        self.list_reachable(self.dependents[index].clone(), &self.dependents)
    }

    /// `indexes`, and every check that one of them depends on.
    pub fn list_with_ancestors(&self, indexes: Vec<usize>) -> Vec<usize> {
        self.list_reachable(indexes, &self.dependencies)
    }

    fn list_reachable(&self, mut pending: Vec<usize>, edges: &[Vec<usize>]) -> Vec<usize> {
        let mut is_reached = vec![false; edges.len()];
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_reached[index], true) {
                pending.extend(&edges[index]);
            }
        }
        self.order.iter().copied().filter(|&index| is_reached[index]).collect()
    }

    /// Returns a cycle, in which each check depends on the next and the last on the first.
    fn find_cycle(&self) -> Option<Vec<usize>> {
        let is_unordered = |index: &usize| self.ranks[*index].is_none();
        let mut index = (0..self.ranks.len()).find(is_unordered)?;
        let (mut path, mut visited) = (Vec::new(), HashSet::new());
        while visited.insert(index) {
            path.push(index);
            index = self.dependencies[index].iter().copied().find(is_unordered)?;
        }
        Some(path.split_off(path.iter().position(|&member| member == index)?))
    }
}

/// The message for an `id` that none of `checks` has.
pub(super) fn format_unknown_id(id: &str, checks: &[Check]) -> String {
    match find_similar_name(id, checks.iter().map(|check| check.id.as_str())) {
        Some(similar_id) => format!("no check has the id `{id}`; did you mean `{similar_id}`?"),
        None => format!("no check has the id `{id}`; `donegate explain` lists the ids"),
    }
}

/// Adds the diagnostics for unknown ids in `depends_on`, and for the first cycle.
pub(super) fn validate_dependencies(checks: &[Check], diagnostics: &mut Diagnostics) {
    if checks.iter().all(|check| check.depends_on.is_none()) {
        return;
    }
    let ids: HashSet<_> = checks.iter().map(|check| &check.id).collect();
    for (index, check) in checks.iter().enumerate() {
        let mut entries = check.depends_on.iter().flatten().enumerate();
        if let Some((entry_index, id)) = entries.find(|(_, id)| !ids.contains(id)) {
            diagnostics.add(
                format!("/check/{index}/depends_on/{entry_index}"),
                "unknown_dependency",
                format!("check {}: {}", check.id, format_unknown_id(id, checks)),
            );
        }
    }
    let Some(mut cycle) = CheckGraph::new(checks).find_cycle() else { return };
    let has_field = |index: &usize| checks[*index].depends_on.is_some();
    let start = cycle.iter().position(has_field).unwrap_or_default();
    cycle.rotate_left(start);
    let remedy = match cycle.iter().find(|index| !has_field(index)) {
        Some(&index) => format!(
            "`{}` has no `depends_on`, so it follows every earlier check; move it up, or give it one",
            checks[index].id
        ),
        None => "remove one of these dependencies".to_owned(),
    };
    let path: Vec<_> = cycle.iter().chain(&cycle[..1]).map(|&it| checks[it].id.as_str()).collect();
    diagnostics.add(
        format!("/check/{}/depends_on", cycle[0]),
        "dependency_cycle",
        format!("check {}: dependency cycle {}; {remedy}", path[0], path.join(" -> ")),
    );
}
