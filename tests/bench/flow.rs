//! Whether a plan's run time is linear in its ticket count.

use std::fs;

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, measure_duration, report_target, run_command,
};

/// Each ticket spawns a worker in each of two states. Every tenth starts a new chain of priors.
fn create_plan_candidate(ticket_count: usize, checks: &str) -> Candidate<'static> {
    let fixture = BenchFixture::new();
    let states = format!(
        "states:
  write: {{initial: true, program: 'echo notes > runtime/{{task_id}}.txt', outputs: [{{name: notes, path: 'runtime/{{task_id}}.txt'}}]}}
  review: {{program: 'echo done > \"$RHEI_RESULT_PATH\"', checks: [{checks}]}}
  done: {{final: true}}
transitions: [{{from: write, to: review}}, {{from: review, to: done}}]"
    );
    let format_ticket = |id: usize| match id % 10 {
        0 => format!("### Task {id}: Work\n"),
        _ => format!("### Task {id}: Work\n**Prior:** Task {}\n", id - 1),
    };
    fixture.write("states.yaml", states);
    fixture.write(
        "bench.rhei.md",
        format!("## Tasks\n{}", (0..ticket_count).map(format_ticket).collect::<String>()),
    );
    fixture.write(".gitignore", "runtime/\n");
    fixture.commit();
    Candidate::new(&format!("{ticket_count} tickets"), move || {
        // The code cache stays warm; all other state is deleted.
        let _ = fs::remove_dir_all(fixture.root.join("runtime"));
        run_command(&mut fixture.bash(r#"cd "$DONEGATE_HOME" && rm -rf ledger.sqlite* runs"#), 0);
        measure_duration(|| {
            drop(run_command(
                &mut fixture.donegate(&["loop", "--flow", "states.yaml", "--json"]),
                0,
            ))
        })
    })
}

pub fn run() {
    for (title, checks) in [
        ("outputs and a result", ""),
        ("a check too", "{run: 'grep -q notes runtime/{task_id}.txt'}"),
    ] {
        let medians = compare_candidates(
            &format!("loop, two spawns a ticket, {title}"),
            3,
            vec![create_plan_candidate(100, checks), create_plan_candidate(1000, checks)],
        );
        report_target(
            "12 times the time of 100 tickets, over that of 1,000",
            12.0 * medians[0] / medians[1],
            1.0,
        );
    }
}
