//! Decides which ticket runs next. Tickets are identified by index.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::flow::graph::find_reachable;
use crate::flow::plan::Dependencies;

/// The reason for releasing a ticket.
#[derive(Clone, Debug)]
pub enum SuspendReason {
    /// Its goal is closed.
    Ended {
        cancelled: bool,
    },
    /// It cannot continue in this run.
    Halted,
    SleepUntil(Instant),
    /// It needs these files, which another ticket may create.
    MissingInputs(Vec<PathBuf>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dispatch {
    Run(usize),
    /// No ticket is ready, but one is running or sleeping.
    Wait,
    Finish,
}

#[derive(Default)]
pub struct Queue {
    /// For each ticket, its dependents, and whether each is its parent.
    dependents: Vec<Vec<(usize, bool)>>,
    /// For each ticket, the number of dependencies that have not ended.
    pending_counts: Vec<usize>,
    ready: BTreeSet<usize>,
    sleeping: BinaryHeap<Reverse<(Instant, usize)>>,
    awaiting_inputs: Vec<(usize, Vec<PathBuf>)>,
    running_count: usize,
}

impl Queue {
    pub fn new(dependencies: &[Dependencies]) -> Self {
        let mut dependents = vec![Vec::new(); dependencies.len()];
        for (ticket, Dependencies { priors, children }) in dependencies.iter().enumerate() {
            priors.iter().for_each(|&prior| dependents[prior].push((ticket, false)));
            children.iter().for_each(|&child| dependents[child].push((ticket, true)));
        }
        let pending_counts: Vec<_> =
            dependencies.iter().map(|entry| entry.iter().count()).collect();
        let ready = (0..dependencies.len()).filter(|&ticket| pending_counts[ticket] == 0).collect();
        Self { dependents, pending_counts, ready, ..Self::default() }
    }

    /// Selects the ready ticket with the lowest index, and counts it as running.
    pub fn dispatch_ticket(
        &mut self,
        now: Instant,
        file_exists: impl Fn(&Path) -> bool,
    ) -> Dispatch {
        while let Some(&Reverse((wake_time, ticket))) = self.sleeping.peek()
            && wake_time <= now
        {
            self.sleeping.pop();
            self.ready.insert(ticket);
        }
        // A running worker may have written only part of a file.
        if self.ready.is_empty() && self.running_count == 0 {
            let unblocked = self
                .awaiting_inputs
                .extract_if(.., |(_, files)| files.iter().all(|file| file_exists(file)));
            self.ready.extend(unblocked.map(|(ticket, _)| ticket));
        }
        match self.ready.pop_first() {
            Some(ticket) => {
                self.running_count += 1;
                Dispatch::Run(ticket)
            }
            None if self.running_count == 0 && self.sleeping.is_empty() => Dispatch::Finish,
            None => Dispatch::Wait,
        }
    }

    pub fn release_ticket(&mut self, ticket: usize, reason: SuspendReason) {
        self.running_count -= 1;
        match reason {
            SuspendReason::Ended { cancelled } => {
                for &(dependent, is_parent) in &self.dependents[ticket] {
                    self.pending_counts[dependent] -= usize::from(is_parent || !cancelled);
                    if self.pending_counts[dependent] == 0 {
                        self.ready.insert(dependent);
                    }
                }
            }
            SuspendReason::Halted => {}
            SuspendReason::SleepUntil(wake_time) => {
                self.sleeping.push(Reverse((wake_time, ticket)))
            }
            SuspendReason::MissingInputs(files) => self.awaiting_inputs.push((ticket, files)),
        }
    }
}

/// Returns `selected` and its transitive dependencies in plan order. Each entry has the ticket's
/// index in the plan, and its dependencies as indices into the returned list.
pub fn select_required_tickets(
    selected: usize,
    dependencies: &[Dependencies],
) -> Vec<(usize, Dependencies)> {
    let mut required = find_reachable([selected], |&ticket| dependencies[ticket].iter());
    required.sort();
    let reindex = |tickets: &[usize]| {
        tickets.iter().filter_map(|ticket| required.get_index_of(ticket)).collect()
    };
    let to_entry = |&ticket: &usize| {
        let Dependencies { priors, children } = &dependencies[ticket];
        (ticket, Dependencies { priors: reindex(priors), children: reindex(children) })
    };
    required.iter().map(to_entry).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Dispatch::{Finish, Run, Wait};
    use super::*;

    fn build_dependencies(priors: &[usize], children: &[usize]) -> Dependencies {
        Dependencies { priors: priors.to_vec(), children: children.to_vec() }
    }

    #[test]
    fn release_ticket_unblocks_dependents_according_to_the_reason() {
        // Ticket 0 is the prior of ticket 1 and the child of ticket 2.
        let dependencies =
            [Dependencies::default(), build_dependencies(&[0], &[]), build_dependencies(&[], &[0])];
        let now = Instant::now();
        for (reason, expected) in [
            (SuspendReason::Ended { cancelled: false }, [Run(1), Run(2)]),
            (SuspendReason::Ended { cancelled: true }, [Run(2), Wait]),
            (SuspendReason::Halted, [Finish, Finish]),
            (SuspendReason::SleepUntil(now), [Run(0), Wait]),
            (SuspendReason::SleepUntil(now + Duration::from_secs(1)), [Wait, Wait]),
            (SuspendReason::MissingInputs(vec!["present".into()]), [Run(0), Wait]),
            (
                SuspendReason::MissingInputs(vec!["present".into(), "absent".into()]),
                [Finish, Finish],
            ),
        ] {
            let dispatch =
                |queue: &mut Queue| queue.dispatch_ticket(now, |file| file.ends_with("present"));
            let queue = &mut Queue::new(&dependencies);
            assert_eq!([dispatch(queue), dispatch(queue)], [Run(0), Wait]);
            queue.release_ticket(0, reason.clone());
            assert_eq!([dispatch(queue), dispatch(queue)], expected, "{reason:?}");
        }
    }

    #[test]
    fn dispatch_ticket_ignores_new_inputs_while_a_ticket_runs() {
        let dispatch = |queue: &mut Queue| queue.dispatch_ticket(Instant::now(), |_| true);
        let queue = &mut Queue::new(&[Dependencies::default(), Dependencies::default()]);
        assert_eq!([dispatch(queue), dispatch(queue)], [Run(0), Run(1)]);
        queue.release_ticket(0, SuspendReason::MissingInputs(vec!["input".into()]));
        assert_eq!(dispatch(queue), Wait);
        queue.release_ticket(1, SuspendReason::Halted);
        assert_eq!(dispatch(queue), Run(0));
    }

    #[test]
    fn select_required_tickets_keeps_plan_order_and_reindexes_dependencies() {
        let dependencies = [
            build_dependencies(&[2], &[]),
            build_dependencies(&[3], &[]),
            build_dependencies(&[], &[1]),
            Dependencies::default(),
        ];
        let actual: Vec<_> = select_required_tickets(2, &dependencies)
            .into_iter()
            .map(|(ticket, entry)| (ticket, entry.priors, entry.children))
            .collect();
        assert_eq!(actual, [(1, vec![2], vec![]), (2, vec![], vec![0]), (3, vec![], vec![])]);
    }
}
