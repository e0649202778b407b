//! Tickets that move through several states.

use serde_json::json;

use super::{FlowFixture, LoopRun, WRITE_NOTES, WRITE_RESULT, assert_contains_all};
use crate::goal::Rendezvous;
use crate::support::{Project, RunExt, get_repository_root, has_tools};

fn copy_example() -> Project {
    let project = Project::new();
    project
        .command("cp")
        .arg("-R")
        .arg(get_repository_root().join("examples/flow/."))
        .arg(".")
        .run()
        .expect_code(0);
    project.sh("rm -rf src runtime");
    project
}

#[test]
fn flow_example_completes_and_reruns_after_restart() {
    let project = copy_example();
    let run = |extra_arguments: &[&str]| {
        project
            .donegate(&["loop", "--flow", "states.yaml", "--json"])
            .args(extra_arguments)
            .run()
            .expect_code(0)
    };
    let count_spawns = |extra_arguments: &[&str]| {
        run(extra_arguments).expect_tickets(&["done complete"; 3]).json()["spawns"].clone()
    };
    assert_eq!(
        [count_spawns(&["--jobs", "3"]), count_spawns(&[]), count_spawns(&["--restart"])],
        [11, 0, 12]
    );
}

#[test]
fn terminal_shows_the_running_ticket_state_and_attempt() {
    if !has_tools(&["python3"]) {
        return;
    }
    let fixture =
        FlowFixture::with_implement_state("attempts: 1", r"printf 'thinking\033[2J\n'; sleep 1");
    let on_terminal = "import os, pty; pty.spawn([os.environ[\"DONEGATE\"], \"loop\", \"--json\", \"--flow\", \"states.yaml\"])";
    let screen = fixture.sh(&format!("TERM=xterm python3 -c '{on_terminal}'")).stdout;
    assert_contains_all(&screen, &["shop.1 implement: attempt 1 of 1", "thinking"]);
    assert!(!screen.contains("\x1b[2J"));
}

#[test]
fn stale_result_does_not_complete_a_later_visit() {
    let states = "states: {implement: {initial: true, agent: fake}, review: {agent: fake, outputs: [{name: plan, path: shop.rhei.md}]}, done: {final: true}}
transitions: [{from: implement, to: review}, {from: review, to: done}]";
    let fixture = FlowFixture::with_flow(
        states,
        &format!("case $RHEI_STATE$RHEI_ATTEMPT in implement1|review3) {WRITE_RESULT};; esac"),
    );
    fixture.run_flow().expect_tickets(&["review exhausted"]).expect_text("from before this visit");
    fixture.run(&["goal", "retry", "shop.1"]).expect_code(0);
    fixture.run_flow().expect_tickets(&["done complete"]);
    assert_eq!(fixture.list_spawns().len(), 4);
}

#[test]
fn only_success_completes_a_goal_and_only_cancellation_blocks_dependents() {
    let states = "states: {work: {initial: true, program: ./worker}, done: {final: true}, skipped: {final: true}, cancelled: {final: true}}
transitions:
  - {from: work, to: done, exit_code: 0}
  - {from: work, to: skipped, exit_code: [3, 4]}
  - {from: work, to: cancelled, exit_code: nonzero}";
    let fixture = FlowFixture::with_flow(
        states,
        &format!("[ $RHEI_TASK_ID_LOCAL = 4 ] || {WRITE_RESULT}; exit $((RHEI_TASK_ID_LOCAL % 5))"),
    );
    fixture.write("shop.rhei.md", "## Tasks\n### Task 1: A\n### Task 3: B\n### Task 4: C\n### Task 5: D\n**Prior:** 3\n### Task 10: E\n**Prior:** 1\n");
    fixture.run_flow().expect_code(1).expect_tickets(&[
        "cancelled cancelled",
        "skipped failed",
        "work exhausted",
        "done complete",
        "work waiting",
    ]);
    assert_eq!(fixture.get_status("shop.3"), "cancelled");
}

#[test]
fn timeout_takes_its_edge_and_gating_exit_requires_passing_checks() {
    let states = "states:
  work: {initial: true, program: sleep 60}
  rescue: {gating: true, checks: [{run: 'test -f fixed-{task_id_local}'}]}
  done: {final: true}
transitions: [{from: work, to: done}, {from: work, to: rescue, timeout: 100ms}, {from: rescue, to: done}]";
    let fixture = FlowFixture::with_flow(states, "");
    fixture
        .run_flow()
        .expect_code(1)
        .expect_tickets(&["rescue gated"])
        .expect_text("goal move shop.1");
    fixture
        .run(&["goal", "move", "shop.1", "work"])
        .expect_code(2)
        .expect_text("valid targets: done");
    fixture.run(&["goal", "move", "shop.1", "done"]).expect_code(1).expect_text("test -f fixed-1");
    fixture.write("fixed-1", "").run(&["goal", "move", "shop.1", "done"]).expect_code(0);
    fixture.run_flow().expect_code(0).expect_tickets(&["done complete"]);
}

#[test]
fn visits_conditions_and_the_move_limit_end_a_cycle() {
    let states = |visits: &str, condition: &str| {
        format!(
            "states: {{fix: {{initial: true, program: ./worker, {visits}}}, human: {{gating: true}}, done: {{final: true}}}}
transitions: [{{from: fix, to: fix, {condition}}}, {{from: fix, to: human, exit_code: 9}}, {{from: '*', to: done}}]"
        )
    };
    for (visits, condition, spawns) in
        [("visits: 3", "", 2), ("", "condition: visitCount < rounds", 4), ("", "", 6)]
    {
        let fixture = FlowFixture::with_flow(&states(visits, condition), "true");
        let state = if visits.is_empty() { "fix" } else { "fix-2" };
        fixture.write("shop.rhei.md", format!("# Rhei: Shop\n---\nmetadata: {{tasks: {{1: {{rounds: 4}}}}}}\n---\n## Tasks\n### Task 1: A\n**State:** {state}\n"));
        fixture
            .build_flow_command(&["--max-moves", "6"])
            .run()
            .expect_code(1)
            .expect_tickets(&["fix stuck"]);
        assert_eq!(fixture.list_spawns().len(), spawns, "{visits}{condition}");
    }
}

#[test]
fn ticket_waits_for_its_inputs_and_children() {
    let states = "states:
  work: {initial: true, agent: fake, inputs: [{name: go-ahead, path: 'go-{task_id_local}'}, {name: hints, path: hints, optional: true}]}
  done: {final: true}
transitions: [{from: work, to: done}]";
    let worker = format!(
        r#"touch go-1; echo "$RHEI_INPUT_GO_AHEAD_PATH $RHEI_INPUT_HINTS_EXISTS $RHEI_PLAN_PATH" > ~/seen; {WRITE_RESULT}"#
    );
    let fixture = FlowFixture::with_flow(states, &worker);
    fixture.write("shop.rhei.md", "## Tasks\n### Task 1: A\n### Task 2: B\n#### Task 2.1: C\n### Task 3: D\n### Task 4: E\n**State:** done\n");
    fixture.write("go-2", "").write("go-2.1", "");
    let run = fixture.run_flow().expect_code(1).expect_text("for input go-ahead (go-3)");
    run.expect_tickets(&[
        "done complete",
        "done complete",
        "done complete",
        "work waiting",
        "done closed",
    ]);
    assert_eq!(fixture.list_spawns(), ["2.1 work 1", "2 work 1", "1 work 1"]);
    assert_eq!(
        fixture.read(fixture.home.join("seen")),
        format!("{0}/go-1 false {0}/shop.rhei.md\n", fixture.root.display())
    );
}

#[test]
fn named_ticket_runs_only_with_its_dependencies() {
    let fixture = FlowFixture::with_implement_state("", &format!("{WRITE_NOTES}; {WRITE_RESULT}"));
    fixture.write(
        "shop.rhei.md",
        "## Tasks\n### Task 1: A\n### Task 2: B\n### Task 3: C\n**Prior:** shop.2\n",
    );
    fixture.build_flow_command(&["shop.3"]).run().expect_code(0);
    assert_eq!(fixture.list_spawns(), ["2 implement 1", "3 implement 1"]);
    fixture.run(&["loop", "shop.1"]).expect_code(0);
    assert_eq!(fixture.list_spawns().len(), 3);
}

#[test]
fn jobs_run_concurrently_unless_the_state_disables_it() {
    let plan = "## Tasks\n### Task 1: A\n### Task 2: B\n";
    let barrier_worker = "until [ $(wc -l < ~/spawns) = 2 ]; do sleep 0.02; done";
    let exclusive_worker = "mkdir ~/busy && sleep 0.2 && rmdir ~/busy";
    for (field, worker) in
        [("agent_timeout: 60s", barrier_worker), ("concurrent: false", exclusive_worker)]
    {
        let fixture = FlowFixture::with_implement_state(
            &format!("attempts: 1, {field}"),
            &format!("{worker} && {WRITE_NOTES} && {WRITE_RESULT}"),
        );
        fixture.write("shop.rhei.md", plan);
        fixture.build_flow_command(&["--jobs", "2"]).run().expect_code(0);
    }
}

#[test]
fn concurrent_tree_changes_delay_evaluation_and_use_no_attempt() {
    let churn = "for count in $(seq 3000); do grep -q 'the tree changed' ~/loop.log && break; echo $count > churn; sleep 0.02; done";
    let worker = format!(
        "if [ $RHEI_TASK_ID_LOCAL = 1 ]; then {churn}; else until [ -f churn ]; do sleep 0.01; done; fi; {WRITE_NOTES}; {WRITE_RESULT}"
    );
    let states = "states:
  work: {initial: true, program: ./worker, attempts: 1, checks: [{run: 'sleep 0.3 && test -f notes-{task_id}.md'}]}
  done: {final: true}
transitions: [{from: work, to: done}]";
    let fixture = FlowFixture::with_flow(states, &worker);
    fixture.write("shop.rhei.md", "## Tasks\n### Task 1: A\n### Task 2: B\n");
    fixture
        .sh(r#"set -o pipefail; "$DONEGATE" loop --flow states.yaml -j2 2>&1 | tee ~/loop.log"#)
        .expect_code(0)
        .expect_text("shop.2 work: the tree changed");
    assert_eq!(fixture.list_spawns().len(), 2);
}

#[test]
fn editing_the_plan_or_flow_completes_no_ticket() {
    let fixture = FlowFixture::with_implement_state(
        "attempts: 1",
        "echo '**State:** done' >> shop.rhei.md; sed -i.old 's/attempts: 1/attempts: 2/' states.yaml",
    );
    fixture.run_flow().expect_tickets(&["implement exhausted"]);
    fixture.run_flow().expect_code(2).expect_text("--amend");
    fixture.write_worker("true");
    fixture
        .build_flow_command(&["--amend"])
        .run()
        .expect_tickets(&["implement exhausted"])
        .expect_text("the ledger, not the plan");
    assert_eq!(fixture.list_spawns().len(), 2);

    fixture
        .run(&["goal", "complete", "shop.1"])
        .expect_code(1)
        .expect_text("output notes: missing");
    fixture.write("notes-shop.1.md", "").write("runtime/results/shop.1.md", "done");
    fixture.run(&["goal", "complete", "shop.1"]).expect_text("only reports");
    assert_eq!(fixture.get_status("shop.1"), "active");

    fixture.write("shop.rhei.md", "## Tasks\n### Task 2: B\n**State:** done\n");
    fixture
        .run_flow()
        .expect_code(1)
        .expect_tickets(&["done closed", "implement stuck"])
        .expect_text("no longer in its plan");
}

#[test]
fn flow_without_a_plan_runs_open_goals_with_their_criteria() {
    let fixture = FlowFixture::with_implement_state(
        "checks: [{run: 'test -s notes-{task_id}.md'}]",
        &format!("{WRITE_NOTES}; {WRITE_RESULT}; touch one"),
    );
    fixture.sh("rm shop.rhei.md");
    for file in ["one", "two"] {
        fixture.run(&["goal", "new", file, "--run", &format!("test -f {file}")]).expect_code(0);
    }
    for _ in 0..2 {
        fixture.run_flow().expect_code(1).expect_tickets(&["done complete", "implement exhausted"]);
    }
    assert_eq!(fixture.list_spawns().len(), 3);
}

#[test]
fn agents_and_programs_start_with_their_declared_arguments() {
    let states = r#"states:
  draft: {initial: true, target: 'fake[safe]:acme:big', instructions: 'Pass {visit_count} of {task_title} by {model}.'}
  build:
    program: {command: [../worker, '{task_title}', 7], env: {RHEI_MODEL: '{state}'}, working_directory: 'tasks'}
  ship: {program: 'echo "{task_title}"'}
  done: {final: true}
transitions: [{from: draft, to: build}, {from: build, to: ship}, {from: ship, to: done}]"#;
    let fixture =
        FlowFixture::new(r#"printf '%s|' "$@" "$RHEI_MODEL" "${PWD##*/}" > ~/seen-$RHEI_STATE"#);
    let agent = json!({"command": ["./worker"], "prompt_flag": "-p", "model_flag": "-m", "modes": {"safe": ["--safe"]}});
    fixture.write(
        fixture.home.join(".config/rhei/settings.json"),
        json!({"agents": {"fake": agent}}).to_string(),
    );
    fixture
        .write("states.yaml", states)
        .write("index.rhei.md", "# Rhei: Shop\n")
        .write("tasks/a/1.md", "### Task 1: $(touch owned)\n");
    fixture
        .run_flow()
        .expect_code(2)
        .expect_tickets(&["ship invalid"])
        .expect_text("workspace.1")
        .expect_text("pass it through `env`");
    assert_contains_all(
        &fixture.read(fixture.home.join("seen-draft")),
        &[
            "--safe|-m|big|-p|# Task workspace.1",
            "Pass 1 of $(touch owned) by big.",
            "|big|workspace|",
        ],
    );
    assert_eq!(fixture.read(fixture.home.join("seen-build")), "$(touch owned)|7|build|tasks|");
    assert!(!fixture.path("owned").exists());
}

#[test]
fn added_ticket_or_missing_states_file_leaves_the_plan_incomplete() {
    let states = "states: {pending: {initial: true, checks: [{run: 'test -f made-{task_id_local}'}]}, completed: {final: true}}
transitions: [{from: pending, to: completed}]";
    let fixture = FlowFixture::with_flow(
        states,
        &format!(
            "[ -f made-1 ] || echo '### Task 2: More' >> shop.rhei.md; touch made-1; {WRITE_RESULT}"
        ),
    );
    let run = || fixture.run(&["loop", "--plan", "shop.rhei.md", "--json", "--", "./worker"]);
    run().expect_code(1).expect_text("added during this one");
    run().expect_tickets(&["completed complete", "pending exhausted"]);
    fixture.sh("rm states.yaml");
    run().expect_code(2).expect_text("does not exist");
}

#[test]
fn goal_show_prints_the_position_and_prune_deletes_old_logs() {
    let fixture = FlowFixture::with_implement_state("", "echo tried; exit 7");
    fixture.run_flow().expect_code(1);
    fixture
        .run(&["goal", "show", "shop.1"])
        .expect_text("implement, visit 1")
        .expect_text("2 of 2; the last exited 7");
    let output = fixture.run(&["goal", "show", "shop.1", "--json"]).json();
    let log = fixture.path(output["ticket"]["last_spawn"]["log"].as_str().unwrap());
    fixture.run(&["goal", "prune"]).expect_code(0);
    assert!(log.exists());
    fixture.run(&["goal", "prune", "--older-than", "0"]).expect_code(0);
    assert!(!log.exists());
    fixture.run_flow().expect_tickets(&["implement exhausted"]);
}

#[test]
fn state_checks_are_repeated_if_the_tree_changes_during_the_goal_checks() {
    for (content, code) in [("still good", 0), ("bad", 1)] {
        let states = "states:
  work: {initial: true, program: ./worker, attempts: 1, checks: [{run: 'grep -q good source'}]}
  done: {final: true}
transitions: [{from: work, to: done}]";
        let fixture = FlowFixture::with_flow(states, WRITE_RESULT);
        let rendezvous = Rendezvous::new();
        fixture.write("source", "good").sh("rm shop.rhei.md").expect_code(0);
        fixture.new_goal(&["--run", &rendezvous.wait(), "--allow-port", &rendezvous.port]);
        let run_flow = || fixture.build_flow_command(&["--allow-port", &rendezvous.port]).run();
        let (run, _) = rendezvous.run_command(run_flow, |run_count| {
            if run_count == 1 {
                fixture.write("source", content);
            }
        });
        run.expect_code(code);
        assert_eq!(fixture.show_goal()["goal"]["status"] == "complete", code == 0);
    }
}
